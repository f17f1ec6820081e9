"""/health and /metrics."""

import asyncio

from litestar import Response, Router, get

from skillyard.api.yard import services_of
from skillyard.core.fs.faults import StorageFault
from skillyard.server import policy
from skillyard.server.context import Shared, Yard
from skillyard.storage import queue
from skillyard.storage.database import select

_HEALTH_S = 3
_PROMETHEUS = "text/plain; version=0.0.4"


@get("/health", security=[{}])
async def health(server: Shared) -> dict[str, str]:
    """Whether the database answers. It needs no token."""
    try:
        async with asyncio.timeout(_HEALTH_S):
            await select(services_of(server.yard).ledger.database, "SELECT 1")
    except TimeoutError:
        message = f"The database has not answered in {_HEALTH_S} s."
        raise StorageFault("database_unreachable", message) from None
    return {"status": "ok"}


@get("/metrics", media_type=_PROMETHEUS)
async def metrics(yard: Yard, server: Shared) -> Response[bytes]:
    """For Prometheus. They count every scope, so the token must be of the server's own."""
    ledger = services_of(server.yard).ledger
    if services_of(yard).ledger.scope != ledger.scope:
        raise policy.forbidden("The metrics count every scope.", "Use a token that has none.")
    return Response(
        server.metrics.text(await queue.census(ledger.database)), media_type=_PROMETHEUS
    )


router = Router("/", tags=["status"], route_handlers=[health, metrics])
