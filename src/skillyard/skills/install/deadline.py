"""The time that one command's downloads have in all."""

import time

from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits


class Deadline:
    def __init__(self, limits: Limits) -> None:
        self._limits, self._end = limits, time.monotonic() + limits.run_seconds

    def left(self) -> float:
        """The seconds that remain. Raises once there are none."""
        if (seconds := self._end - time.monotonic()) > 0:
            return seconds
        message = f"The download went past the limit of {self._limits.describe('run_seconds')}"
        fix = "Try again, or raise it with the setting limits.run_seconds."
        raise SkillyardError("limit", f"{message} (run_seconds).", fix, reason="run_seconds")
