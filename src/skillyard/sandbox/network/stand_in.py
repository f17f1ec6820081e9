"""Leads a command to the proxy where there is no network namespace to hold it.

Landlock's TCP rules know ports and not addresses, so the command never gets an IP socket. When it
asks for one, it is handed one end of a Unix socket pair, whose other end is the proxy's. Nothing
that it does with that reaches anyone else, so the other answers here only keep clients content.
"""

import errno
import os
import socket
import struct
from collections.abc import Callable

from skillyard.sandbox.network.variables import PROXY_HOST, PROXY_PORT
from skillyard.sandbox.notifier import Call, Handler
from skillyard.sandbox.seccomp import ASK, PRETEND, Refusal

STAND_IN_CALLS = (
    Refusal("socket", ASK, when=(socket.AF_INET,)),
    Refusal("connect", ASK),
    Refusal("bind", ASK),
    # Clients give up when they cannot set TCP_NODELAY.
    Refusal("setsockopt", PRETEND, argument=1, when=(socket.IPPROTO_TCP,)),
)

_IPV4 = struct.pack("=H", socket.AF_INET)
_PROXY = _IPV4 + struct.pack("!H", PROXY_PORT) + socket.inet_aton(PROXY_HOST)


def stand_in_handlers(serve: Callable[[socket.socket], None]) -> dict[str, Handler]:
    def make_socket(call: Call) -> int:
        kind, protocol = call.integer(1), call.integer(2)
        if kind & 0xF != socket.SOCK_STREAM or protocol not in (0, socket.IPPROTO_TCP):
            raise OSError(errno.EAFNOSUPPORT, "only TCP has a stand-in")
        ours, theirs = socket.socketpair()
        serve(ours)
        with theirs:
            theirs.setblocking(not kind & os.O_NONBLOCK)
            return call.give(theirs.fileno(), kind & os.O_CLOEXEC)

    return {"socket": make_socket, "connect": _connect, "bind": _bind}


def _connect(call: Call) -> int | None:
    address = call.read(1, len(_PROXY))
    if address == _PROXY:
        return 0
    if address.startswith(_IPV4):
        raise OSError(errno.ENETUNREACH, "only the proxy can be reached")
    return None


def _bind(call: Call) -> None:
    if call.read(1, len(_IPV4)) == _IPV4:
        raise OSError(errno.EAFNOSUPPORT, "a stand-in cannot listen")
