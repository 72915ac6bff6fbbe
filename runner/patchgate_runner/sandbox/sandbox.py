"""Takes a container, loads the tree, runs the steps, and throws the container away."""

from __future__ import annotations

import contextlib
import threading
import time
import uuid
from functools import partial

from docker.errors import APIError

from patchgate.tree import Tree
from patchgate_images.guest import frames, paths
from patchgate_runner.blobs import Blobs
from patchgate_runner.engine import Engine
from patchgate_runner.environment import Image
from patchgate_runner.environment.root_imports import list_import_directories
from patchgate_runner.faults import EngineFault
from patchgate_runner.masking import Mask
from patchgate_runner.progress import Progress
from patchgate_runner.runs import Plan, Run, StallLimits, StepPlan, StepRun
from patchgate_runner.sandbox.capacity import Capacity
from patchgate_runner.sandbox.channel import Closed, marshalled
from patchgate_runner.sandbox.commands import is_only_pytest, step_environment, words_of
from patchgate_runner.sandbox.container import Container, Shape
from patchgate_runner.sandbox.loading import load_changes, load_generated, load_snapshot
from patchgate_runner.sandbox.oom import require_own_memory_limit
from patchgate_runner.sandbox.pool import Kind, Pool, Warm
from patchgate_runner.sandbox.steps import Budget, StepListener

RUNNER_LABEL = "patchgate.runner"
_LIFE_LABEL = "patchgate.life"


class Sandbox:
    def __init__(
        self,
        engine: Engine,
        name: str,
        *,
        slots: int,
        memory: int,
        pool_size: int,
        idle_seconds: float,
        runtime: str | None,
    ) -> None:
        """`name` marks this runner's containers. It stays the same when the runner restarts."""
        self.runtime = runtime
        self.slots = slots
        self._engine = engine
        self._labels = {RUNNER_LABEL: name, _LIFE_LABEL: uuid.uuid4().hex}
        self._capacity = Capacity(slots, memory)
        self.images_used: dict[str, float] = {}
        self.pool = Pool(self._start, pool_size, idle_seconds)
        threading.Thread(target=self._sweep, name="sweep", daemon=True).start()

    def close(self) -> None:
        self.pool.close()

    def run(self, plan: Plan, blobs: Blobs, progress: Progress, side: str, owner: str) -> Run:
        kind = Kind(
            Shape.of(plan.image, plan.limits),
            get_import_variables(plan.image) + plan.env,
            owner,
            preloaded_command=_select_preloaded_command(plan),
            golden=any(step.cases is not None for step in plan.steps),
        )
        self.images_used[plan.image.id] = time.time()
        with self._capacity.holding(plan.limits, progress):
            if warm := self.pool.take(kind, plan.snapshot, blobs):
                try:
                    return self._run_in(warm, plan, blobs, progress, side)
                except Closed:
                    self.pool.drop()
            return self._run_in(self._start(kind, Tree({}), blobs), plan, blobs, progress, side)

    def _start(self, kind: Kind, snapshot: Tree, blobs: Blobs) -> Warm:
        container = Container(self._engine, kind.shape, self._labels, self.runtime)
        setup = {"env": step_environment(kind.shape.cpus, kind.env), "preload": list(kind.preloaded_command)}
        try:
            container.channel.send(frames.SETUP, marshalled(setup))
            load_snapshot(container.channel, snapshot, blobs)
            container.channel.flush()
        except BaseException:
            self.pool.retire(container, force=True)
            raise
        return Warm(kind, container, snapshot)

    def _run_in(self, warm: Warm, plan: Plan, blobs: Blobs, progress: Progress, side: str) -> Run:
        container = warm.container
        budget = Budget(plan.limits.timeout, plan.limits.output, plan.limits.case_timeout)
        steps: list[StepRun] = []
        force = True
        try:
            try:
                container.wait_for_setup()
                if warm.snapshot.digest != plan.snapshot.digest:
                    load_snapshot(container.channel, plan.snapshot, blobs)
                load_changes(container.channel, plan.snapshot, plan.changes, blobs)
                load_generated(container.channel, plan.snapshot, plan.changes, plan.image.generated)
            except Closed:
                if not container.ran_out_of_memory():
                    raise
                require_own_memory_limit(container, plan)  # files count toward memory
                return Run((StepRun(plan.steps[0].name, -9, limit="memory"),))

            def run_step(step: StepPlan, stall_limits: StallLimits | None) -> StepRun:
                listener = StepListener(
                    step, partial(progress.log, side), lambda: progress.cancelled, Mask(plan.env)
                )
                step_run = listener.run(container, budget, stall_limits)
                if step_run.limit == "memory":
                    require_own_memory_limit(container, plan)
                return step_run

            if plan.image.build:  # it counts as the start of the first step
                built = run_step(StepPlan(plan.steps[0].name, plan.image.build), None)
                if built.limit or built.exit_code:
                    return Run((built,))
            for step in plan.steps:
                steps.append(ran := run_step(step, plan.stall_limits))
                if ran.limit or (ran.exit_code and ran.report is None and not step.for_effect):
                    break
            force = bool(steps[-1].limit)
            return Run(tuple(steps))
        finally:
            self.pool.retire(container, force=force)

    def _sweep(self) -> None:
        """A container that was made but never started has no supervisor to notice that its runner died."""
        with contextlib.suppress(EngineFault), self._engine.api() as api:
            mine = {"label": f"{RUNNER_LABEL}={self._labels[RUNNER_LABEL]}"}
            for container in api.containers(all=True, filters=mine):
                if container["Labels"].get(_LIFE_LABEL) != self._labels[_LIFE_LABEL]:
                    with contextlib.suppress(APIError):
                        api.remove_container(container["Id"], force=True, v=True)


def get_import_variables(image: Image) -> tuple[tuple[str, str], ...]:
    if not image.omits_repo_root:
        return ()
    directories = list_import_directories(filter(None, image.roots), is_built=bool(image.build))
    return ((paths.ROOTS, ":".join(directories)),)


def _select_preloaded_command(plan: Plan) -> tuple[str, ...]:
    """The words of the run's first command if it is pytest alone, and else nothing."""
    step = plan.steps[0]
    command = step.command.strip()
    is_preloadable = step.cases is None and not plan.image.build and is_only_pytest(command)
    return tuple(words_of(command)) if is_preloadable else ()
