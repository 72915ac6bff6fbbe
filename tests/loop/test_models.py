"""Endpoints through the real SDK, commands, and the order in which they are asked."""

import sys
import time
from email.utils import formatdate

import psutil
import pytest

from patchgate import InvalidRequest
from patchgate.loop.models.fallbacks import Fallbacks, Unanswered
from patchgate.loop.models.model import NoReply
from patchgate.loop.models.settings import configured_models
from support.gates import eventually
from support.models import HANG, TRICKLE, completion, refusal

HELLO = [("user", "hello")]


def chain(settings):
    models = Fallbacks(configured_models(settings), 60, print)
    return lambda: models.ask(HELLO, time.monotonic() + 300)


@pytest.mark.parametrize("as_date", [False, True])
def test_a_429_is_tried_again_no_sooner_than_it_says(scripted, as_date):
    model = scripted()
    ask, until = chain(model.settings()), int(time.time()) + 3
    model.script += [refusal(429, formatdate(until, usegmt=True) if as_date else 1.5), completion("hi")]
    assert ask().text == "hi"
    first, second = model.requests
    assert second.time >= (until if as_date else first.time + 1.5)


def test_a_500_is_tried_three_times(scripted):
    model = scripted(*[refusal(500, 0)] * 2, completion("hi"), *[refusal(500, 0)] * 4)
    ask = chain(model.settings())
    assert ask().text == "hi"
    with pytest.raises(Unanswered, match="HTTP 500"):
        ask()
    assert len(model.requests) == 6


@pytest.mark.parametrize("hang", [HANG, TRICKLE])
def test_a_hang_times_out(scripted, hang):
    (model,) = configured_models(scripted(hang).settings())
    with pytest.raises(NoReply, match="no reply within"):
        model.ask(HELLO, 0.3)


@pytest.mark.parametrize("spent", [refusal(429, 3600), refusal(429, code="insufficient_quota"), refusal(402)])
def test_a_spent_quota_falls_back_and_each_key_goes_to_its_own_endpoint(scripted, monkeypatch, spent):
    monkeypatch.setenv("OPENAI_API_KEY", "hush")
    monkeypatch.setenv("OPENAI_ORG_ID", "hush")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway-Key: hush")
    first, second, third = scripted(spent), scripted(spent), scripted(completion("a"), completion("b"))
    ask = chain(third.settings("MODEL_10_", "") | second.settings("MODEL_2_", "key-two") | first.settings())
    assert (ask().text, ask().text) == ("a", "b")
    keys = [
        [request.headers["authorization"] for request in model.requests] for model in (first, second, third)
    ]
    assert keys == [["Bearer key-one"], ["Bearer key-two"], ["Bearer none"] * 2]
    assert "hush" not in repr(first.requests + second.requests + third.requests)


def test_a_redirect_does_not_carry_the_key_away(scripted):
    elsewhere = scripted(completion("hi"))
    model = scripted((307, {"Location": f"{elsewhere.url}/chat/completions"}, {}))
    assert chain(model.settings())().text == "hi"
    assert "key-one" not in repr(elsewhere.requests)


def test_a_wait_past_the_time_limit_is_not_begun(scripted):
    with pytest.raises(Unanswered, match="can't be asked for") as raised:
        chain(scripted(refusal(429, 86400)).settings())()
    assert raised.value.down


def test_a_prompt_that_is_too_long_does_not_rest_the_model(scripted):
    ask = chain(scripted(refusal(400), completion("hi")).settings())
    with pytest.raises(Unanswered) as raised:
        ask()
    assert not raised.value.down
    assert ask().text == "hi"


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", {"error": "busy"}, {"choices": []}, [], None])
def test_a_200_that_is_no_completion_is_no_reply(scripted, body):
    (model,) = configured_models(scripted((200, {}, body)).settings())
    with pytest.raises(NoReply, match="not a chat completion"):
        model.ask(HELLO, 60)


@pytest.mark.parametrize("usage", [None, (0, 0), (5, 0), (5, None), ("5", "1")])
def test_usage_that_is_not_a_count_is_unknown(scripted, usage):
    reply = chain(scripted(completion("hi", usage)).settings())()
    assert (reply.usage_withheld, reply.prompt_tokens, reply.completion_tokens) == (True, None, None)


def test_temperature_and_reply_size_can_be_set(scripted):
    model = scripted(completion("hi"), completion("hi"))
    chain(model.settings() | {"MODEL_TEMPERATURE": "0", "MODEL_MAX_TOKENS": "50"})()
    chain(model.settings() | {"MODEL_TEMPERATURE": "none"})()
    first, second = (request.body for request in model.requests)
    assert (first["temperature"], first["max_tokens"]) == (0, 50)
    assert set(second) == {"model", "messages"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "no default endpoint"),
        ({"MODEL_API_KEY": "k", "MODEL_NAME": "m", "MODEL_BASE_URL": " "}, "no default endpoint"),
        ({"MODEL_COMMAND": "cat", "MODEL_2_API_KEY": "k"}, "MODEL_2_BASE_URL"),
        ({"MODEL_BASE_URL": "localhost:1", "MODEL_NAME": "m"}, "must be an address"),
        ({"MODEL_BASE_URL": "http://localhost:1"}, "MODEL_NAME"),
        ({"MODEL_BASE_URL": "http://localhost:1", "MODEL_NAME": "m", "MODEL_TEMPERATURE": "0,2"}, "0.2"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InvalidRequest, match=message):
        configured_models(settings)


def test_a_missing_extra_is_named(scripted, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(InvalidRequest, match=r"pip install '\.\[loop\]'"):
        configured_models(scripted().settings())


def test_a_command_reads_the_prompt_and_sees_no_other_models_key(scripted):
    own = {"MODEL_COMMAND": 'cat; echo " $MODEL_API_KEY$MODEL_2_API_KEY"', "MODEL_API_KEY": "mine"}
    reply = chain(own | scripted().settings("MODEL_2_", "theirs"))()
    assert (reply.text, reply.prompt_tokens, reply.usage_withheld) == ("hello mine\n", None, False)


def test_a_command_that_fails_or_hangs_gives_no_reply(tmp_path):
    with pytest.raises(NoReply, match="status 3"):
        configured_models({"MODEL_COMMAND": "echo half a patch; exit 3"})[0].ask(HELLO, 60)
    (model,) = configured_models({"MODEL_COMMAND": f"sleep 600 & echo $! > {tmp_path}/pid; wait"})
    with pytest.raises(NoReply, match="no reply within"):
        model.ask(HELLO, 1)
    child = int((tmp_path / "pid").read_text())

    def ended():
        try:
            return psutil.Process(child).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(ended)
