"""Leads a command to the proxy where there is no network namespace to hold it.

Landlock's TCP rules know ports and not addresses, so the command never gets an IP socket. When it
asks for one, it is handed one end of a Unix socket pair, whose other end is the proxy's. Nothing
that it does with that reaches anyone else, so the other answers here only keep clients content.
"""

import errno
import os
import socket
import struct
from collections import deque
from collections.abc import Callable

from skillyard.sandbox.network.variables import PROXY_HOST, PROXY_PORT
from skillyard.sandbox.notifier import Call, Handler
from skillyard.sandbox.seccomp import ASK, PRETEND, Refusal

STAND_IN_CALLS = (
    Refusal("socket", ASK, when=(socket.AF_INET,)),
    *(Refusal(name, ASK) for name in ("connect", "bind", "getsockname", "getpeername")),
    # Clients give up when they cannot set TCP_NODELAY or IP_TOS.
    Refusal("setsockopt", PRETEND, argument=1, when=(socket.IPPROTO_TCP, socket.IPPROTO_IP)),
)

_IPV4 = struct.pack("=H", socket.AF_INET)
_PROXY = _IPV4 + struct.pack("!H", PROXY_PORT) + socket.inet_aton(PROXY_HOST)
_LENGTH = struct.Struct("=I")
_REMEMBERED = 4_096


def stand_in_handlers(serve: Callable[[socket.socket], None]) -> dict[str, Handler]:
    inodes: deque[int] = deque(maxlen=_REMEMBERED)

    def make_socket(call: Call) -> int:
        kind, protocol = call.integer(1), call.integer(2)
        if kind & 0xF != socket.SOCK_STREAM or protocol not in (0, socket.IPPROTO_TCP):
            raise OSError(errno.EAFNOSUPPORT, "only TCP has a stand-in")
        ours, theirs = socket.socketpair()
        serve(ours)
        with theirs:
            inodes.append(os.fstat(theirs.fileno()).st_ino)
            theirs.setblocking(not kind & os.O_NONBLOCK)
            return call.give(theirs.fileno(), kind & os.O_CLOEXEC)

    def tell_address(call: Call) -> int | None:
        """Node's fetch throws on a socket that does not call itself IP."""
        room = call.read(2, _LENGTH.size)
        if len(room) < _LENGTH.size or _inode(call) not in inodes:
            return None
        address = _PROXY + bytes(8)  # The padding of a sockaddr_in.
        call.write(1, address[: _LENGTH.unpack(room)[0]])
        call.write(2, _LENGTH.pack(len(address)))
        return 0

    handlers: dict[str, Handler] = {"socket": make_socket, "connect": _connect, "bind": _bind}
    return handlers | dict.fromkeys(("getsockname", "getpeername"), tell_address)


def _inode(call: Call) -> int | None:
    try:
        return os.stat(f"/proc/{call.pid}/fd/{call.integer(0)}").st_ino
    except OSError:
        return None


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
