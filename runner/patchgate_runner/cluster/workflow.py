"""A check as Temporal sees it: an id. The server runs this workflow, and workers run its activity."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

ATTEMPT = "attempt"
GIVE_UP = "give_up"
MOST_ATTEMPTS = 5
MOST_ERRORS = 3
"""From this attempt on, the verdict `error` stands."""


@workflow.defn(name="check")
class CheckWorkflow:
    @workflow.run
    async def run(self, check_id: str, heartbeat_seconds: float) -> None:
        try:
            # False comes from a worker that is shutting down, which isn't held against the check.
            while not await workflow.execute_activity(
                ATTEMPT,
                check_id,
                result_type=bool,
                heartbeat_timeout=timedelta(seconds=heartbeat_seconds),
                start_to_close_timeout=timedelta(days=30),  # Temporal wants one; the gate has the real limit
                retry_policy=RetryPolicy(
                    maximum_attempts=MOST_ATTEMPTS, maximum_interval=timedelta(seconds=2)
                ),
            ):
                pass
        except ActivityError:
            await workflow.execute_local_activity(
                GIVE_UP, check_id, start_to_close_timeout=timedelta(minutes=1)
            )
            raise
