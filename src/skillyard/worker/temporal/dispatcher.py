"""Tells Temporal of the runs in the ledger's outbox, and takes those that it hands out."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import cache
from typing import Any

from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from skillyard.core.clock import now_ms
from skillyard.core.errors import SkillyardError
from skillyard.runtime.host import Host
from skillyard.storage import dispatches
from skillyard.storage.rows import select
from skillyard.worker.slots import Slots
from skillyard.worker.temporal.activities import Activities
from skillyard.worker.temporal.workflow import NAME, WAKE, RunWorkflow

log = logging.getLogger("skillyard.worker")

_CALL = timedelta(seconds=5)
_CLAIM_MS = 10_000
_REMIND_MS = 600_000  # in case Temporal has lost a workflow, or somebody has ended one


class Dispatcher:
    def __init__(self, host: Host, slots: Slots) -> None:
        self._host, self._slots, self._bell = host, slots, asyncio.Event()
        self._client: Client | None = None

    def wake(self) -> None:
        self._bell.set()

    async def run(self) -> None:
        """Until it is cancelled, through any outage. With no slots it only tells."""
        async with asyncio.TaskGroup() as group:
            group.create_task(_persisting(self._tell))
            if self._slots.size:
                group.create_task(_persisting(self._take))

    async def _tell(self) -> None:
        """Any number of processes do this. At worst a workflow is woken twice."""
        client, queue = await self._connected()
        database, seconds = self._host.ledger.database, self._host.settings.limits.lease_seconds

        async def tell(word: dispatches.Word) -> None:
            if word.has_ended:
                await _wake_if_open(client, word.run_id)
            else:
                await client.start_workflow(
                    NAME,
                    seconds,
                    id=word.run_id,
                    task_queue=queue,
                    start_signal=WAKE,
                    rpc_timeout=_CALL,
                )
            await dispatches.report(database, word, now_ms() + _REMIND_MS)

        while await self._bell.wait():
            self._bell.clear()
            words = await dispatches.claim(database, now_ms(), now_ms() + _CLAIM_MS)
            for failure in await asyncio.gather(*map(tell, words), return_exceptions=True):
                if failure:
                    raise failure
            if len(words) >= dispatches.BATCH:
                self.wake()

    async def _take(self) -> None:
        client, queue = await self._connected()
        own, seconds = Activities(self._host, self._slots), self._host.settings.limits.lease_seconds
        worker = Worker(
            client,
            task_queue=queue,
            workflows=[RunWorkflow],
            activities=[own.advance, own.cancel],
            workflow_runner=UnsandboxedWorkflowRunner(),
            max_concurrent_activities=self._slots.size,
            max_cached_workflows=0,  # a history is short, and no task waits for a dead worker
            disable_eager_activity_execution=True,
            max_heartbeat_throttle_interval=timedelta(seconds=seconds / 4),
        )
        running = asyncio.create_task(worker.run())
        try:
            await asyncio.shield(running)
        finally:
            own.is_stopping = True
            running.cancel()
            await asyncio.wait([running])

    async def _connected(self) -> tuple[Client, str]:
        """With the name of the cluster's task queue."""
        self._client = self._client or await connect(str(self._host.settings.temporal))
        [(cluster_id,)] = await select(self._host.ledger.database, "SELECT id FROM cluster")
        return self._client, f"skillyard-{cluster_id}"


async def connect(address: str) -> Client:
    """The namespace, the key and TLS come from Temporal's own variables and profile."""
    options: dict[str, Any] = {**ClientConfig.load_client_connect_config(), "target_host": address}
    try:
        return await Client.connect(**options, runtime=_runtime())
    except (RuntimeError, ValueError) as error:
        message = f"Cannot reach Temporal at {address}: {error}."
        fix = "Check that it is running, and the `temporal` setting."
        raise SkillyardError("temporal_unreachable", message, fix) from None


@cache
def _runtime() -> Runtime:
    """Its own log would have a line for each poll of an outage."""
    return Runtime(telemetry=TelemetryConfig(logging=LoggingConfig(filter="off")))


async def _wake_if_open(client: Client, run_id: str) -> None:
    try:
        await client.get_workflow_handle(run_id).signal(WAKE, rpc_timeout=_CALL)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise


async def _persisting(work: Callable[[], Awaitable[None]]) -> None:
    quiet_until = 0.0
    while True:
        try:
            await work()
        except Exception as error:
            if time.monotonic() > quiet_until:
                quiet_until = time.monotonic() + 30
                log.warning("No runs are being dispatched. %s", error)
        await asyncio.sleep(1)
