"""Our side of a seccomp notifier: a command's system call waits while we answer it.

The structures and requests are those of linux/seccomp.h; seccomp_unotify(2) describes them.
"""

import contextlib
import fcntl
import os
import select
import struct
import sys
from collections.abc import Callable, Mapping

import msgspec

from skillyard.sandbox.seccomp import call_name

_RECEIVE, _SEND, _IS_WAITING, _ADD_FD = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_NOTIFICATION = struct.Struct("=QIIiIQ6Q")
_CONTINUE = 1


class SystemCall(msgspec.Struct, frozen=True):
    """A command's system call that is waiting for our answer."""

    notifier: int
    id: int
    pid: int
    name: str
    arguments: tuple[int, ...]

    def integer(self, index: int) -> int:
        """Read an argument that the kernel takes as a C `int`."""
        return (self.arguments[index] + (1 << 31)) % (1 << 32) - (1 << 31)

    def read(self, index: int, size: int) -> bytes:
        """Read what an argument points to, as far as possible. The caller can still change it."""
        with (
            contextlib.suppress(OSError, OverflowError),
            open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory,
        ):
            self.confirm()
            return os.pread(memory.fileno(), size, self.arguments[index])
        return b""

    def write(self, index: int, data: bytes) -> None:
        """Write to where an argument points."""
        with open(f"/proc/{self.pid}/mem", "r+b", buffering=0) as memory:
            self.confirm()
            os.pwrite(memory.fileno(), data, self.arguments[index] & sys.maxsize)

    def confirm(self) -> None:
        """Raise `OSError` unless the caller still waits, which proves that `pid` was not reused."""
        fcntl.ioctl(self.notifier, _IS_WAITING, struct.pack("=Q", self.id))

    def give(self, fd: int, flags: int) -> int:
        """Copy a descriptor of ours to the caller, and return its number there."""
        request = bytearray(struct.pack("=QIIII", self.id, 0, fd, 0, flags))
        number: int = fcntl.ioctl(self.notifier, _ADD_FD, request)
        return number


Handler = Callable[[SystemCall], int | None]
"""Answers a call: it returns the result, or raises the error.

None lets the kernel make the call. The kernel reads the arguments again, and the command may have
changed them, so None is only for a call that is harmless with any arguments.
"""


def answer_next(notifier: int, handlers: Mapping[str, Handler]) -> bool:
    """Answer a call if one waits. False once no process is left that could make one."""
    poll = select.poll()
    poll.register(notifier, select.POLLIN)
    events = dict(poll.poll(0)).get(notifier, 0)
    if events & select.POLLIN:  # Without one, receiving would block.
        with contextlib.suppress(OSError):  # The caller was killed or interrupted meanwhile.
            call = _receive(notifier)
            fcntl.ioctl(notifier, _SEND, _answer(call, handlers[call.name]))
    return not events & select.POLLHUP


def _receive(notifier: int) -> SystemCall:
    buffer = bytearray(_NOTIFICATION.size)
    fcntl.ioctl(notifier, _RECEIVE, buffer)
    id_, pid, _, number, arch, _, *arguments = _NOTIFICATION.unpack(buffer)
    return SystemCall(notifier, id_, pid, call_name(number, arch), tuple(arguments))


def _answer(call: SystemCall, handler: Handler) -> bytes:
    try:
        result = handler(call)
    except OSError as error:
        return struct.pack("=QqiI", call.id, 0, -(error.errno or 1), 0)
    return struct.pack("=QqiI", call.id, result or 0, 0, _CONTINUE if result is None else 0)
