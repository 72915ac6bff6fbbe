import pytest

from patchgate_runner.environment import declarations, pyproject
from patchgate_runner.environment.allowed import URLS_VARIABLE
from patchgate_runner.environment.requirements import render
from patchgate_runner.environment.sources import Sources
from patchgate_runner.environment.target import Target
from patchgate_runner.faults import BadDependencies

A, B = (f"--hash=sha256:{digit * 64}" for digit in "ab")
CLEAN = f"six==1.17.0 {A} {B}\n"
MARKERS = Target("python", "3.11.2", "2.36", "aarch64", "/site").markers


@pytest.fixture
def read(repo_of):
    def call(files, lock=None):
        repo = repo_of(files if isinstance(files, dict) else {"requirements.txt": files})
        sources = Sources(repo.tree, repo)
        return declarations.read(lock, sources, pyproject.read(sources), None, MARKERS)

    return call


@pytest.mark.parametrize(
    "files",
    [
        f"six==1.17.0 \\\n    {A} \\\n    {B}\n    # via app\n",
        f"\ufeff# café\r\n\r\nsix==1.17.0 \\\r\n\t{B} \\ \r\n\t{A}",
        f"# café\n{CLEAN}".encode("cp1252"),
        f"Six[extra] == 1.17.0 {A.replace('=', ' ')} {B.replace('b', 'B')}  # why\n",
        f"six==1.17.0 ; platform_machine == 'aarch64' {A} {B}\nsix==1.0 ; python_version < '3.11' {A}\n",
        f"{CLEAN}colorama==0.4.6 ; sys_platform == 'win32' {A}\n",
        f"-e .\n.[test]\n--require-hashes\n-i https://pypi.org/simple\n{CLEAN}",
        f"six==1.17.0 {A}\nsix==1.17.0 {B}\n",
        {"requirements.txt": "-r a/b.txt", "a/b.txt": "-r ../requirements.txt\n-r c.txt", "a/c.txt": CLEAN},
        {"requirements.txt": ["locks/dev.txt"], "locks/dev.txt": CLEAN},
    ],
    ids=lambda _: "",
)
def test_a_lock_as_people_save_it_gives_the_same_pins(read, files):
    assert render(read(files).pins.values()) == CLEAN


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--no-binary :all:", "'--no-binary' isn't allowed"),
        ("-e ./vendor/thing", "'-e' isn't allowed"),
        ("--extra-index-url=https://index.invalid/simple", "'--extra-index-url' isn't allowed"),
        (f"idna @ https://files.invalid/idna.whl {A}", "idna names a URL"),
        (f"./idna.whl {A}", "names a URL or a path"),
        ("git+https://git.invalid/idna", "names a URL or a path"),
        (f"idna==3.0 --no-binary=idna {A}", "isn't of the form"),
        ("idna===/srv/idna.whl", "Invalid version"),
        (f"idna>=3 {A}", "idna isn't pinned"),
        (f"idna==3.* {A}", "idna isn't pinned"),
        (f"idna==3.0 {A[:-1]}", "a hash of idna"),
        (A, "belongs to no requirement"),
        (f"six==1.16.0 {A}", "contradicts six==1.17.0"),
    ],
)
def test_a_wrong_line_is_named(read, line, message):
    with pytest.raises(BadDependencies, match=f"requirements.txt, line 3: .*{message}"):
        read(f"six==1.17.0 \\\n  {A}\n{line}\n")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "'dev.txt' isn't in the repo"),
        ({"dev.txt": "-r ../other.txt"}, "'../other.txt' isn't in the repo"),
        ({"dev.txt": ["dev.txt"]}, "circle"),
        ({"dev.txt": CLEAN.encode("utf-16")}, "Save it as UTF-8"),
        ({"dev.txt": "#" * (33 << 20)}, "32 MiB at most"),
    ],
)
def test_a_named_lock_must_be_usable(read, files, message):
    with pytest.raises(BadDependencies, match=message):
        read(files, lock="./dev.txt")


APP = '[project]\nname = "App"\ndependencies = ["six>=1", "colorama; os_name == \'nt\'"]\n'
EXTRAS = APP + "[project.optional-dependencies]\n"
POETRY = """
[tool.poetry.dependencies]
python = "^3.9"
six = "^1.16"
zero = { version = "^0.2.3", extras = ["x"] }
tilde = "~1.2.3"
old = { version = "*", python = "<3.9" }
maybe = { version = "*", optional = true }
[tool.poetry.group.test.dependencies]
mock = "5.1.0"
"""


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        ({"requirements.txt": "Six.Extra [a] >= 1\n"}, "six-extra[a]>=1"),
        (
            {"requirements.txt": "six", "requirements-test.txt": "mock", "requirements-dev.txt": "no"},
            "mock six",
        ),
        ({"requirements/dev.txt": "mock\nSphinx\nblack==20.8b1\ntypes-six"}, "mock"),
        ({"pyproject.toml": APP}, "six>=1"),
        ({"pyproject.toml": '[tool.pytest.ini_options]\naddopts = ["-n", "auto"]'}, "pytest-xdist"),
        (
            {"tox.ini": "[pytest]\r\naddopts = -q\r\n  # --timeout 3\r\n  --cov=app\r\n[x]\r\ny = -n 2"},
            "pytest-cov",
        ),
        (
            {"pyproject.toml": EXTRAS + 'tests = ["mock", "app[a]"]\na = ["b", "app[tests]"]\ndocs = ["no"]'},
            "b mock six>=1",
        ),
        ({"pyproject.toml": EXTRAS + 'a = ["b"]', "requirements.txt": "-e .[a]"}, "b six>=1"),
        (
            {
                "pyproject.toml": '[dependency-groups]\nA = ["b"]\ntest = [{include-group = "a"}, "c"]\ndev = ["no"]'
            },
            "b c",
        ),
        ({"pyproject.toml": POETRY}, "mock==5.1.0 six<2,>=1.16 tilde<1.3,>=1.2.3 zero[x]<0.3,>=0.2.3"),
        ({"pyproject.toml": APP, "requirements.txt": CLEAN}, ""),
        ({"pyproject.toml": "[tool.ruff]\nline-length = 99"}, ""),
    ],
    ids=lambda _: "",
)
def test_what_the_tests_need_is_found(read, files, wanted):
    assert sorted(read(files).wanted) == wanted.split()


def test_constraints_install_nothing(read):
    needs = read({"requirements.txt": "-c c.txt\nsix", "c.txt": "six<2\nidna==3.0"})
    assert (needs.wanted, needs.constraints) == ({"six"}, {"six<2", "idna==3.0"})


HASH_A, HASH_B = "a" * 64, "b" * 64
TOML_LOCKS = {
    "uv.lock": f"""# café
[[package]]
name = "six"
version = "1.17.0"
source = {{ registry = "https://index.invalid/simple" }}
resolution-markers = ["python_full_version >= '3.11'"]
sdist = {{ url = "https://index.invalid/a", hash = "sha256:{HASH_A}" }}
wheels = [{{ url = "https://index.invalid/b", hash = "sha256:{HASH_B}" }}]

[[package]]
name = "six"
version = "1.0"
source = {{ registry = "https://index.invalid/simple" }}
resolution-markers = ["python_full_version < '3.11'"]
sdist = {{ url = "https://index.invalid/a", hash = "sha256:{HASH_A}" }}
""",
    "poetry.lock": f"""# café
[[package]]
name = "six"
version = "1.17.0"
files = [{{ file = "a", hash = "sha256:{HASH_A}" }}, {{ file = "b", hash = "sha256:{HASH_B}" }}]

[[package]]
name = "six"
version = "1.0"
markers = "python_version < '3.11'"
files = [{{ file = "a", hash = "sha256:{HASH_A}" }}]
""",
    "pylock.toml": f"""# café
[[packages]]
name = "six"
version = "1.17.0"
sdist = {{ url = "https://index.invalid/a", hashes = {{ sha256 = "{HASH_A}" }} }}
wheels = [{{ url = "https://index.invalid/b", hashes = {{ sha256 = "{HASH_B}" }} }}]

[[packages]]
name = "app"
directory = {{ path = ".", editable = true }}

[[packages]]
name = "sphinx"
marker = "'docs' in dependency_groups"
""",
}
AS_SAVED = [
    lambda text: text,
    lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    lambda text: text.replace("\n", " \n\n").strip().encode("cp1252"),
]


@pytest.mark.parametrize("saved", AS_SAVED, ids=["clean", "windows", "legacy"])
@pytest.mark.parametrize("path", TOML_LOCKS)
def test_another_tools_lock_gives_pins_and_no_address(read, path, saved):
    needs = read({path: saved(TOML_LOCKS[path]), "pyproject.toml": saved(APP)})
    assert render((needs.pins | needs.catalog).values()) == CLEAN


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"uv.lock": "<<<<<<< HEAD\n"}, r"uv.lock isn't valid TOML.*line 1"),
        ({"uv.lock": "version = 1"}, "uv.lock lacks a field"),
        ({"poetry.lock": TOML_LOCKS["poetry.lock"].encode("utf-16")}, "Save it as UTF-8"),
        ({"poetry.lock": TOML_LOCKS["poetry.lock"].replace('"six"', '"-e x"')}, "poetry.lock: .*-e x"),
        ({"pylock.toml": '[[packages]]\nname = "x"\nvcs = { url = "https://git.invalid" }'}, "x names a URL"),
        (
            {"pyproject.toml": '[project]\ndependencies = "six"'},
            r"pyproject.toml has a wrong .*project.dependencies",
        ),
        ({"pyproject.toml": '[tool.poetry.dependencies]\nx = { path = "../x" }'}, "x names a URL or a path"),
    ],
)
def test_a_damaged_or_forbidden_declaration_is_named(read, files, message):
    with pytest.raises(BadDependencies, match=message):
        read(files)


def test_the_operator_can_allow_addresses(read, monkeypatch):
    monkeypatch.setenv(URLS_VARIABLE, "https://ours.invalid/team")
    wheel = "https://ours.invalid/team/idna-3.0-py3-none-any.whl"
    needs = read(f"--extra-index-url https://ours.invalid/team/simple\nidna @ {wheel} {A}")
    assert needs.indexes == {"https://ours.invalid/team/simple"}
    assert render(needs.pins.values()) == f"idna @ {wheel} {A}\n"
    for other in ("team-b/simple", "team/../b", "team/%2e%2e/b", "team/${SECRET}"):
        with pytest.raises(BadDependencies, match=URLS_VARIABLE):
            read(f"-i https://ours.invalid/{other}")


@pytest.mark.parametrize(
    ("text", "others", "backend"),
    [
        ('[project]\nname = "a"', {}, "setuptools"),
        ('[project]\nname = "a"', {"uv.lock": ""}, None),
        ('[project]\nname = "a"\n[tool.uv]\npackage = true', {"uv.lock": ""}, "setuptools"),
        ('[project]\nname = "a"\n[build-system]\nrequires = ["uv_build"]', {"uv.lock": ""}, "uv_build"),
        ('[tool.poetry]\nname = "a"', {}, "poetry-core"),
        ('[tool.poetry]\nname = "a"\npackage-mode = false', {}, None),
    ],
)
def test_a_project_is_built_as_its_own_tool_would_build_it(repo_of, text, others, backend):
    repo = repo_of({"pyproject.toml": text} | others)
    static = pyproject.read(Sources(repo.tree, repo))
    assert (static.build.requires[0] if static.packaged else None) == backend


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_features_that_tox_tests_with_are_installed(read, newline):
    extras = 'fast_io = ["uvloop"]\nplots = ["pillow"]\ndocs = ["furo"]\ngpu = ["torch"]\n'
    tox = "[testenv]\ndeps = x\nextras =\n  unit: fast_io, plots  # not gpu\n  docs\n\n[testenv:big]\nextras = gpu\n"
    files = {"pyproject.toml": f'[project]\nname = "app"\n[project.optional-dependencies]\n{extras}'}
    assert read(files | {"tox.ini": tox.replace("\n", newline)}).wanted == {"uvloop", "pillow"}
