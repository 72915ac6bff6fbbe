import pytest

from support.sandboxes import SandboxHarness


@pytest.fixture(scope="session")
def harness(tmp_path_factory):
    return SandboxHarness(tmp_path_factory.mktemp("environments"))
