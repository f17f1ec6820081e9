"""Watches a command by its process group, on a system with no subreaper and no /proc."""

import _signal as signal  # type: ignore[import-not-found]  # `signal` without its enums
import os
import select
import time

TICK_S = 0.01


class GroupWatch:
    """Stands in for `Watch`. It counts no processes, and one that leaves the group escapes."""

    def __init__(self) -> None:
        self.parent = os.getppid()
        self.status: int | None = None

    def until_done(self, command: int, timeout_s: float, processes: int) -> str | None:
        deadline, self.status = time.monotonic() + timeout_s, None
        while time.monotonic() < deadline:
            reaped, status = os.waitpid(command, os.WNOHANG)
            if reaped:
                self.status = status
                return None
            if select.select([0], [], [], TICK_S)[0] or os.getppid() != self.parent:
                return None
        return "command_seconds"

    def leftovers(self, command: int) -> list[str]:
        return []

    def end_everything(self, command: int) -> int:
        if self.status is None:
            os.kill(command, signal.SIGKILL)  # It may not have made its group yet.
        try:  # noqa: SIM105  # contextlib is slow to import.
            os.killpg(command, signal.SIGKILL)
        except (ProcessLookupError, PermissionError):
            pass
        status = os.waitpid(command, 0)[1] if self.status is None else self.status
        exit_code = os.waitstatus_to_exitcode(status)
        return exit_code if exit_code >= 0 else 128 - exit_code
