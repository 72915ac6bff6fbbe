import re
from pathlib import Path

import pytest

from patchgate_runner.faults import Refused
from patchgate_runner.gate import MIB, Environment, Gate, Limits, Policy, Step
from patchgate_runner.spec import parse_gate

FULL = """\
[environment]
lock = "./requirements.txt"
apt = ["g++"]
base = "python:3.13-slim"
env = { MODE = "test", EMPTY = "" }

[limits]
timeout = "1h30m"
case_timeout = "500ms"
memory = "1GiB"
cpus = 1.5
pids = 64
disk = "100 MB"
output = "1.5m"

[[step]]
run = '''
make
'''

[[step]]
name = "unit"
run = "make check"
junit = "out/report.xml"

[[step]]
name = "golden"
run = "./sum"
cases = "golden/"

[policy]
known_failures = ["tests/test_é.py::test_x[a b]"]
protect = ["scripts/check.sh"]
high_risk = ["billing/**"]
"""


def parse(text):
    return parse_gate(text.encode(), "snapshot")


def test_every_key_is_read():
    assert parse(FULL) == Gate(
        Environment("requirements.txt", ("g++",), "python:3.13-slim", (("EMPTY", ""), ("MODE", "test"))),
        Limits(5400, 0.5, 1024 * MIB, 1.5, 64, 100_000_000, 3 * MIB // 2),
        (
            Step("step-1", "make\n"),
            Step("unit", "make check", junit="out/report.xml"),
            Step("golden", "./sum", cases="golden"),
        ),
        Policy(("tests/test_é.py::test_x[a b]",), ("scripts/check.sh",), ("billing/**",)),
        "snapshot",
    )


def test_an_empty_spec_has_the_defaults():
    assert parse_gate(b"", "request") == Gate(origin="request")


def test_a_spec_saved_on_windows_reads_the_same():
    assert parse("\ufeff" + FULL.replace("\n", "\r\n")) == parse(FULL)


@pytest.mark.parametrize(
    ("given", "memory", "disk"),
    [
        ("", 512, 256),
        ('disk = "1GiB"', 2048, 1024),
        ('disk = "10MiB"', 512, 10),
        ('memory = "128MiB"', 128, 64),
        ('memory = "4GiB"', 4096, 256),
        ('memory = "300MiB"\ndisk = "200MiB"', 300, 200),
    ],
)
def test_memory_and_disk_follow_each_other(given, memory, disk):
    limits = parse(f"[limits]\n{given}").limits
    assert (limits.memory, limits.disk) == (memory * MIB, disk * MIB)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ('# timout\n\n[limits]\ncpus = 1\ntimout = "1s"', 5, "Did you mean 'timeout'"),
        ('[[steps]]\nrun = "x"', 1, "Did you mean 'step'"),
        ('timeout = "1s"', 1, "belongs under [limits]"),
        ('[[step]]\nrun = """\nrnu = [\n\\""" """\n\n[[step]]\nrnu = "x"\n', 7, "Did you mean 'run'"),
        ('[step]\nrun = "x"', 1, "[[step]]"),
        ('[[step]]\nrun = "x"\n[[step]]\nname = "b"', 3, "needs a command"),
        ('[[step]]\nrun = ["a", "b"]', 2, "not a list"),
        ('[[step]]\nrun = " "', 2, "some text"),
        ('[[step]]\nname = "a"\nrun = "x"\n[[step]]\nrun = "x"\nname = "a"', 6, "repeats 'a'"),
        ('[[step]]\nname = "step-2"\nrun = "x"\n[[step]]\nrun = "x"', 4, "repeats 'step-2'"),
        ('[[step]]\nrun = "x"\njunit = "a"\ncases = "b"', 4, "two steps"),
        ('[[step]]\nrun = "x"\njunit = "a/../../r.xml"', 3, "inside the repo"),
        ('[environment]\nlock = "/etc/passwd"', 2, "inside the repo"),
        ("[policy]\nprotect = ['scripts\\check.sh']", 2, "forward slashes"),
        ('[policy] # it\'s [\nhigh_risk = [\n"a",\n"../b",\n]', 2, "'../b'"),
        ('[environment]\napt = "g++"', 2, "a list"),
        ('[environment]\napt = ["-oDebug=1"]', 2, "Debian package"),
        ("[environment.env]\nA = '1'\nB = 2", 3, "in quotes, not 2"),
        ('[environment]\nenv = { "A=B" = "1" }', 2, "variable's name"),
        ("limits = 3", 1, "a table"),
        ("limits.timeout = 30", 1, "with its unit"),
        ('[limits]\ntimeout = "0s"', 2, "above zero"),
        ('[limits]\ntimeout = "-1s"', 2, "above zero"),
        ('[limits]\nmemory = "1,5GiB"', 2, "a size"),
        ('[limits]\nmemory = "5 parsecs"', 2, "a size"),
        ("[limits]\ncpus = true", 2, "not true"),
        ("[limits]\ncpus = nan", 2, "a number"),
        ("[limits]\npids = 1.5", 2, "whole number"),
        ("[limits]\ntimeout = “5m”\n", 2, "timeout = “5m”"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, line, words, line_end):
    with pytest.raises(Refused, match=rf"^patchgate\.toml.* line {line}\b") as refusal:
        parse(text.replace("\n", line_end))
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (FULL.encode("utf-16"), "Save the file as UTF-8"),
        (FULL.encode("latin-1"), "line 32"),
        (b"a = " + b"[" * 5000, "isn't valid TOML"),
        (b"#" * (MIB + 1), "larger than 1 MiB"),
    ],
    ids=["utf-16", "latin-1", "nested", "huge"],
)
def test_a_file_that_cannot_be_read_says_why(text, words):
    with pytest.raises(Refused, match=words):
        parse_gate(text, "request")


def test_the_manual_shows_valid_specs():
    manual = (Path(__file__).parents[1] / "docs/gate-spec.md").read_text()
    gates = [parse(example) for example in re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)]
    assert any(gate.steps for gate in gates)
