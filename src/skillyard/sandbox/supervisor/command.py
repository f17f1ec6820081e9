"""A supervisor: it starts one command, watches it, ends all that it started, and reports.

Its channel is a socket to Skillyard. The plan comes in on it, and the report goes out on it as
NUL-terminated keys and values. When it reaches its end, the command is no longer wanted: Skillyard
has stopped it, or is dead.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` without its enums
import marshal
import os
import select

from . import namespaces, restrict
from .group import GroupWatch
from .watch import Watch

SHRUGGED_OFF = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}
"""We must outlive the command, whatever a `pkill python` or a closing terminal sends us."""

STDIN, RULESET = 3, 4
"""Where a supervisor keeps these. Its channel is 0, and the command's output is 1 and 2."""


def supervise(fds: list[int], ruleset: int | None, by_group: bool) -> None:
    """`fds` are the channel, and the command's stdout, stderr and, if it has one, stdin."""
    if len(fds) == STDIN:
        fds.append(os.open(os.devnull, os.O_RDONLY))
    keep_only([*fds, ruleset] if ruleset else fds)
    plan = marshal.loads(read_message(0))
    watch = GroupWatch() if by_group else Watch()
    if select.select([0], [], [], 0)[0]:  # Skillyard died meanwhile: the command must not begin.
        return report(0, "error", "the command was stopped before it began")

    try:
        command = os.fork()
    except OSError as error:
        return report(0, "error", str(error))
    if command == 0:
        reports = os.dup(0)  # Closed by exec, so the command can never write a report.
        try:
            if plan["mounts"]:
                namespaces.narrow(plan["mounts"])
            prepare(plan["cwd"], plan["environment"])
            if plan["confined"]:
                restrict.confine_command(RULESET if ruleset else None)
            restrict.set_limits(plan["rlimits"])
            os._exit(restrict.execute(plan["argv"]))
        except BaseException as error:
            report(reports, "error", str(error) or repr(error))
        finally:
            os._exit(125)

    os.close(STDIN)
    try:
        limit = watch.until_done(command, plan["timeout_s"], plan["processes"])
        names = watch.leftovers(command)
    finally:
        exit_code = watch.end_everything(command)
    for name in names:
        report(0, "ended", name)
    if limit:
        report(0, "limit", limit)
    return report(0, "exit_code", str(exit_code))


def read_message(fd: int) -> bytes:
    """Read a size, and then that many bytes. Python's buffered files cost a fork far more."""
    size, message = int.from_bytes(os.read(fd, 4)), b""
    while len(message) < size and (chunk := os.read(fd, size - len(message))):
        message += chunk
    return message


def keep_only(fds: list[int]) -> None:
    """Number these descriptors from 0, and close the server's others."""
    signal.set_wakeup_fd(-1)
    spare = max(*fds, RULESET) + 1
    for number, fd in enumerate([os.dup2(fd, spare + at) for at, fd in enumerate(fds)]):
        os.dup2(fd, number, inheritable=number < STDIN)
    os.closerange(len(fds), os.sysconf("SC_OPEN_MAX"))


def prepare(cwd: bytes, environment: dict[bytes, bytes]) -> None:
    """Leave the command nothing of ours: no session, terminal, signal state or variable."""
    os.setsid()
    os.dup2(STDIN, 0)
    os.chdir(cwd)
    for name, value in environment.items():
        os.putenv(name, value)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def report(channel: int, key: str, value: str) -> None:
    os.write(channel, f"{key}\0{value}\0".encode(errors="replace"))
