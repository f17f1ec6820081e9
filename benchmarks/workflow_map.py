"""Measures how the cost of a map with a trivial tool grows from 1,000 items to 10,000.

    python benchmarks/workflow_map.py

Each run has its own process and ledger. A figure is the median of three runs, and memory is the
growth of the peak resident size over the run. The exit status is 1 if a target is missed.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

from skillyard import Skillyard

SMALL, LARGE, REPEATS = 1_000, 10_000, 3
MOST_RATIO, MOST_CPU_MS = 12, 3

CALL = {"node": "call", "label": "double", "via": "tool", "tool": "double", "deadline_s": 60}
DOCUMENT: dict[str, Any] = {
    "v": 2,
    "name": "doubles",
    "schemas": {"Number": {"type": "integer"}, "Numbers": {"type": "array"}},
    "output": {"schemaId": "Numbers", "path": "doubles"},
    "root": {
        "node": "map",
        "label": "all",
        "itemsPath": "numbers",
        "as": "doubles",
        "body": CALL | {"args": {"number": "{item}"}, "out": "Number", "as": "double"},
    },
}


def double(number: int) -> int:
    return 2 * number


def peak_mib() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def measure(items: int) -> dict[str, float]:
    with Skillyard(tools=[double], skill_dirs=[], limits={"workflow_tool_calls": items}) as yard:
        yard.workflows.run(DOCUMENT, {"numbers": [0]})  # imports would flatter the ratios
        memory, cpu, wall = peak_mib(), time.process_time(), time.perf_counter()
        result = yard.workflows.run(DOCUMENT, {"numbers": list(range(items))})
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        memory = peak_mib() - memory
    assert result.output == list(range(0, 2 * items, 2)), result.error
    return {"wall s": wall, "CPU s": cpu, "memory MiB": memory}


def in_a_process(items: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as home:
        command, env = [sys.executable, __file__, str(items)], os.environ | {"SKILLYARD_HOME": home}
        return dict(json.loads(subprocess.check_output(command, cwd=home, env=env)))


def main() -> bool:
    pairs = [(in_a_process(SMALL), in_a_process(LARGE)) for _ in range(REPEATS)]
    small, large = (
        {name: statistics.median(run[name] for run in runs) for name in runs[0]}
        for runs in zip(*pairs, strict=True)
    )
    print(f"{'items':<12}{SMALL:>8,}{LARGE:>8,}{'ratio':>8}")
    for name in small:
        print(f"{name:<12}{small[name]:8.2f}{large[name]:8.2f}{large[name] / small[name]:8.1f}")
    each = 1000 * large["CPU s"] / LARGE
    print(f"{'CPU ms each':<12}{1000 * small['CPU s'] / SMALL:8.2f}{each:8.2f}")
    return each <= MOST_CPU_MS and all(large[name] <= MOST_RATIO * small[name] for name in small)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(int(sys.argv[1]))))
    else:
        sys.exit(not main())
