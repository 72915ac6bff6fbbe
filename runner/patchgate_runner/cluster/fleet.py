"""Executes checks on workers: what the server has in place of `jobs.workers`."""

import asyncio
import logging
import secrets
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from temporalio import activity
from temporalio.client import Client
from temporalio.common import Priority
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from patchgate.fingerprint import get_build_version
from patchgate.results import Reason, Result, Verdict
from patchgate.tree import digest_of
from patchgate.v1.workers_pb2 import JoinResponse
from patchgate_runner.cluster.roster import Roster
from patchgate_runner.cluster.service import WorkerService
from patchgate_runner.cluster.temporal import PATIENCE, Temporal
from patchgate_runner.cluster.workflow import GIVE_UP, MOST_ATTEMPTS, CheckWorkflow
from patchgate_runner.jobs.record import Record
from patchgate_runner.storage.folder import Stores, publish
from patchgate_runner.storage.runs import RunTable

logger = logging.getLogger(__name__)

_STARTERS = 8
_PING_SECONDS = 2
_AUDIT_SECONDS = 5
_AUDIT_SAMPLE = 10
_STOP_WAIT_SECONDS = 3


class Fleet:
    def __init__(
        self, home: Path, stores: Stores, temporal: str, heartbeat_seconds: float, runtime: str | None
    ) -> None:
        self._home = home
        self._stores = stores
        self._temporal = Temporal(temporal)
        self._terms = JoinResponse(
            version=get_build_version(),
            task_queue=_task_queue(home),
            heartbeat_seconds=heartbeat_seconds,
            runtime=runtime or "",
        )
        self._loop = asyncio.new_event_loop()
        self._waiting: asyncio.Queue[tuple[str, str]] = asyncio.Queue()
        self._owners: dict[str, str] = {}
        self._answers = False

    def dispatch(self, check_id: str, owner: str) -> None:
        self._owners[check_id] = owner
        self._loop.call_soon_threadsafe(self._waiting.put_nowait, (check_id, owner))

    def answers(self) -> bool:
        """Whether Temporal did, when last asked."""
        return self._answers

    @contextmanager
    def service(self, record: Record) -> Iterator[WorkerService]:
        self._roster = Roster(record, self._owners)
        with closing(RunTable(self._home / "data" / "agreed.sqlite")) as agreed:
            yield WorkerService(self._terms, self._roster, self._stores.blobs, self._stores.runs, agreed)

    @contextmanager
    def running(self, record: Record) -> Iterator[None]:
        """Workers go on when it ends, and report to the next server."""
        self._record = record
        work = self._loop.create_task(self._temporal.keep(self._session))
        thread = threading.Thread(
            target=self._loop.run_until_complete, args=(asyncio.wait([work]),), name="temporal", daemon=True
        )
        thread.start()
        try:
            yield
        finally:
            self._roster.close()
            record.interrupt()
            self._loop.call_soon_threadsafe(work.cancel)
            thread.join(_STOP_WAIT_SECONDS)

    async def _session(self, client: Client) -> None:
        # Workflows run here, so that a frozen worker holds up nothing but its own attempts.
        worker = Worker(
            client,
            task_queue=self._terms.task_queue,
            workflows=[CheckWorkflow],
            activities=[self._give_up],
            no_remote_activities=True,
            workflow_runner=UnsandboxedWorkflowRunner(),
        )
        try:
            async with asyncio.TaskGroup() as tasks:
                for job in (self._ping, self._audit, *[self._start_waiting] * _STARTERS):
                    tasks.create_task(job(client))
                await worker.run()
        finally:
            self._answers = False

    async def _start_waiting(self, client: Client) -> None:
        while True:
            await self._start(client, *await self._waiting.get())

    async def _start(self, client: Client, check_id: str, owner: str) -> bool:
        """False if Temporal has the check already."""
        while True:
            try:
                await client.start_workflow(
                    CheckWorkflow.run,
                    args=[check_id, self._terms.heartbeat_seconds],
                    id=f"check-{check_id}",
                    task_queue=self._terms.task_queue,
                    priority=Priority(fairness_key=digest_of(owner.encode())[:16]),
                    request_eager_start=True,
                    rpc_timeout=PATIENCE,
                )
                return True
            except WorkflowAlreadyStartedError:
                return False
            except RPCError as error:
                logger.warning("Temporal hasn't taken check %s yet: %s", check_id, error)
                await asyncio.sleep(1)

    async def _audit(self, client: Client) -> None:
        """Starts again what Temporal has lost, with its database or to an operator's `terminate`.

        A lost check is sooner or later among the oldest, so only those are looked at.
        """
        while True:
            await asyncio.sleep(_AUDIT_SECONDS)
            known = 0
            for check_id, owner in self._roster.unattended():
                known += not await self._start(client, check_id, owner)
                if known == _AUDIT_SAMPLE:
                    break

    async def _ping(self, client: Client) -> None:
        while True:
            answers = False
            with suppress(RPCError):
                await Temporal.ping(client)
                answers = True
            self._answers = answers
            await asyncio.sleep(_PING_SECONDS)

    @activity.defn(name=GIVE_UP)
    async def _give_up(self, check_id: str) -> None:
        message = (
            f"workers failed or fell silent in {MOST_ATTEMPTS} attempts at this check, so it isn't tried again. "
            "See their logs, and whether their hosts ran out of memory"
        )
        result = Result(check_id, Verdict.ERROR, (Reason("internal", message),))
        await asyncio.to_thread(self._record.finish, check_id, result)


def _task_queue(home: Path) -> str:
    """Kept beside the tokens: workers whose tokens still hold must find the same queue."""
    if not (path := home / "task-queue").exists():
        publish(path, f"patchgate-{secrets.token_hex(4)}\n")
    return path.read_text().strip()
