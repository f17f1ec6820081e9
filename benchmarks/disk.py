"""Measures what ten runs on one 20 MiB input leave in the home, and what `gc` then frees.

    python benchmarks/disk.py

Each run has a session of its own, and one command that reads the input. Five are done directly,
and five by a worker, as a served run is. Sizes are those of `du`, taken with Skillyard closed.
The exit status is 1 if the input is there twice, or a lock file is left.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from skillyard import Skillyard, Worker
from skillyard.testing import ScriptedModel, call

INPUT_MIB, RUNS = 20, 10


def report(when: str, home: Path) -> bool:
    mib = int(subprocess.check_output(["du", "-sk", home]).split()[0]) / 1024
    locks = len([*home.glob("locks/*"), *home.glob("*.lock")])
    print(f"{when}: {mib:.1f} MiB, {locks} lock files")
    return mib < 2 * INPUT_MIB and not locks


def main(folder: Path) -> bool:
    os.chdir(folder)
    os.environ["SKILLYARD_HOME"] = str(home := folder / "home")
    Path("input.bin").write_bytes(os.urandom(INPUT_MIB << 20))
    model = ScriptedModel(*[call("bash", command="cksum input.bin"), "Done."] * RUNS)
    with Skillyard(model) as yard:
        for _ in range(RUNS // 2):
            yard.run("Read it.", files=["input.bin"])
            yard.submit("Read it.", files=["input.bin"])
            asyncio.run(Worker(yard).drain())
        assert len(yard.runs.list(status="completed")) == RUNS
    is_met = report(f"After {RUNS} runs", home)
    time.sleep(1)
    with Skillyard(model) as yard:
        yard.gc(older_than="1s")
    return report("After gc", home) and is_met


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        sys.exit(0 if main(Path(name)) else 1)
