"""Watches a command and all that descends from it, as their subreaper."""

import _signal as signal  # type: ignore[import-not-found]  # `signal` without its enums
import os
import select
import time

from . import restrict
from .descendants import descendants, kill_child, name_of, own_children

TICK_S = 0.05
"""How often the command's processes are counted."""

GRACE_S = 0.2
"""What a command's last helpers get to finish by themselves, as in `tee >(gzip > log.gz)`."""


class Watch:
    """Waits on our children. It reaps the command last, so that its pid cannot be reused."""

    def __init__(self) -> None:
        restrict.become_supervisor()
        self.is_alone = False
        """Whether the command has exited and left nothing, which spares us reading /proc."""
        self.child_changed, notify = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(notify, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def until_done(self, command: int, timeout_s: float, processes: int) -> str | None:
        """Wait until the command is done, cancelled or past a limit. Return that limit's name."""
        deadline = time.monotonic() + timeout_s
        exited = self.is_alone = False
        while not self.sleep(TICK_S, 0):
            if not exited and os.waitid(os.P_PID, command, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                exited, deadline = True, time.monotonic() + GRACE_S
            orphans = own_children() - {command}
            for orphan in orphans:
                os.waitpid(orphan, os.WNOHANG)
            # RLIMIT_NPROC would count all of the user's processes, and none of root's.
            count = 1 if exited and not orphans else len(descendants())
            if count > processes:
                return "processes"
            if exited and count == 1:
                self.is_alone = True
                break
            if time.monotonic() >= deadline:
                return None if exited else "command_seconds"
        return None

    def leftovers(self, command: int) -> list[str]:
        """Return the names of the processes that the command has left running."""
        others = () if self.is_alone else descendants()
        return [name for pid in others if pid != command and (name := name_of(pid))]

    def end_everything(self, command: int) -> int:
        """Kill our children, and the orphans that we inherit, until none is left.

        Return the command's exit code, as a shell would give it.
        """
        exit_code = 0
        while True:
            for child in () if self.is_alone else own_children():
                kill_child(child)
            try:
                while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                    if reaped[0] == command:
                        exit_code = os.waitstatus_to_exitcode(reaped[1])
            except ChildProcessError:
                return exit_code if exit_code >= 0 else 128 - exit_code
            self.is_alone = False
            self.sleep(TICK_S)

    def sleep(self, seconds: float | None, *also: int) -> bool:
        """Wait for a child to change, for at most `seconds`. True if one of `also` is readable."""
        ready, _, _ = select.select([self.child_changed, *also], [], [], seconds)
        if self.child_changed in ready:
            os.read(self.child_changed, 1 << 16)
        return any(fd in ready for fd in also)
