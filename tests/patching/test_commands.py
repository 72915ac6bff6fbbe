"""Patches through the real client and runner: `diff`, older bases and batches."""

import asyncio
import json

import pytest

from patchgate import AsyncClient, InvalidRequest
from support.repos import commit, git, write_files
from support.runner import run_cli
from support.trees import CALC, DIFF, FIXED, SAMPLES

GATE = '[[step]]\nname = "check"\nrun = "grep -q radius calc.py"\n'
FILES = {"calc.py": CALC, "patchgate.toml": GATE}
BREAKING = "The complete `calc.py`:\n```\nnothing = None\n```\n"


def test_diff_needs_no_engine_and_git_applies_it(make_repo, tmp_path):
    repo = make_repo(FILES)
    env = {"PATCHGATE_HOME": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/no-engine"}
    try:
        done = run_cli("diff", repo, "--patch", "-", stdin=SAMPLES["reply"].replace("-4,3", "-9,1"), env=env)
        assert (done.returncode, "placed at line 4, not 9" in done.stderr) == (0, True)
        assert git(repo, "status", "--porcelain") == b""
        git(repo, "apply", stdin=done.stdout.encode())
        assert (repo / "calc.py").read_text() == FIXED
        again = run_cli("diff", repo, "--patch", "-", stdin=DIFF, env=env)
        assert (again.returncode, again.stdout, "already_applied" in again.stderr) == (4, "", True)
    finally:
        run_cli("stop", env=env)


def test_a_target_and_a_map_of_files(client, make_repo):
    repo = make_repo(FILES | {"old": "x\n"})
    assert client.diff(repo, FIXED, patch_target="calc.py").text == client.diff(repo, DIFF).text != b""
    result = client.check(repo, {"calc.py": FIXED, "old": None, "new": b"\0", "empty": ""})
    assert result.verdict == "pass"
    git(repo, "apply", stdin=result.diff)
    assert git(repo, "status", "--porcelain") == b" M calc.py\n D old\n?? empty\n?? new\n"
    assert client.check(repo, {}).reasons[0].code == "empty"
    with pytest.raises(InvalidRequest, match="needs a patch"):
        client.check(repo, patch_target="calc.py")


def test_a_patch_too_large_for_any_message_is_rejected(client, make_repo):
    assert client.check(make_repo(FILES), bytes(70 << 20)).reasons[0].code == "too_large"


def test_a_patch_for_an_older_commit_is_merged(client, make_repo):
    repo = make_repo(FILES)
    write_files(repo, {"calc.py": CALC.replace("import math", "import cmath")})
    commit(repo)
    result = client.check(repo, FIXED, patch_target="calc.py", patch_base="HEAD~")
    assert (result.verdict, "merged three ways" in result.repairs[0]) == ("pass", True)
    git(repo, "apply", stdin=result.diff)
    assert (repo / "calc.py").read_text() == FIXED.replace("import math", "import cmath")


@pytest.mark.parametrize(
    ("now", "code", "words"),
    [
        (CALC.replace("a - b", "b"), "conflict", "    total = b\n=======\n    total = a + b\n>>>>>>> patch"),
        (None, "conflict", "deleted or moved"),
        (CALC + "\0", "conflict", "binary"),
        (FIXED + "more = 1\n", "already_applied", "since its base"),
    ],
    ids=["same line", "deleted", "binary", "merged already"],
)
def test_what_cannot_be_merged_is_rejected_and_shown(client, make_repo, now, code, words):
    repo = make_repo(FILES)
    write_files(repo, {"calc.py": now})
    rejection = client.diff(repo, DIFF, patch_base="HEAD").rejection
    assert (rejection.code, words in rejection.message) == (code, True)


def test_json_lines_give_a_labelled_result_each(cli, make_repo, tmp_path):
    records = [
        {"id": 1, "patch": DIFF},
        {"instance_id": "broken", "patch": DIFF, "model_patch": BREAKING},
        {"instance_id": "null", "model_patch": None},
        {"instance_id": "blank", "model_patch": ""},
    ]
    file = tmp_path / "predictions.jsonl"
    file.write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, records)))
    repo = make_repo(FILES)
    for done in (
        cli("check", repo, "--patch", file, "--json"),
        cli("check", repo, "--patch", "-", "--json", stdin=file.read_text()),
    ):
        verdicts = {
            result["label"]: result["verdict"] for result in map(json.loads, done.stdout.splitlines())
        }
        assert verdicts == {"1": "pass", "broken": "fail", "null": "rejected", "blank": "rejected"}
        assert (done.returncode, "rejected            2  empty 2" in done.stderr) == (4, True)


def test_a_verbose_batch_shows_output_under_each_label(cli, make_repo, tmp_path):
    write_files(tmp_path, {"one": DIFF, "two": DIFF.replace("a + b", "b + a")})
    repo = make_repo(FILES | {"patchgate.toml": '[[step]]\nname = "show"\nrun = "grep + calc.py || true"\n'})
    done = cli("check", repo, "-v", "--no-cache", "--patch", "one", "--patch", "two", cwd=tmp_path)
    assert "one candidate show |     total = a + b" in done.stderr
    assert "two candidate show |     total = b + a" in done.stderr


def test_a_folder_and_repeated_options(cli, make_repo, tmp_path):
    write_files(tmp_path, {"all/good.diff": DIFF, "all/bad.md": BREAKING, "all/.hidden": "", "one": DIFF})
    done = cli("check", make_repo(FILES), "--patch", "all", "--patch", "one", cwd=tmp_path)
    assert done.returncode == 1
    lines = sorted(line.split()[:2] for line in done.stdout.split("\n\n")[0].splitlines())
    assert lines == [["FAIL", "all/bad.md"], ["PASS", "all/good.diff"], ["PASS", "one"]]


@pytest.mark.parametrize("line", ['{"id": "cut', '{"id": "x"}', '{"patch": 1}', "[]"])
def test_a_bad_record_is_named_before_anything_runs(cli, tmp_path, line):
    write_files(tmp_path, {"p.jsonl": f'{{"patch": ""}}\n{line}\n'})
    done = cli("check", "--patch", "p.jsonl", cwd=tmp_path)
    assert (done.returncode, done.stdout, "p.jsonl, line 2" in done.stderr) == (2, "", True)


def test_predictions_saved_as_one_json_document_are_not_taken_for_a_file(cli, tmp_path):
    write_files(tmp_path, {"p.json": json.dumps([{"instance_id": "x", "model_patch": DIFF}], indent=2)})
    done = cli("check", "--patch", "p.json", "--patch-target", "calc.py", cwd=tmp_path)
    assert (done.returncode, "one object a line" in done.stderr) == (2, True)


def test_a_batch_keeps_few_in_flight_and_runs_the_baseline_once(client, make_repo):
    taken = []

    def patches():
        for number in range(6):
            taken.append(number)
            yield str(number), {"calc.py": f"radius = {number}\n"}

    gate = b'[[step]]\nname = "stamp"\nrun = "cat /proc/sys/kernel/random/uuid"\n'
    results = []
    for result in client.check_many(make_repo(FILES), patches(), gate=gate, in_flight=2):
        assert len(taken) - len(results) <= 2
        results.append(result)
    assert sorted((result.label, result.verdict) for result in results) == [
        (str(n), "pass") for n in range(6)
    ]
    assert len({step.log_tail for result in results for step in result.steps if step.side == "baseline"}) == 1


def test_leaving_a_batch_cancels_the_rest(client, runner, make_repo):
    repo = make_repo({"patchgate.toml": '[[step]]\nname = "wait"\nrun = "sleep 200"\n'})

    async def first():
        async with AsyncClient(runner.client_env.get("PATCHGATE_SERVER"), home=runner.home) as twin:
            results = twin.check_many(repo, {"left behind": {"x": "x"}, "quick": ""})
            result = await anext(results)
            await results.aclose()
            return result

    assert asyncio.run(first()).label == "quick"
    assert {check.state for check in client.list() if check.label == "left behind"} <= {"cancelled"}
