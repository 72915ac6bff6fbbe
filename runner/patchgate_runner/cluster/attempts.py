"""The activity: one worker's attempt at one check."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from patchgate.checks import CheckRequest
from patchgate.results import Reason, Result, Verdict
from patchgate.v1 import result_pb2
from patchgate.v1 import workers_pb2 as pb
from patchgate.wire import from_message, to_message
from patchgate_runner import logs
from patchgate_runner.blobs import Blobs
from patchgate_runner.cluster.link import Link, pieces
from patchgate_runner.cluster.reporting import Outbox, Reporter
from patchgate_runner.cluster.workflow import ATTEMPT, MOST_ERRORS
from patchgate_runner.evaluate import evaluate, validate
from patchgate_runner.faults import Cancelled, Fault, Refused
from patchgate_runner.machine import Machine

logger = logging.getLogger(__name__)

_BEAT_SECONDS = 0.25


class Attempts:
    def __init__(
        self,
        link: Link,
        reporter: Reporter,
        blobs: Blobs,
        machine: Machine,
        machine_for: Callable[[str], Machine],
        on_result: Callable[[Result], None],
    ) -> None:
        self.abandoned = False
        """Set it to give all checks back."""
        self._link = link
        self._reporter = reporter
        self._blobs = blobs
        self._threads = machine.threads
        self._machine_for = machine_for
        self._on_result = on_result

    @activity.defn(name=ATTEMPT)
    async def attempt(self, check_id: str) -> bool:
        """False gives the check back. An exception has Temporal try again."""
        info = activity.info()
        number = int(info.current_attempt_scheduled_time.timestamp() * 1e6)
        outbox = Outbox(pb.Attempt(check_id=check_id, number=number))
        with logs.about(check_id):
            work = asyncio.wrap_future(self._threads.submit(partial(self._work, outbox, info)))
        try:
            while not (await asyncio.wait([work], timeout=_BEAT_SECONDS))[0]:
                if self.abandoned:
                    return False
                activity.heartbeat()
        finally:
            outbox.close(None)
        if failure := work.result():
            raise ApplicationError(failure, category=ApplicationErrorCategory.BENIGN)  # logged already
        return not (self.abandoned or self._link.dismissal)

    def _work(self, outbox: Outbox, info: activity.Info) -> str | None:
        """Returns why the check needs another attempt. Temporal stores that, so it may quote nothing."""
        try:
            started = self._link.call(
                self._link.stub.StartAttempt, pb.StartAttemptRequest(attempt=outbox.attempt)
            )
            self._link.require_version(started.version)
            if not started.HasField("request"):
                return None
            with self._reporter.covering(outbox):
                logger.info("began attempt %d", info.attempt, extra={"owner": started.owner})
                result = self._judge(from_message(started.request, CheckRequest), started.owner, outbox)
                if result.verdict is Verdict.ERROR and info.attempt < MOST_ERRORS:
                    logger.warning("it will be tried again: %s", result.reasons[0].message)
                    return f"error: {result.reasons[0].code}"
                self._finish(outbox, result)
        except Cancelled:
            logger.info("stopped its attempt")
        except Exception as error:
            logger.exception("the attempt failed")
            return type(error).__name__
        return None

    def _judge(self, request: CheckRequest, owner: str, outbox: Outbox) -> Result:
        result = evaluate(outbox.attempt.check_id, request, self._blobs, self._machine_for(owner), outbox)
        if result.verdict is Verdict.ERROR:
            try:  # the server has accepted the request, but it may have a larger host than this
                validate(request, self._blobs)
            except Refused as refusal:
                return replace(
                    result, reasons=(Reason("environment", f"a worker can't run this check: {refusal}"),)
                )
            except Fault:
                pass
        return result

    def _finish(self, outbox: Outbox, result: Result) -> None:
        encoded = to_message(result, result_pb2.Result).SerializeToString()
        messages = [pb.FinishAttemptRequest(piece=piece, last=last) for piece, last in pieces(encoded)]
        messages[0].report.CopyFrom(outbox.report())
        self._link.persist(
            lambda: self._link.stub.FinishAttempt(iter(messages), metadata=self._link.metadata)
        )
        self._on_result(result)
        logger.info("ended its attempt", extra={"verdict": result.verdict})
