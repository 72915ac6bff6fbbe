import uuid
from concurrent.futures import ThreadPoolExecutor

from support.gates import BROKEN_CALC, HARMLESS, PROJECT, ruling, spec


def unique(files):
    return files | {"salt": uuid.uuid4().hex}


def log_of(result, side):
    return next(step.log_tail for step in result.steps if step.side == side)


def test_only_the_very_same_check_comes_from_the_cache(judge):
    files = unique(PROJECT)
    first, again = judge(files, HARMLESS, label="p"), judge(files, HARMLESS, label="p")
    assert (first.cached, again.cached) == (False, True)
    assert (again.verdict, again.tests) == (first.verdict, first.tests)
    other = judge(files, {"calc.py": BROKEN_CALC}, label="p")
    assert (other.cached, other.verdict) == (False, "fail")
    assert not judge(files, HARMLESS, no_cache=True).cached


def test_a_changed_limit_or_variable_runs_again(client, make_repo, tmp_path):
    repo, gate = make_repo(unique({})), tmp_path / "gate.toml"
    for tables in ({}, {"limits": {"timeout": "1m"}}, {"environment": {"env": {"A": "1"}}}):
        gate.write_text(spec("true", **tables)["patchgate.toml"])
        assert not client.check(repo, gate=gate).cached


def test_checks_at_the_same_time_share_one_baseline_run(client, make_repo, diff):
    repo = make_repo(unique(spec("sleep 1; cat /proc/sys/kernel/random/uuid")))
    patches = [diff(repo, {"new": f"{number}\n"}) for number in range(3)]
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda patch: client.check(repo, patch=patch), patches))
    assert len({log_of(result, "baseline") for result in results}) == 1
    assert len({log_of(result, "candidate") for result in results}) == 3


def test_a_timeout_is_never_cached(judge):
    files = unique(spec("sleep 60", limits={"timeout": "1s"}))
    for _ in range(2):
        result = judge(files)
        assert (result.cached, ruling(result)) == (False, ("inconclusive", "timeout", "baseline_failed"))
