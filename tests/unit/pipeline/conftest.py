import pytest

from support.fake_machine import FakeMachine, MemoizingSandbox
from support.fake_sandbox import FakeSandbox


@pytest.fixture(scope="session")
def _memoizing_sandbox():
    return MemoizingSandbox(FakeSandbox())


@pytest.fixture
def check_patch(_memoizing_sandbox):
    """check_patch(files, changes, **options) returns the Result, for trees whose tests are deterministic."""
    return FakeMachine(_memoizing_sandbox).check_patch
