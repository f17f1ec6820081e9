"""Waits for something that another thread or process brings about."""

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path


def eventually(check, seconds=60):
    """The first true value that `check` gives."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.02)
    return value


def has_ended(pid):
    """Whether a process is gone, or only waits for its parent to reap it."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    return True


def sleeper():
    """A command that no other test runs, and a function that says whether it is running."""
    seconds = f"600.{os.getpid()}"

    def runs():
        return subprocess.run(["pgrep", "-fx", f"sleep {seconds}"], capture_output=True).stdout

    return f"sleep {seconds}", runs
