"""`serve`: the HTTP API, the pages, MCP and a worker, in one process."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from skillyard.api.yard import Skillyard
from skillyard.core.errors import bad_input, extra_missing
from skillyard.core.events import Event
from skillyard.runtime.inputs import PathLike
from skillyard.worker.loop import Worker

if TYPE_CHECKING:
    from skillyard.server.guard import App

PORT = 8765
SLOTS = 256

log = logging.getLogger("skillyard.server")


async def serve(
    yard: Skillyard,
    *,
    host: str = "127.0.0.1",
    port: int = PORT,
    urls: Sequence[str] = (),
    workflows: Sequence[PathLike] = (),
    slots: int | None = None,
    on_ready: Callable[[str], object] | None = None,
) -> None:
    """Serve the HTTP API, the pages and MCP, and do a worker's job, until cancelled.

    Clients need a token from `yard.tokens`. `on_ready` is called with the server's URL. `urls` are
    its public addresses, as behind a proxy, and `workflows` are the files that it offers by name.
    `slots` is how many runs it advances at once: by default 256, or none with Temporal.
    """
    try:
        from skillyard.server import listening
        from skillyard.server.app import create_app
        from skillyard.server.context import Server
        from skillyard.server.fair_slots import FairSlots
        from skillyard.server.guard import Addresses
    except ModuleNotFoundError as error:
        raise extra_missing("Serving", "server") from error

    addresses = Addresses(urls)
    server = Server(yard, await asyncio.to_thread(_read_workflows, yard, workflows))

    def watch(event: Event) -> None:
        server.feed.publish(event)
        server.metrics.count(event)

    if slots is None:
        slots = 0 if yard.settings.temporal else SLOTS
    worker = Worker(yard, slots=slots, on_event=watch)
    server.wake, server.health.can_dispatch = worker.wake, worker.can_dispatch
    server.ephemeral_slots = FairSlots(slots) if slots else None
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(listening.bind(host, port))
        stopping = ExitStack()
        stopping.callback(server.feed.close)
        app = create_app(server, addresses, await _mounts(stack, stopping))
        if on_ready:
            on_ready(listening.url_of(listener))
        async with asyncio.TaskGroup() as group:
            group.create_task(worker.run())
            group.create_task(listening.listen(app, listener, yard.settings.limits, stopping.close))


async def _mounts(stack: AsyncExitStack, stopping: ExitStack) -> "dict[str, App]":
    """Start the MCP endpoint, if its extra is installed, and return it by its path."""
    try:
        from skillyard.mcp_server.http import Endpoint
    except ModuleNotFoundError:
        log.warning("/mcp is off. %s", extra_missing("MCP", "mcp"))
        return {}
    endpoint = Endpoint()
    await stack.enter_async_context(endpoint.running())
    stopping.callback(endpoint.end_streams)
    return {"/mcp": endpoint}


def _read_workflows(yard: Skillyard, files: Sequence[PathLike]) -> dict[str, bytes]:
    offered = {}
    for file in files:
        if (name := yard.workflows.inspect(file).name) in offered:
            raise bad_input(
                "workflow_invalid", f"Two workflows are called '{name}'.", "Rename one."
            )
        offered[name] = Path(file).read_bytes()
    return offered
