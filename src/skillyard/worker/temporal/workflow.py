"""All that Temporal knows of a run: its id, and whether it has ended.

Workflows under way replay this code, so a change to its steps needs `workflow.patched`.
"""

import asyncio
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

NAME, WAKE, ADVANCE, CANCEL = "skillyard.run", "wake", "advance", "cancel"

_UNTIL_DONE = RetryPolicy(backoff_coefficient=1.5, maximum_interval=timedelta(seconds=15))


@workflow.defn(name=NAME)
class RunWorkflow:
    """Its id is the run's."""

    def __init__(self) -> None:
        self._is_woken = False

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        self._is_woken = True

    @workflow.run
    async def run(self, lease_seconds: float) -> None:
        try:
            while not await self._has_ended_after(ADVANCE, lease_seconds):
                await workflow.wait_condition(lambda: self._is_woken)
                if workflow.info().is_continue_as_new_suggested():
                    workflow.continue_as_new(lease_seconds)
        except (asyncio.CancelledError, ActivityError):  # by Temporal's own command or page
            await self._has_ended_after(CANCEL, lease_seconds)
            raise

    async def _has_ended_after(self, activity: str, lease_seconds: float) -> bool:
        self._is_woken = False
        has_ended: bool = await workflow.execute_activity(
            activity,
            workflow.info().workflow_id,
            start_to_close_timeout=timedelta(days=365),  # a run has its own limit
            heartbeat_timeout=timedelta(seconds=lease_seconds),
            retry_policy=_UNTIL_DONE,
        )
        return has_ended
