"""A pooled container, a new container and plain pytest give the same results and the same observations.

PATCHGATE_TEST_SEEDS=FIRST:END selects other generated repos; for example, 100:400 runs 300 of them.
"""

import ast
import os
import re
import uuid
from dataclasses import dataclass, replace

import pytest

from patchgate_runner.sandbox.sandbox import get_import_variables
from support.gates import BROKEN_CALC, PROJECT, eventually, outcomes, ruling, spec
from support.generated_repos import PROBE_SOURCE, Scenario, generate_scenario
from support.plain_pytest import SUMMARY_OPTIONS, parse_outcomes, run_plain_command
from support.serving import scrape

SEEDS = range(*map(int, os.environ.get("PATCHGATE_TEST_SEEDS", "0:12").split(":")))
MIN_HEAD_START_SECONDS = 0.03
"""More than the resolution of a process's start time, and less than pytest's imports take."""

REAL_PROJECTS = {
    "six": (
        ("1.17.0", "ff70335d468e7eb6ec65b95b99d3a2836546063f63acc5171de367e834932a81"),
        ("six.py", 'return s.encode("latin-1")', 'return s.encode("utf-8")'),
        "pytest",
    ),
    "cachetools": (
        ("6.2.0", "38b328c0889450f05f5e120f56ab68c8abaf424e1275522b138ffc93253f7e32"),
        ("src/cachetools/__init__.py", "if size > maxsize:", "if size >= maxsize:"),
        "python -m pytest -k 'not stampede'",
    ),
    "sqlparse": (
        ("0.5.3", "09f67787f56a0b16ecdbde1bfc7f5d9c3371ca683cfeaa8e6ff60b4807ec9272"),
        ("sqlparse/utils.py", "val = val[1:-1]", "val = val[1:]"),
        "pytest --tb=line",
    ),
}


@dataclass(frozen=True)
class Execution:
    exit_code: int
    outcomes: dict
    observations: dict
    was_preloaded: bool | None
    """None if pytest failed before it imported the probe."""


def parse_execution(exit_code, output):
    probe = re.search(r"^PROBE (.*)$", output, re.MULTILINE)
    head_start, observations = ast.literal_eval(bytes.fromhex(probe[1]).decode()) if probe else (None, {})
    was_preloaded = head_start > MIN_HEAD_START_SECONDS if probe else None
    flattened = {(label, name): value for label, each in observations.items() for name, value in each.items()}
    return Execution(exit_code, parse_outcomes(output), flattened, was_preloaded)


def exclude_plugin_effects(observations):
    """Drop what the reporting plug-in and the supervisor add to every run, whether or not it is preloaded."""
    remaining = {}
    for (label, name), value in observations.items():
        if name in ("sys_path", "importer_cache", "modules", "environ", "initial_environ"):
            value = [entry for entry in value if not is_plugin_entry(entry)]
        if name not in ("gc_counters", "descriptors"):
            # The guest's own import fills the importer cache in another order.
            remaining[label, name] = sorted(value) if name == "importer_cache" else value
    return remaining


def is_plugin_entry(entry):
    return entry.startswith(("/opt/patchgate", "patchgate_guest", "PYTEST_PLUGINS="))


def add_summary_options(scenario, *options):
    return replace(scenario, env=scenario.env | {"PYTEST_ADDOPTS": " ".join([SUMMARY_OPTIONS, *options])})


def run_plain_pytest(image_id, scenario, generated_files=(), import_variables=()):
    files = dict(generated_files) | scenario.files | scenario.changes
    env = dict(import_variables) | scenario.env
    return parse_execution(*run_plain_command(image_id, files, scenario.command, env))


def count_pool_hits(runner):
    return scrape(runner)["patchgate_pool_takes_total", "hit"]


def compare_executions(harness, scenario):
    """Assert that the three ways to run the patched tree agree, and return plain pytest's Execution."""
    plan = harness.create_plan(scenario.files, scenario.changes, scenario.command, scenario.env)
    with harness.open_sandbox(pool_size=1) as sandbox:
        cold_run, cold_output = harness.run_plan(sandbox, plan)
        plain = run_plain_pytest(
            plan.image.id, scenario, plan.image.generated, get_import_variables(plan.image)
        )
        eventually(lambda: len(sandbox.pool))
        warm_run, warm_output = harness.run_plan(sandbox, plan)
        assert sandbox.pool.takes == {"miss": 1, "hit": 1}
    cold = parse_execution(cold_run.exit_code, cold_output)
    warm = parse_execution(warm_run.exit_code, warm_output)

    assert warm.observations == cold.observations
    assert warm == cold
    assert (warm.exit_code, warm.outcomes) == (plain.exit_code, plain.outcomes), warm_output
    assert exclude_plugin_effects(warm.observations) == exclude_plugin_effects(plain.observations)
    for step_run in (cold_run, warm_run):
        tests = step_run.report.tests if step_run.report else {}
        assert {key.partition(" - ")[0]: test.outcome for key, test in tests.items()} == plain.outcomes
    if plain.observations:
        assert not any(map(is_plugin_entry, plain.observations["import", "modules"]))
        assert (warm.was_preloaded, plain.was_preloaded) == (scenario.is_preloadable, False)
    return plain


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_repo_runs_as_under_plain_pytest(harness, seed):
    scenario = add_summary_options(generate_scenario(seed))

    plain = compare_executions(harness, scenario)

    if not scenario.shadowed_module:
        assert ("test", "stack") in plain.observations
        assert plain.exit_code == seed % 3


@pytest.mark.parametrize(
    ("requirements", "command"),
    [("pytest==8.3.5\n", "python -m pytest"), ("pytest-xdist\npytest-cov\n", "pytest -n 1 --cov=calc")],
    ids=["older pytest", "xdist and coverage"],
)
def test_other_test_tools_run_as_under_plain_pytest(harness, requirements, command):
    files = PROJECT | {"interpreter_probe.py": PROBE_SOURCE, "requirements.txt": requirements}
    scenario = Scenario(files, {"calc.py": BROKEN_CALC}, command, {})

    plain = compare_executions(harness, add_summary_options(scenario, "-p interpreter_probe"))

    assert plain.observations
    assert sorted(plain.outcomes.values()) == ["failed", "passed"]


@pytest.mark.parametrize("name", REAL_PROJECTS)
def test_real_project_runs_as_under_plain_pytest(harness, sdist, name):
    release, (path, old, new), command = REAL_PROJECTS[name]
    root = sdist(name, *release)
    files = {str(each.relative_to(root)): each.read_bytes() for each in root.rglob("*") if each.is_file()}
    files["interpreter_probe.py"] = PROBE_SOURCE
    scenario = Scenario(files, {path: files[path].decode().replace(old, new)}, command, {})

    plain = compare_executions(harness, add_summary_options(scenario, "-p interpreter_probe"))

    assert plain.observations
    assert {"passed", "failed"} <= set(plain.outcomes.values())


@pytest.mark.parametrize("seed", SEEDS[::5])
def test_warm_and_cold_verdicts_follow_plain_pytest(runner, client, make_repo, diff, seed):
    scenario = add_summary_options(generate_scenario(seed))
    env = scenario.env | {"POOL_KEY": uuid.uuid4().hex}  # no pooled container has this environment yet
    repo = make_repo(scenario.files | spec(scenario.command, environment={"env": env}))
    patch = diff(repo, scenario.changes)

    cold = client.check(repo, patch=patch)
    hit_count = count_pool_hits(runner)
    for _ in range(5):  # the pool fills in the background
        warm = client.check(repo, patch=patch, no_cache=True)
        if count_pool_hits(runner) > hit_count:
            break
    else:
        pytest.fail("no check got a pooled container")
    plain = run_plain_pytest(cold.manifest.image, scenario)

    assert (ruling(warm), outcomes(warm)) == (ruling(cold), outcomes(cold))
    if plain.exit_code:
        assert cold.verdict == "fail"
    elif not scenario.shadowed_module:  # a shadowing module needs a review even if the tests pass
        assert cold.verdict == "pass"
