import hashlib

import pytest

from patchgate.tree import Entry, Tree
from patchgate_runner.diff_lines import Lines, changed_lines
from patchgate_runner.gate import Gate, Policy
from patchgate_runner.guarding import get_path_classifier
from patchgate_runner.patching import effective_diff
from patchgate_runner.risk import assess_risk
from support.gates import ruling, spec
from support.static_analysis import create_files


def level(sizes, **policy):
    gate = Gate(policy=Policy(**policy))
    classifier = get_path_classifier(gate, create_files({}))
    return assess_risk(
        {path: Lines(removed=size) for path, size in sizes.items()}, gate.policy, classifier
    ).level


@pytest.mark.parametrize(
    "path",
    [
        "app/auth/views.py",
        "user_auth.py",
        "src/OAuth2Client.java",
        "PaymentForm.tsx",
        ".github/workflows/ci.yml",
    ],
)
def test_sensitive_paths_are_high_unless_switched_off(path):
    assert level({path: 1}) == "high"
    assert level({path: 1}, default_high_risk=False) == "low"


@pytest.mark.parametrize(
    "path",
    [
        "author.py",
        "tokenizer.py",
        "token.py",
        "git/checkout.py",
        "SECURITY.md",
        "tests/test_auth.py",
        "auth_test.go",
    ],
)
def test_lookalikes_tests_and_documents_are_not(path):
    assert level({path: 20}) == "low"


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ({"a.py": 150, "tests/test_a.py": 600}, "low"),
        ({"a.py": 1500, "uv.lock": 5000}, "medium"),
        ({f"{n}/a.py": 1 for n in range(5)}, "medium"),
        ({f"{n}.py": 0 for n in range(300)}, "medium"),
        ({"docs/a.md": 90_000}, "low"),
        ({"a.py": 2000}, "high"),
        ({f"{n}.py": 1 for n in range(100)}, "high"),
    ],
)
def test_size_and_spread(sizes, expected):
    assert level(sizes) == expected


def test_changed_lines_of_awkward_files():
    blobs = {}

    def entry(content):
        blobs[digest := hashlib.sha256(content).hexdigest()] = content
        return Entry("100644", digest, len(content))

    names = ["a b.py", 'é"\\.py', "é.py"]
    old = b"-- a/x\n" + b"".join(b"%d\n" % n for n in range(20))
    new = old.replace(b"-- a/x", b"++ b/y\n@@ -1 +9 @@").replace(b"19\n", b"end")
    tree = Tree(dict.fromkeys(names, entry(old)) | {"from.py": entry(b"1\n"), "gone.py": entry(b"1\n2\n")})
    changes = dict.fromkeys(names, entry(new)) | {"from.py": None, "to.py": entry(b"1\n"), "gone.py": None}
    assert changed_lines(tree, changes, effective_diff(tree, changes, blobs.get)) == {
        **dict.fromkeys(names, Lines([1, 2, 22], 2)),
        "from.py": Lines(),
        "to.py": Lines(),
        "gone.py": Lines([], 2),
    }


def test_high_risk_is_review_at_best(judge):
    files = spec("true", policy={"high_risk": ["ledger/**"], "default_high_risk": False})
    result = judge(files, {"ledger/README.md": "x\n"})
    assert (ruling(result), result.risk.level) == (("review", "high_risk"), "high")
    assert "ledger/README.md" in result.risk.reason
    assert ruling(judge(files, {"ledger/README.md": "x\n"}, accept="Read it")) == ("pass",)
    result = judge(files, {"auth.py": "x = 1\n"})
    assert (ruling(result), result.risk.reason) == (("pass",), "1 line changed in 1 file")
