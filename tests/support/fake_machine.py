"""Runs `evaluate` in the test's own process, with storage in memory and any sandbox."""

import tempfile
from concurrent.futures import ThreadPoolExecutor

from patchgate.checks import CheckRequest, Options
from patchgate.patch import Patch
from patchgate_runner.environment import Image
from patchgate_runner.evaluate import evaluate
from patchgate_runner.progress import Unwatched
from patchgate_runner.run_cache import RunCache, key_of
from support import repos
from support.trees import MemoryBlobs

_EXECUTOR = ThreadPoolExecutor(16)


class MemoryRunStore(dict):
    put = dict.__setitem__

    def delete(self, key):
        self.pop(key, None)


class MemoizingSandbox:
    """Runs each plan once. For tests whose trees are deterministic, where repeats would only take time."""

    runtime = None

    def __init__(self, sandbox):
        self._sandbox, self._runs = sandbox, {}

    def run(self, plan, *args):
        key = key_of(plan, None)
        if key not in self._runs:
            self._runs[key] = self._sandbox.run(plan, *args)
        return self._runs[key]


class FakeEnvironments:
    """Builds nothing. An image's identity follows the tree's requirements.txt."""

    def image_for(self, environment, tree, *_, **__):
        entry = tree.files.get("requirements.txt")
        key = entry.digest if entry else "base"
        return Image(key, key, "python", True, frozenset(), contents=key)


class FakeMachine:
    owner = ""
    threads = _EXECUTOR

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.environments = FakeEnvironments()
        self.runs = RunCache(MemoryRunStore())
        self._blobs = MemoryBlobs()

    def check_patch(self, files, changes=None, *, as_working_tree=False, **options):
        """Returns the Result for `files` with `changes`, in which None deletes a file."""
        patch = None
        if as_working_tree:
            new_files = {path: content for path, content in (files | changes).items() if content is not None}
            patch = Patch(tree=self._blobs.add_files(new_files).digest)
        elif changes is not None:
            with tempfile.TemporaryDirectory() as directory:
                repos.write_files(directory, files)
                patch = Patch(repos.diff(directory, changes))
        request = CheckRequest(self._blobs.add_files(files).digest, patch, options=Options(**options))
        return evaluate("check", request, self._blobs, self, Unwatched())
