"""A supervisor: it starts a command, watches it, ends all that it started, and reports.

Its standard input, the channel, is a socket to Skillyard. A command's plan comes in on it, and the
report goes out on it as NUL-terminated keys and values. The supervisor then waits for another plan,
since a fork of Python costs more than most commands. When the channel reaches its end, Skillyard
has stopped the command or is dead, and the supervisor exits.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` without its enums
import _socket
import marshal
import os
import select
import struct

from . import namespaces, restrict
from .group import GroupWatch
from .watch import Watch

TYPE_CHECKING = False  # `typing` is slow to import.
if TYPE_CHECKING:
    from typing import Any


def supervise(
    channel: _socket.socket, ruleset: int | None, mounts: list[namespaces.Mount], by_group: bool
) -> None:
    """Run one command after another, all with these mounts and this ruleset."""
    try:
        watch = GroupWatch() if by_group else Watch()
        if mounts:
            namespaces.narrow(mounts)
    except OSError as error:
        return report(0, "error", str(error))
    while True:
        plan, streams = receive(channel)
        if not plan:
            return None
        if select.select([0], [], [], 0)[0]:  # The channel has reached its end meanwhile.
            return report(0, "error", "the command was stopped before it began")
        run(marshal.loads(plan), streams, ruleset, watch)


def run(
    plan: "dict[str, Any]", streams: list[int], ruleset: int | None, watch: Watch | GroupWatch
) -> None:
    """Run one command and report on it. `streams` are its stdout, stderr and perhaps stdin."""
    stdout, stderr = streams[:2]
    stdin = streams[2] if streams[2:] else os.open(os.devnull, os.O_RDONLY)
    argv = restrict.c_strings(plan["argv"])
    try:
        command = os.fork()
    except OSError as error:
        report(0, "error", str(error))
        os._exit(0)
    if command == 0:
        reports = os.dup(0)  # Closed by exec, so the command can never write a report.
        try:
            prepare((stdin, stdout, stderr), plan["cwd"], plan["environment"])
            if plan["confined"]:
                restrict.confine_command(ruleset)
            restrict.set_limits(plan["rlimits"])
            os._exit(restrict.execute(argv))
        except BaseException as error:
            report(reports, "error", str(error) or repr(error))
        finally:
            os._exit(125)

    os.close(stdin)
    try:
        limit = watch.until_done(command, plan["timeout_s"], plan["processes"])
        names = watch.leftovers(command)
    finally:
        exit_code = watch.end_everything(command)
    for name in names:
        report(0, "ended", name)
    if limit:
        report(0, "limit", limit)
    report(0, "exit_code", str(exit_code))
    os.close(stdout)  # Only now, so that Skillyard wakes once for a command that prints nothing.
    os.close(stderr)


def prepare(streams: tuple[int, int, int], cwd: bytes, environment: dict[bytes, bytes]) -> None:
    """Give the command its own session, streams and variables, and default signal handling."""
    os.setsid()
    for number, fd in enumerate(streams):
        os.dup2(fd, number)
        os.close(fd)
    os.chdir(cwd)
    for name, value in environment.items():
        os.putenv(name, value)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def receive(source: _socket.socket) -> tuple[bytes, list[int]]:
    """Read one message, which follows its size, and its descriptors. It is empty at the end."""
    header, rights, _, _ = source.recvmsg(4, _socket.CMSG_SPACE(16))
    fds = [fd for _, _, data in rights for (fd,) in struct.iter_unpack("i", data)]
    size, message = int.from_bytes(header), b""
    while len(message) < size:
        if not (chunk := source.recv(size - len(message))):
            return b"", fds
        message += chunk
    return message, fds


def report(channel: int, key: str, value: str) -> None:
    os.write(channel, f"{key}\0{value}\0".encode(errors="replace"))
