"""The jobs file, and which files a job's prompt carries."""

import pytest

from patchgate import Client, InvalidRequest
from patchgate.loop.jobs import Job, read_jobs
from patchgate.loop.prompts import first_prompt
from support import repos


def read(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "jobs.json").write_text(text, encoding)
    return read_jobs(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_jobs_as_people_save_them(tmp_path, encoding):
    text = '[\r\n{"id": 7, "prompt": "Café", "files": ["./a.py"], "target": null, "risk": "High"}]'
    assert read(tmp_path, text, encoding) == [Job("7", "Café", ("a.py",), risk="high")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"id": "a", "prompt": "p"},\n]', "line [12].*trailing commas"),
        ('{"id": "a", "prompt": "p"}', "a list"),
        ('[{"id": "a"}]', 'job 1: "prompt" needs text'),
        ('[{"id": "a", "prompt": "p"}, {"id": "A", "prompt": "q"}]', "job 2: an earlier job"),
        ('[{"id": "a", "prompt": "p", "risk": "high", "risk": "low"}]', "twice"),
        ('[{"id": "a", "prompt": "p", "risk": "hihg"}]', "low, medium, high"),
        ('[{"id": "a", "prompt": "p", "expect-fix": true}]', 'nearest is "expect_fix"'),
        ('[{"id": "a", "prompt": "p", "expect_fix": "false"}]', "without quotes"),
        ('[{"id": "a", "prompt": "p", "accept": "fine"}]', "not a key"),
        ('[{"id": "a", "prompt": "p", "files": ["../a.py"]}]', "inside the repo"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(InvalidRequest, match=message):
        read(tmp_path, text)


@pytest.fixture(scope="module")
def snapshot(make_repo):
    names = ("calc.py", "calc.pyi", "src/deep.py", "a/same.py", "b/same.py", "my notes.md", "prod.env")
    repo = make_repo(
        {name: f"<{name}>" for name in names} | {".gitignore": "local.cfg", "logo.png": b"\x89PNG"}
    )
    repos.write_files(repo, {name: f"<{name}>" for name in (".env", "local.cfg", "new.py")})
    (repo / "link").symlink_to(".env")
    with Client() as client:
        return client.snapshot(repo)


@pytest.mark.parametrize(
    ("job", "sent"),
    [
        ({"prompt": "See `./calc.py`, my notes.md and new.py."}, ["calc.py", "my notes.md", "new.py"]),
        ({"prompt": "deep.py:3, same.py, calc.pyi"}, ["calc.pyi", "src/deep.py"]),
        ({"prompt": "Read .env, prod.env, local.cfg, link and logo.png"}, []),
        ({"prompt": "calc.py", "files": ("a/same.py",), "target": "new.py"}, ["a/same.py", "new.py"]),
        ({"prompt": "Write it", "target": ".env"}, []),
    ],
)
def test_the_files_that_are_sent(snapshot, job, sent):
    lines = first_prompt(Job("a", **job), snapshot).splitlines()
    assert [line[1:-1] for line in lines if line.startswith("<")] == sent


@pytest.mark.parametrize("path", [".env", "local.cfg", "link", "src", "logo.png"])
def test_a_named_file_that_cannot_be_sent_is_an_error(snapshot, path):
    with pytest.raises(InvalidRequest, match=path):
        first_prompt(Job("a", "p", (path,)), snapshot)
