"""Finds out whether the server can do its work, for `/health`."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Literal

import msgspec

from skillyard.api.yard import Skillyard
from skillyard.core.fs.faults import StorageFault

_PATIENCE_S = 3
_FRESH_S = 1


class HealthStatus(msgspec.Struct, frozen=True, omit_defaults=True):
    """`degraded` means that runs are accepted and stored, but cannot start."""

    status: Literal["ok", "degraded"]
    reason: str | None = None


class Health:
    """Probes the storage and Temporal.

    Callers need no token, so they share one probe, and at most one starts each second.
    """

    def __init__(self, yard: Skillyard) -> None:
        self.can_dispatch: Callable[[], Awaitable[bool]] | None = None
        self._yard = yard
        self._probe: asyncio.Task[HealthStatus] | None = None
        self._stale_at = 0.0

    async def status(self) -> HealthStatus:
        """Return the status, or raise a `StorageFault` if a run could not be stored now."""
        if not self._probe or (self._probe.done() and time.monotonic() > self._stale_at):
            self._probe = asyncio.create_task(self._look())
            self._probe.add_done_callback(lambda done: done.cancelled() or done.exception())
            self._stale_at = time.monotonic() + _FRESH_S
        done, _ = await asyncio.wait([self._probe], timeout=_PATIENCE_S)
        if not done:
            message = f"The database has not answered in {_PATIENCE_S} s."
            raise StorageFault("database_unreachable", message)
        return done.pop().result()

    async def _look(self) -> HealthStatus:
        await self._yard.aping()
        if self.can_dispatch and not await self.can_dispatch():
            return HealthStatus("degraded", "temporal_unreachable")
        return HealthStatus("ok")
