"""The real sandbox in the test's own process, for tests that control its pool or its containers."""

import uuid
from contextlib import closing

from patchgate_runner.engine import Engine
from patchgate_runner.environment import Environments
from patchgate_runner.gate import Environment, Limits
from patchgate_runner.runs import Plan, StepPlan
from patchgate_runner.sandbox import Sandbox
from support.trees import MemoryBlobs


class LogRecorder:
    """Implements `Progress`."""

    cancelled = False

    def __init__(self):
        self.output = b""

    def phase(self, name, detail=""):
        pass

    def log(self, side, step, data):
        self.output += data


class SandboxHarness:
    def __init__(self, directory):
        self.engine = Engine()
        self._environments = Environments(self.engine, directory)
        self._blobs = MemoryBlobs()

    def create_plan(self, files, changes, command, env=None, **limits):
        snapshot = self._blobs.add_files(files)
        image = self._environments.image_for(Environment(), snapshot, self._blobs, LogRecorder())
        changed = dict(self._blobs.add_files(changes).files)
        steps = (StepPlan("tests", command),)
        return Plan(image, Limits(**limits), tuple((env or {}).items()), snapshot, changed, steps)

    def open_sandbox(self, pool_size):
        options = {"slots": 1, "memory": 1 << 30, "idle_seconds": 600, "runtime": None}
        return closing(Sandbox(self.engine, uuid.uuid4().hex, pool_size=pool_size, **options))

    def run_plan(self, sandbox, plan):
        """Return the only step's StepRun and its whole output."""
        recorder = LogRecorder()
        [step_run] = sandbox.run(plan, self._blobs, recorder, "candidate", "").steps
        return step_run, recorder.output.decode(errors="replace")
