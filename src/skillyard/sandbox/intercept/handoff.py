"""Serves a running command's proxy connections and intercepted calls.

As it starts, the command hands us a descriptor: a listening socket in its own network namespace,
or a seccomp notifier. Either way the proxy has no address on the host, so no other user or command
can find it.
"""

import asyncio
import contextlib
import os
import socket
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from skillyard.sandbox.intercept.calls import socket_handlers
from skillyard.sandbox.intercept.notifier import Handler, answer_next
from skillyard.sandbox.launch import FdHandoff, Launch
from skillyard.sandbox.policy import Outcome, Policy
from skillyard.sandbox.process import run_supervised
from skillyard.sandbox.proxy.hosts import PROXY_HOST, PROXY_PORT, Guard, proxy_variables

MOST_CONNECTIONS = 128
"""How many connections a command may have open at once. Each takes two of our descriptors."""


async def run_with_listener(
    argv: Sequence[str], policy: Policy, launch: Launch, handlers: Mapping[str, Handler] | None
) -> Outcome:
    """Run a command, and serve it meanwhile if it has allowed hosts or intercepted calls.

    `handlers` answer the seccomp notifier. None means that the command has a network namespace.
    """
    if not (policy.hosts or handlers):
        return await run_supervised(argv, policy, launch)
    has_namespace = handlers is None
    if policy.hosts:
        variables = proxy_variables(policy.hosts, has_own_loopback=has_namespace)
        policy = replace(policy, environment={**policy.environment, **variables})
    listener = ProxyListener(Guard(policy.hosts), handlers)
    address = (PROXY_HOST, PROXY_PORT) if has_namespace else None
    launch = replace(launch, handoff=FdHandoff(listener.far_end.fileno(), address))
    try:
        outcome = await run_supervised(argv, policy, launch)
    finally:
        await listener.close()
    return replace(outcome, connections=listener.guard.connections)


class ProxyListener:
    """Waits for one command's descriptor, then serves what arrives on it."""

    def __init__(self, guard: Guard, handlers: Mapping[str, Handler] | None) -> None:
        self.guard = guard
        self._handlers = handlers
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._held = contextlib.ExitStack()
        self._near_end, self.far_end = map(self._held.enter_context, socket.socketpair())
        self._watch(self._near_end.fileno(), self._receive)

    async def close(self) -> None:
        self._held.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _watch(self, fd: int, on_ready: Callable[[], None]) -> None:
        self._loop.add_reader(fd, on_ready)
        self._held.callback(self._loop.remove_reader, fd)

    def _receive(self) -> None:
        self._loop.remove_reader(self._near_end)
        for fd in socket.recv_fds(self._near_end, 1, 1)[1]:
            os.set_inheritable(fd, False)
            if self._handlers is None:
                self._accept_on(self._held.enter_context(socket.socket(fileno=fd)))
            else:
                self._held.callback(os.close, fd)
                self._answer_on(fd, {**self._handlers, **socket_handlers(self._serve)})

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
        task = self._loop.create_task(serve(connection, self.guard))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: connection.close())  # It may be cancelled unstarted.
