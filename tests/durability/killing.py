"""Sends SIGKILL to a real process, at a chosen event."""

import json
import os
import signal
import time
from pathlib import Path

from tests.support.waiting import eventually, has_ended

SEED = int(os.environ.get("KILL_SEED", "1"))


def kill(process):
    """Returns once its sandbox has gone too, which takes a moment and would race with a resume."""
    os.kill(process.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    lists = Path(f"/proc/{process.pid}/task").glob("*/children")
    children = [pid for each in lists for pid in each.read_text().split()]
    os.kill(process.pid, signal.SIGKILL)
    eventually(lambda: all(map(has_ended, children)))


def follow(process, sample, kill_at=None, delay=0):
    """Whether it was killed, `delay` after it reported the event numbered `kill_at`."""
    for line in process.stdout:
        if line.endswith("\n"):
            sample.see(event := json.loads(line))
            if kill_at and (event.get("seq") or 0) >= kill_at:
                time.sleep(delay)
                kill(process)
                kill_at = None
    assert process.wait() in (0, 3, -signal.SIGKILL), process.stderr.read()
    return process.returncode == -signal.SIGKILL
