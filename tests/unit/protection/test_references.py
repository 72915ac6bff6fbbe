import pytest

from patchgate_runner.guarding import ReferenceIndex, find_removed_names
from support.static_analysis import create_files, create_patch

PATH = "tests/test_shop.py"
FILES = {
    "shop/prices.py": "def total():\n    return internal()\n",
    "tests/conftest.py": "import pytest, shop\n@pytest.fixture\ndef cart():\n    return shop.Cart()\n",
    "tests/base.py": "class Base:\n    def test_shared(self):\n        self.create().shared()\n",
    PATH: """from unittest import mock
from shop.prices import total as add_up
from base import Base
import shop
RATE = shop.rate()

@mock.patch("shop.tax.lookup")
def test_total(cart):
    assert add_up(rounded=RATE)

class TestShop(Base):
    def setup_method(self):
        shop.connect()
    def create(self):
        return shop.Store()
""",
}


def get_names(test_name, *, transitive):
    return ReferenceIndex(create_files(FILES)).get_referenced_names(PATH, test_name, transitive=transitive)


def test_direct_names_resolve_aliases_keywords_and_dotted_strings():
    names = get_names("test_total", transitive=False)
    assert names >= {"shop", "prices", "total", "rounded=", "tax", "lookup", "patch", "RATE"}
    assert names.isdisjoint({"test_total", "add_up", "rate", "Cart"})


def test_transitive_names_include_test_code_but_not_source():
    names = get_names("test_total", transitive=True)
    assert names >= {"rate", "Cart"}
    assert names.isdisjoint({"internal", "connect"})


def test_inherited_test_resolves_to_its_definition_and_the_subclass_members():
    assert "shared" in get_names("TestShop::test_shared", transitive=False)
    assert get_names("TestShop::test_shared", transitive=True) >= {"Store", "connect"}


def test_unknown_test_has_no_names():
    assert get_names("TestShop::test_absent", transitive=True) == frozenset()


CORE = "import os\nLIMIT = 1\nclass A:\n    def run(self, fast): os.x\nclass B:\n    def run(self): pass\n"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"pkg/core.py": CORE.replace(", fast", "")}, {"fast="}),
        ({"pkg/core.py": CORE.replace("def run(self): ", "")}, {"run"}),
        ({"pkg/core.py": CORE.replace("import os\nLIMIT = 1\n", "")}, {"LIMIT"}),
        ({"pkg/core.py": CORE.replace("LIMIT = 1\n", ""), "pkg/limits.py": "LIMIT = 1\n"}, set()),
        ({"pkg/core.py": None, "pkg/engine.py": CORE}, {"core"}),
        ({"pkg/core.py": None, "pkg/core/__init__.py": CORE}, set()),
        ({"pkg/__init__.py": ""}, {"A"}),
        ({"pkg/core.py": "def ("}, set()),
    ],
)
def test_removed_names_exclude_those_that_moved(changes, expected):
    files = {"pkg/__init__.py": "from .core import A\n", "pkg/core.py": CORE}
    assert find_removed_names(*create_patch(files, changes)) == expected
