"""Judge merged commits against their parents, with default settings and no spec.

CHECKOUTS is a directory of git checkouts, which are only read. From each, the replay takes the latest non-merge
commits that change a source file or a test file. Documentation, CI configuration and locks don't count.

The test part of each bug fix is also judged alone, and should give `fail`. A commit is a bug fix if it changes
both source and tests, adds a test or an assertion, and has a subject or a new changelog line that mentions a fix,
bug, regression or crash. Subjects about typos, typing, lint, documentation, CI or the tests themselves are
excluded. The selection never depends on a verdict.

Each check appends one JSON line to the output file. A second run skips the checks in that file, except those
that gave `error`.

Example: make replay ARGS="~/checkouts --commits 20 --jobs 2 --output replay.jsonl"
"""

from __future__ import annotations

import json
import re
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict, dataclass
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, Literal

import click

from patchgate import Client, PatchgateError, Reason, Verdict

CheckKind = Literal["commit", "tests_only", "baseline"]
Record = dict[str, Any]
RecordKey = tuple[str, str, str]

EXPECTED_VERDICTS: dict[CheckKind, Verdict] = {
    "commit": Verdict.PASS,
    "tests_only": Verdict.FAIL,
    "baseline": Verdict.PASS,
}
MAX_FIX_AGE_SECONDS = 365 * 24 * 3600
MAX_LISTED_TESTS = 3
MAX_MESSAGE_LENGTH = 300

# These are independent of the runner's path classifier, so that a fault in it can't change the sample.
_CODE_PATH = re.compile(r"\.(?:pyi?|pyx|[cm]?[jt]sx?|go|rs|java|kt|rb|c|cc|cpp|h|hpp)$")
_AUXILIARY_PATH = re.compile(
    r"^(?:\.[^/]+|docs?|examples?|benchmarks?|scripts|tools)/|^(?:noxfile|bench\w*)\.py$"
)
_TEST_PATH = re.compile(
    r"(?:^|/)(?:tests?|testing|__tests__|testdata)/"
    r"|(?:^|/)(?:test_[^/]*|tests|conftest)\.py$|(?:_test|\.test|\.spec)\.\w+$"
)
_CHANGELOG_PATH = re.compile(r"(?i)(?:^|/)(?:change(?:s|log)|history|news)[^/]*(?:/|$)")
_FIX_WORD = re.compile(r"(?i)\b(?:(?:bug)?fix(?:e[sd])?|bugs?|regressions?|crash(?:es)?)\b")
_NON_BUG_SUBJECT = re.compile(
    r"(?i)\b(?:typos?|typing|type (?:hints?|annotations?)|mypy|pyright|lint\w*|docs?|docstrings?|ci|flaky)\b"
    r"|\bfix\w* (?:\w+ )?tests?\b|\btests? fix|^(?:feat|refactor|perf|chore|style|test)\b"
)
_TEST_LINE = re.compile(r"(?i)assert|\bexpect\(|\b(?:def|func|fn) test|\b(?:it|test)\(|@Test|\.raises\(")


@dataclass(frozen=True)
class Commit:
    checkout: Path
    id: str
    timestamp: int
    subject: str
    source_paths: tuple[str, ...]
    test_paths: tuple[str, ...]
    changelog_paths: tuple[str, ...]


@dataclass(frozen=True)
class ReplayCheck:
    commit: Commit
    kind: CheckKind

    @property
    def key(self) -> RecordKey:
        return self.commit.checkout.name, self.commit.id, self.kind


def run_git(checkout: Path, *arguments: str) -> bytes:
    process = subprocess.run(["git", "--literal-pathspecs", *arguments], cwd=checkout, capture_output=True)
    if process.returncode:
        stderr = process.stderr.decode(errors="replace").strip()
        raise click.ClickException(f"`git {arguments[0]}` failed in {checkout}: {stderr}")
    return process.stdout


def read_diff(commit: Commit, paths: Sequence[str] = ()) -> bytes:
    """Return the diff from the parent to `commit`, limited to `paths` if there are any."""
    options = ("--patch", "--binary", "--find-renames", "--ignore-submodules")
    return run_git(commit.checkout, "diff-tree", *options, f"{commit.id}^", commit.id, "--", *paths)


def read_added_lines(commit: Commit, paths: Sequence[str]) -> list[str]:
    lines = read_diff(commit, paths).decode(errors="replace").splitlines() if paths else []
    return [line[1:] for line in lines if line.startswith("+") and not line.startswith("+++ ")]


def iterate_code_commits(checkout: Path) -> Iterator[Commit]:
    """Yield the single-parent commits that change source or tests, newest first."""
    log = run_git(
        checkout, "log", "--no-merges", "--min-parents=1", "--no-show-signature", "--format=%H %ct %s"
    )
    for line in log.decode(errors="replace").split("\n")[:-1]:
        commit_id, timestamp, subject = line.split(" ", 2)
        options = ("-r", "-z", "--name-only", "--no-commit-id", "--ignore-submodules")
        paths = run_git(checkout, "diff-tree", *options, commit_id).decode(errors="replace").split("\0")[:-1]
        main_paths = [path for path in paths if not _AUXILIARY_PATH.search(path)]
        if any(map(_CODE_PATH.search, main_paths)):
            tests = tuple(filter(_TEST_PATH.search, main_paths))
            sources = tuple(path for path in main_paths if _CODE_PATH.search(path) and path not in tests)
            changelogs = tuple(p for p in paths if _CHANGELOG_PATH.search(p) and not _CODE_PATH.search(p))
            yield Commit(checkout, commit_id, int(timestamp), subject, sources, tests, changelogs)


def is_bug_fix(commit: Commit) -> bool:
    if not (commit.source_paths and commit.test_paths) or _NON_BUG_SUBJECT.search(commit.subject):
        return False
    descriptions = [commit.subject, *read_added_lines(commit, commit.changelog_paths)]
    return any(map(_FIX_WORD.search, descriptions)) and any(
        map(_TEST_LINE.search, read_added_lines(commit, commit.test_paths))
    )


def select_commits(checkout: Path, commit_count: int, fix_count: int) -> list[Commit]:
    """Return the latest `commit_count` code commits, and older bug fixes until there are `fix_count` fixes."""
    history = iterate_code_commits(checkout)
    commits = list(islice(history, commit_count))
    missing_count = max(0, fix_count - sum(map(is_bug_fix, commits)))
    recent = takewhile(lambda commit: commits[0].timestamp - commit.timestamp < MAX_FIX_AGE_SECONDS, history)
    return commits + list(islice(filter(is_bug_fix, recent), missing_count))


def select_checks(commits: list[Commit], prefixes: tuple[str, ...], is_baseline: bool) -> list[ReplayCheck]:
    """Return the checks for `commits`, limited to those whose id starts with one of `prefixes`, if any."""
    for prefix in prefixes:
        if not any(commit.id.startswith(prefix) for commit in commits):
            raise click.UsageError(
                f"--only {prefix} matches none of the {len(commits)} selected commits. "
                "Correct the id, or raise --commits."
            )
    checks = []
    for commit in commits:
        if not prefixes or commit.id.startswith(prefixes):
            checks.append(ReplayCheck(commit, "baseline" if is_baseline else "commit"))
            if not is_baseline and is_bug_fix(commit):
                checks.append(ReplayCheck(commit, "tests_only"))
    return checks


def run_check(client: Client, check: ReplayCheck) -> Record:
    commit = check.commit
    record: Record = {
        "project": commit.checkout.name,
        "commit": commit.id,
        "kind": check.kind,
        "subject": commit.subject,
    }
    paths = commit.test_paths if check.kind == "tests_only" else ()
    patch = None if check.kind == "baseline" else read_diff(commit, paths)
    start_time = time.monotonic()
    try:
        result = client.check(client.snapshot(commit.checkout, base=f"{commit.id}^"), patch)
    except PatchgateError as error:
        record |= {"verdict": Verdict.ERROR, "reasons": [asdict(Reason(type(error).__name__, str(error)))]}
    else:
        record |= {
            "verdict": result.verdict,
            "reasons": [asdict(reason) for reason in result.reasons],
            "notes": [asdict(note) for note in result.notes],
            "check_id": result.id,
            "cached": result.cached,
            "steps": [
                {"side": step.side, "name": step.name, "seconds": round(step.wall_seconds, 1)}
                for step in result.steps
            ],
        }
    return record | {"seconds": round(time.monotonic() - start_time, 1)}


def load_records(output_path: Path) -> dict[RecordKey, Record]:
    """Return the last record of each check, and truncate a final line that a killed run left incomplete."""
    with output_path.open("a+b") as output:
        output.seek(0)
        lines = output.readlines()
        if lines and lines[-1].startswith(b"{") and not lines[-1].endswith(b"\n"):
            output.truncate(output.tell() - len(lines.pop()))
    try:
        records = [json.loads(line) for line in lines if line.strip()]
        return {(record["project"], record["commit"], record["kind"]): record for record in records}
    except (ValueError, KeyError, TypeError) as error:
        raise click.UsageError(f"{output_path} isn't a replay's output file: {error!r}") from None


def format_table(kind: CheckKind, records: list[Record]) -> Iterator[str]:
    verdicts = list(reversed(Verdict))
    yield f"| {kind} (expected: {EXPECTED_VERDICTS[kind]}) | checks | {' | '.join(verdicts)} | seconds |"
    yield "|---" * (len(verdicts) + 3) + "|"
    projects = sorted({record["project"] for record in records})
    rows = [(project, [record for record in records if record["project"] == project]) for project in projects]
    for name, row_records in [*rows, ("Total", records)]:
        counts = Counter(record["verdict"] for record in row_records)
        cells = [f"{counts[v]} ({counts[v] / len(row_records):.0%})" if counts[v] else "0" for v in verdicts]
        seconds = sum(record["seconds"] for record in row_records)
        yield f"| {name} | {len(row_records)} | {' | '.join(cells)} | {seconds:.0f} |"


def format_title(record: Record) -> str:
    return f"{record['verdict']}: {record['project']} {record['commit'][:8]} {record['subject']}"


def format_report(records: list[Record]) -> Iterator[str]:
    """Yield a table for each kind of check, followed by its checks with an unexpected verdict."""
    for kind, expected_verdict in EXPECTED_VERDICTS.items():
        if not (kind_records := [record for record in records if record["kind"] == kind]):
            continue
        yield from format_table(kind, kind_records)
        yield ""
        for record in kind_records:
            if record["verdict"] == expected_verdict:
                continue
            yield f"- {format_title(record)}"
            for reason in record["reasons"]:
                yield f"  - {reason['code']}: {' '.join(reason['message'].split())[:MAX_MESSAGE_LENGTH]}"
                yield from (f"    - {test}" for test in reason["tests"][:MAX_LISTED_TESTS])
        yield ""


@click.command(help=__doc__)
@click.argument("checkouts", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--commits", default=20, show_default=True, type=click.IntRange(1), help="Commits per project.")
@click.option(
    "--fixes",
    default=0,
    type=click.IntRange(0),
    help="Add older bug fixes, from a project's last year, until it has this many.",
)
@click.option("--only", multiple=True, metavar="ID", help="Replay only this commit. May be repeated.")
@click.option("--jobs", default=1, show_default=True, type=click.IntRange(1), help="Concurrent checks.")
@click.option(
    "--output",
    default=".cache/replay.jsonl",
    show_default=True,
    type=click.Path(dir_okay=False, path_type=Path),
)
@click.option("--rerun", is_flag=True, help="Also run the checks that the output file already has.")
@click.option("--baseline", is_flag=True, help="Judge each commit's parent with no patch instead.")
@click.option("--dry-run", is_flag=True, help="List the selected checks, and run none.")
def main(
    checkouts: Path,
    commits: int,
    fixes: int,
    only: tuple[str, ...],
    jobs: int,
    output: Path,
    rerun: bool,
    baseline: bool,
    dry_run: bool,
) -> None:
    projects = sorted(path.parent for path in checkouts.glob("*/.git"))
    if not projects:
        raise click.UsageError(f"{checkouts} has no subdirectory that is a git checkout.")
    selected = [commit for project in projects for commit in select_commits(project, commits, fixes)]
    checks = select_checks(selected, only, baseline)
    if dry_run:
        for check in checks:
            click.echo(
                f"{check.commit.checkout.name} {check.commit.id[:8]} {check.kind} {check.commit.subject}"
            )
        return
    output.parent.mkdir(parents=True, exist_ok=True)
    records = load_records(output)
    finished_keys = {key for key, record in records.items() if record["verdict"] != Verdict.ERROR}
    pending = [check for check in checks if rerun or check.key not in finished_keys]
    # The client closes first, so that an interrupt doesn't wait for the checks in flight.
    with ThreadPoolExecutor(jobs) as pool, Client() as client, output.open("a") as output_file:
        futures = {pool.submit(run_check, client, check): check for check in pending}
        try:
            for count, future in enumerate(as_completed(futures), 1):
                record = records[futures[future].key] = future.result()
                print(json.dumps(record), file=output_file, flush=True)
                click.echo(f"[{count}/{len(pending)}] {record['kind']} {format_title(record)}", err=True)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
    click.echo("\n".join(format_report([records[check.key] for check in checks])).rstrip())


if __name__ == "__main__":
    main()
