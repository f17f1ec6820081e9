"""Measures an eval's own CPU for each attempt: at 100, and at 1,000 with two kills on the way.

    python benchmarks/evals.py

An attempt is one reply of a mock model, and a check for a phrase. Each eval has its own ledger.
The CPU is that of all its processes, less what each takes to start, which an eval of two attempts
shows. The exit status is 1 if a target is missed.
"""

import asyncio
import json
import os
import resource
import sys
import tempfile
from pathlib import Path

from mock_model import handler

SMALL, LARGE, PARALLEL, MOST_RATIO = 100, 1_000, 4, 1.2
PROGRAM = f"""
import sys, skillyard
yard = skillyard.Skillyard("openai-chat:mock", base_url=sys.argv[1], skill_dirs=["skills"])
if known := yard.evals.list():
    result = yard.evals.resume(known[0].eval_id, parallel={PARALLEL})
else:
    result = yard.evals.run("door", attempts=1, parallel={PARALLEL})
assert (result.status, result.errors, result.lift.value) == ("completed", 0, 1)
"""


def write_skill(folder: Path, cases: int) -> None:
    check = {"type": "contains_phrase", "phrase": "swordfish"}
    evals = [{"id": n, "prompt": f"Question {n}.", "assertions": [check]} for n in range(cases)]
    (folder / "evals").mkdir(parents=True)
    (folder / "evals/evals.json").write_text(json.dumps({"evals": evals}))
    (folder / "SKILL.md").write_text("---\nname: door\ndescription: Opens.\n---\nSay swordfish.\n")


def cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


async def measure(attempts: int, kills: tuple[int, ...] = ()) -> tuple[float, int]:
    """Return the CPU seconds, and the model's calls. It is killed at each call in `kills`."""
    calls, before = 0, cpu_of_children()

    def reply(_: int, request: bytes) -> str:
        nonlocal calls
        if (calls := calls + 1) in kills:
            process.kill()
        return "swordfish" if b"swordfish" in request else "No idea."

    async with await asyncio.start_server(handler(reply), "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        with tempfile.TemporaryDirectory() as folder:
            write_skill(Path(folder, "skills/door"), attempts // 2)
            env = os.environ | {"SKILLYARD_HOME": f"{folder}/home"}
            for expected in (*[-9] * len(kills), 0):
                process = await asyncio.create_subprocess_exec(
                    sys.executable, "-c", PROGRAM, url, cwd=folder, env=env
                )
                assert await process.wait() == expected
    return cpu_of_children() - before, calls


async def main() -> int:
    await measure(2)  # to warm the caches
    start, _ = await measure(2)
    small = ((await measure(SMALL))[0] - start) / (SMALL - 2)
    seconds, calls = await measure(LARGE, kills=(LARGE // 3, 2 * LARGE // 3))
    large = (seconds - 3 * start) / (LARGE - 6)
    print(f"{SMALL:,} attempts: {1000 * small:.1f} ms of CPU each")
    print(f"{LARGE:,} attempts, killed twice: {1000 * large:.1f} ms each, {calls:,} model calls")
    print(f"Ratio: {large / small:.2f} (at most {MOST_RATIO})")
    return int(large / small > MOST_RATIO or calls > LARGE + 2 * PARALLEL)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
