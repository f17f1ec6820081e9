"""A sandbox with a workspace, a read-only folder, and a folder that it is not given."""

import asyncio
import fcntl
import os
import textwrap
import time
from pathlib import Path

import msgspec

from skillyard.core.limits import Limits
from skillyard.sandbox.policy import Policy
from skillyard.sandbox.readable import host_programs
from tests.support.backends import backend


class Box:
    def __init__(self, sandbox, root):
        self.sandbox = backend(sandbox) if isinstance(sandbox, str) else sandbox
        self.name = sandbox if isinstance(sandbox, str) else sandbox.name
        self.has_namespaces = self.name in ("bubblewrap", "landlock")
        self.root = root
        self.work, self.given, self.outside = root / "work", root / "given", root / "outside"
        self.tmp = root / ("long" * 30) / "tmp"
        for folder in (self.work, self.given, self.outside, self.tmp):
            folder.mkdir(parents=True, exist_ok=True)
        (self.given / "file").write_text("given\n")
        (self.outside / "canary").write_text("secret\n")

    def policy(self, **changes):
        programs = host_programs()
        policy = Policy(
            cwd=self.work,
            readable=(*programs.readable, self.given),
            writable=(self.work,),
            tmp=self.tmp,
            environment={
                "PATH": os.pathsep.join(map(str, programs.path)),
                "HOME": str(self.work),
                "GIVEN": str(self.given),
                "OUTSIDE": str(self.outside),
            },
            timeout_s=60,
            limits=Limits(),
        )
        return msgspec.structs.replace(policy, **changes)

    def run(self, *argv, **changes):
        return asyncio.run(self.sandbox.run(argv, self.policy(**changes)))

    def bash(self, line, **changes):
        return self.run("bash", "-c", line, **changes)

    def python(self, code, **changes):
        return self.run(str(host_programs().python), "-Sc", textwrap.dedent(code), **changes)


def printed(outcome):
    """The output of a command that must have succeeded."""
    assert outcome.exit_code == 0, outcome
    return outcome.stdout.head.decode().strip()


def is_locked(path: Path):
    """Whether a process still holds `path`. Unlike a pid, this is the same in every namespace."""
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)
