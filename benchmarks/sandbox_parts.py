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
from contextlib import aclosing
from pathlib import Path

from msgspec.structs import replace

from skillyard import Skillyard
from skillyard.core.limits import Limits
from skillyard.sandbox.policy import Policy
from skillyard.sandbox.pool import Sandboxes
from skillyard.sandbox.readable import host_programs
from skillyard.sandbox.select import select_sandbox
from skillyard.testing import ScriptedModel, call

TRUE, COMMANDS, REPEATS = ("/bin/bash", "-c", "true"), 200, 7


def cpu_ms(work: Callable[[], object]) -> float:
    def spent() -> float:
        whose = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        return sum(sum(resource.getrusage(each)[:2]) for each in whose)

    before = spent()
    work()
    return (spent() - before) * 1000 / COMMANDS


def spawned() -> None:
    for _ in range(COMMANDS):
        os.waitpid(os.posix_spawn(TRUE[0], TRUE, {}), 0)


def forked() -> None:
    code = f"""if True:
        import os
        for _ in range({COMMANDS}):
            if not os.fork():
                os.execve({TRUE[0]!r}, {TRUE}, {{}})
            os.wait()
    """
    subprocess.run([host_programs().python, "-I", "-S", "-c", code], check=True)


async def supervised(backend: str, policy: Policy) -> None:
    async with aclosing(Sandboxes(await select_sandbox(backend))) as sandboxes:
        for _ in range(COMMANDS):
            assert (await sandboxes.run(TRUE, policy)).exit_code == 0


def in_a_run() -> None:
    model = ScriptedModel(*[call("bash", command="true")] * COMMANDS, "Done.")
    with Skillyard(model, sandbox="bubblewrap", limits={"rounds": COMMANDS + 1}) as yard:
        yard.run("Go.")
    assert model.requests[-1].messages[-1].text == "[exit code 0]"


def main(folder: Path) -> None:
    os.environ["SKILLYARD_HOME"] = str(folder / "home")
    programs = host_programs()
    places = {"cwd": folder, "readable": programs.readable, "writable": (folder,), "tmp": folder}
    (cache := folder / "cache").mkdir()
    policy = Policy(**places, environment={}, timeout_s=9, limits=Limits())
    with_cache = replace(policy, caches=(cache,))
    layers: dict[str, Callable[[], object]] = {
        "bash -c true": spawned,
        "forked by a bare Python": forked,
        "under a supervisor": lambda: asyncio.run(supervised("none", policy)),
        "in bubblewrap, with mounts of its own": lambda: asyncio.run(
            supervised("bubblewrap", with_cache)
        ),
        "as a tool call, with the ledger": in_a_run,
    }
    samples = [[cpu_ms(work) for work in layers.values()] for _ in range(REPEATS)]
    for name, own in zip(layers, zip(*samples, strict=True), strict=True):
        print(f"{statistics.median(own):5.1f} ms  {name}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch).resolve())
