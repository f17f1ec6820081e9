"""Where the CPU of one sandboxed `true` goes, by adding one layer at a time.

python benchmarks/sandbox_parts.py
"""

import asyncio
import os
import resource
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from skillyard import Skillyard
from skillyard.core.limits import Limits
from skillyard.sandbox.backends.bubblewrap import compile_arguments
from skillyard.sandbox.policy import Policy
from skillyard.sandbox.readable import host_programs, system
from skillyard.sandbox.select import select_sandbox
from skillyard.testing import ScriptedModel, call

TRUE, COMMANDS, REPEATS = ("/bin/bash", "-c", "true"), 50, 7


def cpu_ms(work: Callable[[], object]) -> float:
    def spent() -> float:
        whose = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        return sum(sum(resource.getrusage(each)[:2]) for each in whose)

    before = spent()
    work()
    return (spent() - before) * 1000 / COMMANDS


def spawned(*argv: str) -> None:
    for _ in range(COMMANDS):
        subprocess.run(argv, env={}, check=True)


async def supervised(policy: Policy) -> None:
    sandbox = await select_sandbox("bubblewrap")
    for _ in range(COMMANDS):
        assert (await sandbox.run(TRUE, policy)).exit_code == 0


def in_a_run() -> None:
    model = ScriptedModel(*[call("bash", command="true")] * COMMANDS, "Done.")
    with Skillyard(model, sandbox="bubblewrap", limits={"rounds": COMMANDS + 1}) as yard:
        yard.run("Go.")
    assert model.requests[-1].messages[-1].text == "[exit code 0]"


def main(folder: Path) -> None:
    os.environ["SKILLYARD_HOME"] = str(folder / "home")
    programs = host_programs()
    places = {"cwd": folder, "readable": programs.readable, "writable": (folder,), "tmp": folder}
    policy = Policy(**places, environment={}, timeout_s=9, limits=Limits())
    # As pid 1 the command is waited for, so that its CPU is counted.
    bare = ("/usr/bin/bwrap", "--unshare-all", "--as-pid-1", "--ro-bind", "/", "/")
    ours = ("/usr/bin/bwrap", *compile_arguments(policy, system()))
    python = (str(programs.python), "-I", "-S", "-c", f"import os; os.execv({TRUE[0]!r}, {TRUE})")
    layers: dict[str, Callable[[], object]] = {
        "bash -c true": partial(spawned, *TRUE),
        "in bubblewrap's namespaces": partial(spawned, *bare, *TRUE),
        "with our mounts": partial(spawned, *ours, *TRUE),
        "started by a bare Python": partial(spawned, *ours, *python),
        "under the supervisor": lambda: asyncio.run(supervised(policy)),
        "as a tool call, with the ledger": in_a_run,
    }
    samples = [[cpu_ms(work) for work in layers.values()] for _ in range(REPEATS)]
    for name, own in zip(layers, zip(*samples, strict=True), strict=True):
        print(f"{statistics.median(own):5.1f} ms  {name}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch).resolve())
