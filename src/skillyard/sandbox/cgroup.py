"""Finds the files in which programs look for a container's limits on CPU and memory."""

import os
from contextlib import suppress
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")

# By controller. Version 2 has one tree for all of them, which has no name.
_FILES = {
    "": ("cpu.max", "memory.max", "memory.high", "memory.current"),
    "cpu": ("cpu.cfs_quota_us", "cpu.cfs_period_us"),
    "memory": ("memory.limit_in_bytes", "memory.soft_limit_in_bytes", "memory.usage_in_bytes"),
}


def limit_files() -> dict[Path, Path]:
    """Map the usual path of each file, at the top of its tree, to the file of our own cgroup.

    Only these are given: the rest of a tree names the machine's other services and processes.
    """
    found = {}
    for controller, group in _our_groups().items():
        for name in _FILES.get(controller, ()):
            usual = ROOT / controller / name
            # A container may be shown its own cgroup at the top, and still be told the full name.
            for file in (usual, ROOT / controller / group.lstrip("/") / name):
                if os.path.exists(file):
                    found[usual] = file
    return found


def _our_groups() -> dict[str, str]:
    groups: dict[str, str] = {}
    with suppress(OSError):  # not Linux
        for line in os.fsdecode(MEMBERSHIP.read_bytes()).splitlines():
            _, controllers, group = line.split(":", 2)
            groups |= dict.fromkeys(controllers.split(","), group)
    return groups
