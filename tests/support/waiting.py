"""Waits for something that another thread or process brings about."""

import time


def eventually(check, seconds=60):
    """The first true value that `check` gives."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.02)
    return value
