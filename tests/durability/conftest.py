"""Real processes that no test leaves behind, and faults in the ledger."""

import subprocess
from pathlib import Path

import pytest

from skillyard.core.fs.faults import disk_full
from skillyard.storage.append import Lease

_SAMPLES = Path(__file__).parent.glob("*sample.py")
pytest.register_assert_rewrite(*(f"tests.durability.{each.stem}" for each in _SAMPLES))


@pytest.fixture
def spawn():
    started = []

    def start(command):
        for process in [each for each in started if each.returncode is not None]:
            with process:  # a thousand of them would use up the file descriptors
                started.remove(process)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        if "run" in command:  # it would read its input to the end
            pipes["stdin"] = subprocess.DEVNULL
        started.append(subprocess.Popen(list(map(str, command)), **pipes, text=True))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def yard(rig):
    with rig.yard(ask=["edit_file"]) as yard:
        yield yard


class Appends:
    """Counts them, and fails the one numbered `fail_at`, before its commit or after it."""

    count, fail_at, commits = 0, None, False

    def arm(self, fail_at, commits=False):
        self.count, self.fail_at, self.commits = 0, fail_at, commits


@pytest.fixture
def appends(monkeypatch):
    plan, insert = Appends(), Lease.insert

    async def faulty(*args, **kwargs):
        plan.count += 1
        if plan.count != plan.fail_at:
            return await insert(*args, **kwargs)
        if plan.commits:
            await insert(*args, **kwargs)
        raise disk_full("the test")

    monkeypatch.setattr(Lease, "insert", faulty)
    return plan
