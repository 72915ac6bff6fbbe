import pytest

from patchgate_runner.globs import matcher


@pytest.mark.parametrize(
    ("pattern", "matched", "unmatched"),
    [
        ("billing/**", "billing/a/b.py", "src/billing/b.py"),
        ("billing", "src/billing/a/b.py", "billing_old/b.py"),
        ("billing/", "billing/b.py", "billing.py"),
        ("/billing", "billing/b.py", "src/billing/b.py"),
        ("./scripts/check.sh", "scripts/check.sh", "x/scripts/check.sh"),
        ("scripts\\check.sh", "scripts/check.sh", "scripts/check.shx"),
        ("*.sql", "db/.1.sql", "db/sql"),
        ("db/*.sql", "db/1.sql", "db/old/1.sql"),
        ("db/**.sql", "db/old/1.sql", "1.sql"),
        ("a/**/z.py", "a/z.py", "a/b/y.py"),
        ("app/[id]/page.tsx", "app/[id]/page.tsx", "app/x/page.tsx"),
        ("**/a/" * 30 + "b", "a/" * 60 + "b", "a/" * 60 + "c"),
    ],
)
def test_patterns(pattern, matched, unmatched):
    assert matcher((pattern,))(matched)
    assert not matcher((pattern,))(unmatched)


def test_no_pattern_matches_nothing():
    assert not matcher(())("a")
    assert not matcher(("",))("a")
