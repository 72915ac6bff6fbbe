import pytest

from support.gates import CALC, HARMLESS, PROJECT, TEST_ADD, ruling, spec

HOG = "python -c 'x = bytearray(400 << 20)'"
LIMITS = {"timeout": "60s", "memory": "96MiB", "disk": "16MiB", "pids": 32, "output": "1MiB"}


@pytest.fixture
def run_script(judge):
    """Judges a patch that turns a program that does nothing into `script`."""

    def run(script, **limits):
        files = {"program.sh": "true\n"} | spec('eval "$(cat program.sh)"', limits=LIMITS | limits)
        return judge(files, {"program.sh": script + "\n"})

    return run


@pytest.mark.parametrize(
    "script",
    [
        "while :; do :; done",
        "trap '' TERM; sleep 600",
        "kill -STOP 0",
        "for n in $(seq 25); do while :; do :; done & done; wait",
    ],
)
def test_a_timeout_keeps_the_output_so_far(run_script, script):
    result = run_script(f"echo so far; sleep 0.5; {script}", timeout="3s")
    assert ruling(result) == ("fail", "timeout")
    assert result.steps[-1].log_tail == "so far\n"


@pytest.mark.parametrize(
    ("script", "code", "limit"),
    [
        (HOG, "out_of_memory", "memory"),
        (f"{HOG}; exit 0", "out_of_memory", "memory"),
        ("yes", "output_limit", "output"),
        ("yes >&2", "output_limit", "output"),
        ("cat /dev/zero > big", "disk_limit", "disk"),
        ("cat /dev/zero > /tmp/big", "disk_limit", "disk"),
        ("seq 20000 | xargs touch 2>/dev/null", "disk_limit", "disk"),
        ("bomb() { bomb | bomb & }; bomb; sleep 30", "process_limit", "pids"),
    ],
)
def test_each_limit_is_named(run_script, script, code, limit):
    result = run_script(script)
    assert ruling(result) == ("fail", code)
    assert result.steps[-1].limit == limit


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("while True: print('x' * 1000)", "output_limit"),
        ("hog = [bytearray(1 << 20) for _ in range(4000)]", "out_of_memory"),
        ("__import__('tempfile').TemporaryFile().write(bytes(200 << 20))", "disk_limit"),
    ],
)
def test_limits_are_named_inside_pytest_too(judge, body, code):
    result = judge(PROJECT, {"calc.py": CALC.replace("return a + b", body)})
    assert ruling(result)[:2] == ("fail", code)


def test_a_test_that_hangs_is_named(judge):
    files = PROJECT | spec("pytest", limits={"timeout": "8s"})
    result = judge(files, {"calc.py": CALC.replace("return a + b", "__import__('time').sleep(600)")})
    assert ruling(result) == ("fail", "timeout")
    assert result.reasons[0].tests == (TEST_ADD,)


def test_a_golden_case_has_a_time_limit_of_its_own(judge):
    files = {"golden/a.input.txt": "", "golden/a.expected.txt": "", "run.sh": ""}
    files |= spec({"run": "sh run.sh", "cases": "golden"}, limits={"case_timeout": "2s"})
    result = judge(files, {"run.sh": "sleep 600\n"})
    assert (ruling(result), result.reasons[0].tests) == (("fail", "timeout"), ("a",))


def test_a_limit_hit_on_both_sides_names_the_setting_to_raise(judge):
    result = judge(spec(HOG, limits=LIMITS), HARMLESS)
    assert ruling(result) == ("inconclusive", "out_of_memory", "baseline_failed")
    assert "Raise `memory`" in result.reasons[0].message


def test_a_repo_larger_than_the_disk_names_the_setting_to_raise(judge):
    result = judge({"big.bin": bytes(20 << 20)} | spec("true", limits=LIMITS), HARMLESS)
    assert ruling(result) == ("inconclusive", "disk_limit", "baseline_failed")


def test_a_step_that_kills_itself_did_not_run_out_of_memory(run_script):
    result = run_script("kill -KILL $$")
    assert ruling(result) == ("fail", "step_failed")
    assert "signal 9" in result.reasons[0].message


@pytest.mark.parametrize(
    "script",
    [
        "sleep 600 &",
        "for n in $(seq 600); do (true &); sleep 0.002; done",
        "cat",
        "kill -KILL 1; kill -INT 1; true",
    ],
)
def test_stray_children_and_reads_end_nothing_but_themselves(run_script, script):
    assert ruling(run_script(script, pids=256)) == ("pass",)


def test_output_survives_bad_bytes_and_split_characters(run_script):
    result = run_script(r"printf '\377\303'; sleep 0.2; printf '\251'")
    assert result.steps[-1].log_tail == "\ufffdé"
