"""Starts one command, watches it, ends all that it started, and reports.

Standard input is a socket to Skillyard. The plan comes in on it, and the report goes out on it as
NUL-terminated keys and values. When it reaches its end, the command is no longer wanted: Skillyard
has cancelled it, or is dead.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` without its enums
import marshal
import os
import select
import sys

from . import restrict
from .group import GroupWatch
from .watch import Watch

BLOCKED_SIGNALS = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}
"""We must outlive the command, whatever a `pkill python` or a closing terminal sends us."""


def main() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, BLOCKED_SIGNALS)
    plan = marshal.load(sys.stdin.buffer)
    watch = GroupWatch() if plan["by_group"] else Watch()
    if select.select([0], [], [], 0)[0]:  # Skillyard died while we started: it must not begin.
        os._exit(0)

    command = os.fork()
    if command == 0:
        channel = os.dup(0)  # Closed by exec, so the command can never write a report.
        try:
            prepare(plan["cwd"], plan["environment"])
            if plan["handoff"]:
                from .handoff import confine_and_hand_off  # Sockets are slow to import.

                confine_and_hand_off(plan["ruleset"], plan["seccomp"], *plan["handoff"])
            elif not plan["by_group"]:
                restrict.confine(plan["ruleset"], plan["seccomp"])
            restrict.set_limits(plan["rlimits"])
            os._exit(restrict.execute(plan["argv"]))
        except BaseException as error:
            report(channel, "error", str(error) or repr(error))
        finally:
            os._exit(125)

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
    os._exit(0)


def prepare(cwd: bytes, environment: dict[bytes, bytes]) -> None:
    """Give the command its own session, input, folder, variables and default signal handling."""
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.chdir(cwd)
    os.environb.clear()
    os.environb.update(environment)
    for number in (signal.SIGPIPE, signal.SIGXFSZ, *BLOCKED_SIGNALS):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def report(channel: int, key: str, value: str) -> None:
    os.write(channel, f"{key}\0{value}\0".encode(errors="replace"))
