"""Hands out a cluster's runs through Temporal, which knows only their ids and whether they ended.

The lease in the database decides who advances a run. So a run goes on when Temporal is down, or has
given up on its activity, and the next attempt finds it held, or over.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cache, partial
from typing import Any

from temporalio import activity, workflow
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import ActivityError, ApplicationError, ApplicationErrorCategory
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from skillyard.core.clock import now_ms
from skillyard.core.errors import SkillyardError
from skillyard.core.scope import Scope
from skillyard.runtime.cancel import cancel
from skillyard.runtime.resume import is_next
from skillyard.runtime.services import Services
from skillyard.storage import queue
from skillyard.storage.database import select
from skillyard.worker.slots import Slots

log = logging.getLogger("skillyard.worker")
NAME, WAKE, ADVANCE, CANCEL = "skillyard.run", "wake", "advance", "cancel"
_UNTIL_DONE = RetryPolicy(backoff_coefficient=1.5, maximum_interval=timedelta(seconds=15))
_CANCEL_SLOTS = 32
_ARRIVES_S = 3
_CALL = timedelta(seconds=5)
_PROBE_S = 2
_CLAIM_MS = 10_000
_REMIND_MS = 600_000  # in case Temporal has lost a workflow, or somebody has ended one
Work = Callable[[Services, queue.QueuedRun], Awaitable[str]]
"""Returns "over", or one word that says why it must be tried again."""


@workflow.defn(name=NAME)
class RunWorkflow:
    """The Temporal workflow for one run, which has the run's id.

    Temporal replays it, so any change to it needs `workflow.patched`.
    """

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
        except (asyncio.CancelledError, ActivityError):  # cancelled from Temporal's CLI or UI
            await self._has_ended_after(CANCEL, lease_seconds)
            raise

    async def _has_ended_after(self, activity: str, lease_seconds: float) -> bool:
        self._is_woken = False
        has_ended: bool = await workflow.execute_activity(
            activity,
            workflow.info().workflow_id,
            task_queue=_queue_for(activity, workflow.info().task_queue),
            start_to_close_timeout=timedelta(days=365),  # a run has its own limit
            heartbeat_timeout=timedelta(seconds=lease_seconds),
            retry_policy=_UNTIL_DONE,
        )
        return has_ended


def _queue_for(activity: str, task_queue: str) -> str:
    """Cancels have a queue and slots of their own, so that they never wait for a run to end."""
    return f"{task_queue}-cancel" if activity == CANCEL else task_queue


class Dispatcher:
    """Sends the runs in the outbox to Temporal, and advances those that Temporal hands back.

    Temporal's queue is first come, first served. So the backlog stays in the ledger, where scopes
    can take turns, and a run is sent to Temporal only when it is next.
    """

    def __init__(self, services: Services, slots: Slots) -> None:
        self._services, self._slots, self._woken = services, slots, asyncio.Event()
        self._client: Client | None = None
        self._lease_s = services.settings.limits.lease_seconds
        self._coming: dict[str, float] = {}
        """The runs that Temporal has yet to deliver, and since when a slot is free for each."""

    def wake(self) -> None:
        self._woken.set()

    async def run(self) -> None:
        """Run until cancelled, through any outage. With no slots it takes no runs."""
        async with asyncio.TaskGroup() as group:
            group.create_task(_retrying(self._send_outbox))
            if self._slots.size:
                group.create_task(_retrying(partial(self._take, ADVANCE, self._slots.size)))
                group.create_task(_retrying(partial(self._take, CANCEL, _CANCEL_SLOTS)))

    async def is_answered(self) -> bool:
        """Whether Temporal is up and has our namespace."""
        with suppress(SkillyardError, RPCError, TimeoutError):
            async with asyncio.timeout(_PROBE_S):
                client, _ = await self._connected()
                request = DescribeNamespaceRequest(namespace=client.namespace)
                await client.workflow_service.describe_namespace(request)
                return True
        return False

    async def _send_outbox(self) -> None:
        """Send the outbox. Any number of processes do this: at worst a workflow is woken twice."""
        client, task_queue = await self._connected()
        database = self._services.ledger.database

        async def tell(entry: queue.OutboxEntry) -> None:
            if entry.has_ended:
                await _wake_if_open(client, entry.run_id)
            else:
                await client.start_workflow(
                    NAME,
                    self._lease_s,
                    id=entry.run_id,
                    task_queue=task_queue,
                    start_signal=WAKE,
                    rpc_timeout=_CALL,
                )
            await queue.report_sent(database, entry, now_ms() + _REMIND_MS)

        while await self._woken.wait():
            self._woken.clear()
            run_ids = await self._next_runs()
            entries = await queue.claim_outbox(database, run_ids, now_ms(), now_ms() + _CLAIM_MS)
            for failure in await asyncio.gather(*map(tell, entries), return_exceptions=True):
                if failure:
                    raise failure
            if len(entries) >= queue.BATCH:
                self.wake()

    async def _next_runs(self) -> list[str]:
        """Choose runs to send: one for each scope that has none there, more if slots are free."""
        runs = await queue.of_every_scope(self._services.ledger.database)
        # Temporal goes on offering these to other workers.
        stuck = {run.run_id for run in runs if run.set_aside and run.dispatch_at}
        ready = await self._slots.next_among(runs, stuck)
        waiting = [run for run in ready if not run.dispatch_at]
        idle = {run.scope for run in waiting} - {run.scope for run in ready if run.dispatch_at}
        count = min(max(len(idle), self._room(ready)), queue.BATCH)
        return [run.run_id for run in waiting[:count]]

    def _room(self, runs: Sequence[queue.QueuedRun]) -> int:
        """Count the free slots, less the runs on their way here. A late one is taken for lost."""
        now, free = time.monotonic(), self._slots.free
        sent = {run.run_id for run in runs if free and run.dispatch_at and run.status == "queued"}
        self._coming = {each: self._coming.get(each, now) for each in sent - {*self._slots.tasks}}
        return free - sum(now - since < _ARRIVES_S for since in self._coming.values())

    async def _take(self, activity: str, slots: int) -> None:
        """Run a Temporal worker for one kind of activity, until cancelled."""
        client, task_queue = await self._connected()
        own = Activities(self._services, self._slots)
        worker = Worker(
            client,
            task_queue=_queue_for(activity, task_queue),
            workflows=[RunWorkflow] if activity == ADVANCE else [],
            activities=[own.advance, own.cancel],
            workflow_runner=UnsandboxedWorkflowRunner(),
            max_concurrent_activities=slots,
            max_cached_workflows=0,  # a history is short, and no task waits for a dead worker
            disable_eager_activity_execution=True,
            max_heartbeat_throttle_interval=timedelta(seconds=self._lease_s / 4),
        )
        running = asyncio.create_task(worker.run())
        try:
            await asyncio.shield(running)
        finally:
            own.is_stopping = True
            running.cancel()
            await asyncio.wait([running])

    async def _connected(self) -> tuple[Client, str]:
        """Return the client, and the name of the cluster's task queue."""
        self._client = self._client or await connect(str(self._services.settings.temporal))
        [(cluster_id,)] = await select(self._services.ledger.database, "SELECT id FROM cluster")
        return self._client, f"skillyard-{cluster_id}"


async def connect(address: str) -> Client:
    """Connect, with the namespace, key and TLS of Temporal's own variables and profile."""
    options: dict[str, Any] = {**ClientConfig.load_client_connect_config(), "target_host": address}
    try:
        return await Client.connect(**options, runtime=_runtime())
    except (RuntimeError, ValueError) as error:
        message = f"Cannot reach Temporal at {address}: {error}."
        fix = "Check that it is running, and the `temporal` setting."
        raise SkillyardError("temporal_unreachable", message, fix) from None


@cache
def _runtime() -> Runtime:
    """Return a runtime with no log, which would have a line for each poll of an outage."""
    return Runtime(telemetry=TelemetryConfig(logging=LoggingConfig(filter="off")))


async def _wake_if_open(client: Client, run_id: str) -> None:
    try:
        await client.get_workflow_handle(run_id).signal(WAKE, rpc_timeout=_CALL)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise


async def _retrying(work: Callable[[], Awaitable[None]]) -> None:
    """Run `work` again whenever it ends, and log its failures at most every 30 seconds."""
    quiet_until = 0.0
    while True:
        try:
            await work()
        except Exception as error:
            if time.monotonic() > quiet_until:
                quiet_until = time.monotonic() + 30
                log.warning("No runs are being dispatched. %s", error)
        await asyncio.sleep(1)


class Activities:
    """What Temporal asks of a worker. Each activity returns whether the run has ended."""

    def __init__(self, services: Services, slots: Slots) -> None:
        self._services, self._slots = services, slots
        self.is_stopping = False

    @activity.defn(name=ADVANCE)
    async def advance(self, run_id: str) -> bool:
        return await self._with_heartbeats(run_id, self._advance)

    @activity.defn(name=CANCEL)
    async def cancel(self, run_id: str) -> bool:
        return await self._with_heartbeats(run_id, self._cancel)

    async def _advance(self, services: Services, run: queue.QueuedRun) -> str:
        if run.status == "waiting" or not run.background:
            return "over"
        if run.is_put_off:  # it is sent again when due, unless a fast clock has sent it early
            return "early" if run.dispatch_at else "over"
        if not await is_next(services.ledger, run.run_id):
            return "behind"
        if self.is_stopping:
            return "stopping"
        if (outcome := await self._slots.take(run)) == "stuck":
            await queue.set_aside(services.ledger.database, run.run_id)
        return outcome

    async def _cancel(self, services: Services, run: queue.QueuedRun) -> str:
        await cancel(services, run.run_id)
        return "held" if await queue.find(services.ledger.database, run.run_id) else "over"

    async def _with_heartbeats(self, run_id: str, work: Work) -> bool:
        """Do `work`, and return whether the run has ended. Raise if Temporal should try again."""
        task = asyncio.create_task(self._attempt(run_id, work))
        interval = self._services.settings.limits.lease_seconds / 10
        while not task.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([task], timeout=interval)
                activity.heartbeat()
        if (word := "stopping" if task.cancelled() else task.result()) in ("ended", "over"):
            return word == "ended"
        raise ApplicationError(word, category=ApplicationErrorCategory.BENIGN)

    async def _attempt(self, run_id: str, work: Work) -> str:
        """Do `work`, and return one word, since an error's message could leak a run's text."""
        database = self._services.ledger.database
        try:
            if run := await queue.find(database, run_id):
                word = await work(self._services.within(Scope.from_key(run.scope)), run)
                if word != "over" or await queue.find(database, run_id):
                    return word
            await queue.leave_outbox(database, run_id)
        except Exception as error:
            log.warning("%s: %s", run_id, error, exc_info=not isinstance(error, SkillyardError))
            return "failed"
        return "ended"
