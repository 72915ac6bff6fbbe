import uuid

import pytest

import patchgate
from support.gates import HARMLESS, spec
from support.runner import run_cli
from support.serving import call, new_token, port_of, revoke

SUFFIXES = ("", "/json", "/diff", "/news")
HTML = {"accept": "text/html"}


def name():
    return uuid.uuid4().hex


@pytest.fixture(scope="module")
def owned(runner, make_repo, diff):
    token = new_token(runner, name())
    repo = make_repo(spec("echo private-output"))
    with patchgate.Client(runner.address, token=token) as client:
        return token, client.check(repo, diff(repo, HARMLESS), label="private-label")


def log_in(runner, token, destination="/", **options):
    return call(runner, "/login", method="POST", data={"token": token, "next": destination}, **options)


def cookie(response):
    return {"cookie": response.headers["set-cookie"].partition(";")[0]}


def test_no_route_shows_a_check_without_its_owners_token(runner, owned):
    token, result = owned
    revoked = new_token(runner, gone := name())
    revoke(runner, gone)
    worker, other = new_token(runner, name(), "--worker"), new_token(runner, name())
    for path in ("/", *(f"/checks/{result.id}{suffix}" for suffix in SUFFIXES)):
        assert call(runner, path, token).status_code == 200
        assert call(runner, f"{path}?token={token}").status_code == 401
        for headers in ({}, HTML):
            for bad in (None, "wrong", revoked, worker):
                refusal = call(runner, path, bad, headers=headers)
                assert (refusal.status_code, "private" in refusal.text) == (401, False)
            theirs = call(runner, path, other, headers=headers)
            assert (theirs.status_code, "private" in theirs.text) == (200 if path == "/" else 404, False)
    for bad in ("", "wrong", "é\0", revoked, worker):
        assert log_in(runner, bad).status_code == 401
    assert result.id not in call(runner, f"/?q={result.id[:8]}", other).text
    assert "private-label" in call(runner, "/", runner.token).text


def test_a_cookie_is_no_token_and_ends_with_logout_or_revocation(runner):
    token = new_token(runner, holder := name())
    first, second = log_in(runner, f" {token}\n"), log_in(runner, token)
    assert token not in str(first.headers)
    assert {"HttpOnly", "SameSite=lax"} <= set(first.headers["set-cookie"].split("; "))
    assert call(runner, "/", headers=cookie(first)).status_code == 200
    assert call(runner, "/", cookie(first)["cookie"].partition("=")[2]).status_code == 401
    call(runner, "/logout", method="POST", headers=cookie(first))
    assert [call(runner, "/", headers=cookie(each)).status_code for each in (first, second)] == [401, 200]
    revoke(runner, holder)
    assert call(runner, "/", headers=cookie(second)).status_code == 401
    assert token not in runner.log


def test_the_form_takes_the_whole_login_line(runner):
    line = run_cli("token", "create", name(), env={"PATCHGATE_HOME": runner.home}).stdout
    assert log_in(runner, line).status_code == 303


def test_the_login_stays_on_this_site(runner):
    assert log_in(runner, runner.token, "/checks/ab12").headers["location"] == "/checks/ab12"
    for elsewhere in ("//other.invalid", "https://other.invalid", "/\\other.invalid", "/checks/ab\r\nx: y"):
        assert log_in(runner, runner.token, elsewhere).headers["location"] == "/"
    assert log_in(runner, runner.token, headers={"sec-fetch-site": "same-site"}).status_code == 403
    assert log_in(runner, "x" * 20_000).status_code == 413


def test_the_downloads_are_exact(runner, owned):
    token, result = owned
    assert call(runner, f"/checks/{result.id}/diff", token).content == result.diff
    assert call(runner, f"/checks/{result.id}/json", token).json()["result"]["verdict"] == "pass"


@pytest.mark.parametrize("query", ["verdict=green", "before=x", "before=-1", f"before={10**30}"])
def test_a_bad_query_is_named(runner, query):
    response = call(runner, f"/?{query}", runner.token)
    assert (response.status_code, query.partition("=")[0] in response.text) == (400, True)


def test_on_loopback_only_a_direct_caller_gets_metrics_without_a_token(runner):
    assert call(runner, "/metrics").status_code == 200
    for headers in ({"host": "site.invalid"}, {"x-forwarded-for": "192.0.2.1"}):
        assert call(runner, "/metrics", headers=headers).status_code == 401
        assert call(runner, "/metrics", runner.token, headers=headers).status_code == 200


def test_off_loopback_all_is_tls_and_metrics_need_a_token(start_runner):
    runner = start_runner("--http", "0.0.0.0:0")
    assert call(runner, "/healthz").text == "ok\n"
    revoked, worker = new_token(runner, "gone"), new_token(runner, "worker", "--worker")
    revoke(runner, "gone")
    for token, status in ((None, 401), (revoked, 401), (worker, 401), (runner.token, 200)):
        assert call(runner, "/metrics", token).status_code == status
    header = log_in(runner, runner.token).headers["set-cookie"]
    assert header.startswith(f"__Host-patchgate-{port_of(runner.http)}=") and "; Secure" in header
