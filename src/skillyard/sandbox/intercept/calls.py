"""The system calls that are intercepted under Landlock, and their handlers: chmod and sockets."""

import contextlib
import errno
import os
import socket
import struct
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec

from skillyard.sandbox.intercept.notifier import Handler, SystemCall
from skillyard.sandbox.proxy.hosts import PROXY_HOST, PROXY_PORT
from skillyard.sandbox.seccomp import ASK, PRETEND, Refusal

# From linux/fcntl.h and linux/limits.h.
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_EMPTY_PATH = -100, 0x100, 0x1000
_PATH_MAX = 4096
_SET_ATTRIBUTE = ("setxattr", "lsetxattr", "fsetxattr", "setxattrat")


class _Signature(msgspec.Struct, frozen=True):
    """Which argument of a call is which. `value` is the mode, or the owner before the group."""

    value: int
    fd: int | None = None
    path: int | None = None
    flags: int | None = None


_SIGNATURES = {
    **dict.fromkeys(("chmod", "chown", "lchown"), _Signature(path=0, value=1)),
    **dict.fromkeys(("fchmod", "fchown"), _Signature(fd=0, value=1)),
    "fchmodat": _Signature(fd=0, path=1, value=2),
    "fchmodat2": _Signature(fd=0, path=1, value=2, flags=3),
    "fchownat": _Signature(fd=0, path=1, value=2, flags=4),
}


MODE_CALLS = (
    *(Refusal(name, ASK) for name in _SIGNATURES),
    # An access control list sets the mode too. Told that there are none, programs use chmod.
    *(Refusal(name, errno.EOPNOTSUPP) for name in _SET_ATTRIBUTE),
    *(Refusal(name.replace("set", "remove"), errno.EOPNOTSUPP) for name in _SET_ATTRIBUTE),
)


def mode_handlers(writable: Sequence[Path]) -> dict[str, Handler]:
    """Confine chmod and chown to the writable folders.

    Root owns the system's files even with no capability, so one command could make a private file
    of /etc public for the next to read. A path is opened once, and that same file is checked and
    changed: the command gains nothing by swapping the path, or its own memory, meanwhile.
    """

    def change(call: SystemCall) -> int:
        signature = _SIGNATURES[call.name]
        with _opened(call, signature) as file:
            found, place = os.stat(file), Path(os.readlink(file))
            call.confirm()
            is_inside = found.st_nlink == 0 or any(map(place.is_relative_to, writable))
            # We have capabilities that the command lacks, and must not use them for it.
            if not is_inside or found.st_uid != os.geteuid():
                raise PermissionError(errno.EPERM, "not the command's own file")
            if "chmod" in call.name:
                os.chmod(file, call.arguments[signature.value] & 0o7777)
                return 0
            owner, group = call.integer(signature.value), call.integer(signature.value + 1)
            if owner not in (-1, found.st_uid) or group not in (-1, found.st_gid, os.getegid()):
                raise PermissionError(errno.EPERM, "a file cannot be given away")
            os.chown(file, -1, group)
            return 0

    return dict.fromkeys(_SIGNATURES, change)


@contextlib.contextmanager
def _opened(call: SystemCall, signature: _Signature) -> Iterator[str]:
    """Open the file that the call names, and yield a path that can lead to no other."""
    fd = _AT_FDCWD if signature.fd is None else call.integer(signature.fd)
    flags = 0 if signature.flags is None else call.integer(signature.flags)
    process = f"/proc/{call.pid}/".encode()
    path = process + (b"cwd" if fd == _AT_FDCWD else b"fd/%d" % fd)
    how = os.O_PATH
    if signature.path is not None:
        name, is_whole, _ = call.read(signature.path, _PATH_MAX).partition(b"\0")
        if not is_whole:
            raise OSError(errno.EFAULT, "the path cannot be read")
        if name.startswith(b"/proc/self/"):  # As the C library spells a descriptor.
            name = process + name.removeprefix(b"/proc/self/")
        if name:
            path = os.path.join(path, name)
            if call.name == "lchown" or flags & _AT_SYMLINK_NOFOLLOW:
                how |= os.O_NOFOLLOW
        elif not flags & _AT_EMPTY_PATH:
            raise FileNotFoundError(errno.ENOENT, "the path is empty")
    file = os.open(path, how)
    try:
        yield f"/proc/self/fd/{file}"
    finally:
        os.close(file)


SOCKET_CALLS = (
    Refusal("socket", ASK, when=(socket.AF_INET,)),
    *(Refusal(name, ASK) for name in ("connect", "bind", "getsockname", "getpeername")),
    # Clients give up when they cannot set TCP_NODELAY or IP_TOS.
    Refusal("setsockopt", PRETEND, argument=1, when=(socket.IPPROTO_TCP, socket.IPPROTO_IP)),
)
_IPV4 = struct.pack("=H", socket.AF_INET)
_PROXY = _IPV4 + struct.pack("!H", PROXY_PORT) + socket.inet_aton(PROXY_HOST)
_LENGTH = struct.Struct("=I")
_MOST_SOCKETS = 4_096


def socket_handlers(serve: Callable[[socket.socket], None]) -> dict[str, Handler]:
    """Lead a command's TCP connections to the proxy, without a network namespace.

    Landlock's TCP rules know ports and not addresses, so the command never gets an IP socket. It
    gets one end of a Unix socket pair, whose other end goes to `serve`. Nothing that it does with
    that can reach anyone else, so the other handlers only give the answers that clients expect.
    """
    inodes: deque[int] = deque(maxlen=_MOST_SOCKETS)

    def make_socket(call: SystemCall) -> int:
        kind, protocol = call.integer(1), call.integer(2)
        if kind & 0xF != socket.SOCK_STREAM or protocol not in (0, socket.IPPROTO_TCP):
            raise OSError(errno.EAFNOSUPPORT, "only TCP reaches the proxy")
        ours, theirs = socket.socketpair()
        serve(ours)
        with theirs:
            inodes.append(os.fstat(theirs.fileno()).st_ino)
            theirs.setblocking(not kind & os.O_NONBLOCK)
            return call.give(theirs.fileno(), kind & os.O_CLOEXEC)

    def tell_address(call: SystemCall) -> int | None:
        """Report an IPv4 address for our sockets: Node's fetch throws on any other kind."""
        room = call.read(2, _LENGTH.size)
        if len(room) < _LENGTH.size or _inode(call) not in inodes:
            return None
        address = _PROXY + bytes(8)  # The padding of a sockaddr_in.
        call.write(1, address[: _LENGTH.unpack(room)[0]])
        call.write(2, _LENGTH.pack(len(address)))
        return 0

    handlers: dict[str, Handler] = {"socket": make_socket, "connect": _connect, "bind": _bind}
    return handlers | dict.fromkeys(("getsockname", "getpeername"), tell_address)


def _inode(call: SystemCall) -> int | None:
    try:
        return os.stat(f"/proc/{call.pid}/fd/{call.integer(0)}").st_ino
    except OSError:
        return None


def _connect(call: SystemCall) -> int | None:
    address = call.read(1, len(_PROXY))
    if address == _PROXY:
        return 0
    if address.startswith(_IPV4):
        raise OSError(errno.ENETUNREACH, "only the proxy can be reached")
    return None


def _bind(call: SystemCall) -> None:
    if call.read(1, len(_IPV4)) == _IPV4:
        raise OSError(errno.EAFNOSUPPORT, "a socket to the proxy cannot listen")
