"""Serves an open sandbox's proxy connections and intercepted calls.

As it starts, the sandbox hands us a descriptor: a listening socket in its own network namespace,
or a seccomp notifier. Either way the proxy has no address on the host, so no other user or command
can find it.
"""

import asyncio
import contextlib
import os
import socket
from collections.abc import Callable, Mapping

from skillyard.sandbox.intercept.calls import socket_handlers
from skillyard.sandbox.intercept.notifier import Handler, answer_next
from skillyard.sandbox.proxy.hosts import HostGuard

MOST_CONNECTIONS = 128
"""How many connections a sandbox may have open at once. Each takes two of our descriptors."""


class ProxyListener:
    """Serves what arrives on `fd`: a notifier if there are `handlers`, else a listening socket."""

    def __init__(self, fd: int, guard: HostGuard, handlers: Mapping[str, Handler] | None) -> None:
        self._guard = guard
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._held = contextlib.ExitStack()
        os.set_inheritable(fd, False)
        if handlers is None:
            self._accept_on(self._held.enter_context(socket.socket(fileno=fd)))
        else:
            self._held.callback(os.close, fd)
            self._answer_on(fd, {**handlers, **socket_handlers(self._serve)})

    async def aclose(self) -> None:
        self._held.close()
        await self.hang_up()

    async def hang_up(self) -> None:
        """End the open connections, which a remote server might otherwise keep for ever."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _watch(self, fd: int, on_ready: Callable[[], None]) -> None:
        self._loop.add_reader(fd, on_ready)
        self._held.callback(self._loop.remove_reader, fd)

    def _accept_on(self, listener: socket.socket) -> None:
        def accept() -> None:
            with contextlib.suppress(OSError):  # The client has already gone.
                self._serve(listener.accept()[0])

        listener.setblocking(False)
        self._watch(listener.fileno(), accept)

    def _answer_on(self, notifier: int, handlers: Mapping[str, Handler]) -> None:
        def answer() -> None:
            if not answer_next(notifier, handlers):
                self._loop.remove_reader(notifier)

        self._watch(notifier, answer)

    def _serve(self, connection: socket.socket) -> None:
        from skillyard.sandbox.proxy.server import serve  # h11 and urllib are slow to import.

        if len(self._tasks) >= MOST_CONNECTIONS:
            connection.close()
            return
        task = self._loop.create_task(serve(connection, self._guard))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: connection.close())  # It may be cancelled unstarted.
