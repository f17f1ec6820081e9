"""The socket on which a starting command hands us a descriptor, and what we then attend to.

The descriptor is a listener in the command's own network namespace, or a seccomp notifier. Either
way the proxy has no address on the host, so no other user or command can find it.
"""

import asyncio
import contextlib
import os
import socket
from collections.abc import Callable, Mapping, Sequence

import msgspec

from skillyard.sandbox.intercept.calls import stand_in_handlers
from skillyard.sandbox.intercept.notifier import Handler, answer_next
from skillyard.sandbox.launch import FdHandoff, Launch
from skillyard.sandbox.policy import Outcome, Policy
from skillyard.sandbox.process import run_supervised
from skillyard.sandbox.proxy.hosts import PROXY_HOST, PROXY_PORT, Guard, proxy_variables

MOST_CONNECTIONS = 128
"""At once. Each takes two of our own descriptors."""


async def run_attended(
    argv: Sequence[str], policy: Policy, launch: Launch, handlers: Mapping[str, Handler] | None
) -> Outcome:
    """With `handlers`, answer what the filter asks. With None, listen in a network namespace."""
    has_namespace = handlers is None
    if policy.hosts:
        variables = proxy_variables(policy.hosts, has_own_loopback=has_namespace)
        policy = msgspec.structs.replace(policy, environment={**policy.environment, **variables})
    attendant = ProxyListener(Guard(policy.hosts), handlers)
    door = FdHandoff(
        attendant.far_end.fileno(), (PROXY_HOST, PROXY_PORT) if has_namespace else None
    )
    try:
        outcome = await run_supervised(argv, policy, msgspec.structs.replace(launch, door=door))
    finally:
        await attendant.close()
    return msgspec.structs.replace(outcome, connections=attendant.guard.connections)


class ProxyListener:
    def __init__(self, guard: Guard, handlers: Mapping[str, Handler] | None) -> None:
        self.guard = guard
        self._handlers = handlers
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._held = contextlib.ExitStack()
        self._door, self.far_end = map(self._held.enter_context, socket.socketpair())
        self._watch(self._door.fileno(), self._receive)

    async def close(self) -> None:
        self._held.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _watch(self, fd: int, on_ready: Callable[[], None]) -> None:
        self._loop.add_reader(fd, on_ready)
        self._held.callback(self._loop.remove_reader, fd)

    def _receive(self) -> None:
        self._loop.remove_reader(self._door)
        for fd in socket.recv_fds(self._door, 1, 1)[1]:
            os.set_inheritable(fd, False)
            if self._handlers is None:
                self._accept_on(self._held.enter_context(socket.socket(fileno=fd)))
            else:
                self._held.callback(os.close, fd)
                self._answer_on(fd, {**self._handlers, **stand_in_handlers(self._serve)})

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
        from skillyard.sandbox.proxy.server import serve  # urllib is slow to import.

        if len(self._tasks) >= MOST_CONNECTIONS:
            connection.close()
            return
        task = self._loop.create_task(serve(connection, self.guard))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: connection.close())  # It may be cancelled unstarted.
