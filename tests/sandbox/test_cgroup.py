"""A command sees the limits of our own cgroup, and nothing else of its tree."""

import pytest

from skillyard.sandbox import cgroup, readable
from tests.support.backends import SET_UPS
from tests.support.boxes import Box, printed
from tests.support.files import write_files


@pytest.mark.parametrize("set_up", SET_UPS)
@pytest.mark.parametrize(
    ("membership", "file", "usual"),
    [
        ("0::/ours", "ours/cpu.max", "cpu.max"),
        ("2:cpu,cpuacct:/docker/1f", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_quota_us"),
    ],
)
def test_only_our_own_limits_can_be_read(set_up, membership, file, usual, tmp_path, monkeypatch):
    box = Box(set_up, tmp_path)
    others = {"theirs/cpu.max": "theirs", "cgroup.procs": "1", "ours/cgroup.procs": "2"}
    tree = write_files(tmp_path / "cgroup", {file: "50000", "membership": membership, **others})
    monkeypatch.setattr(cgroup, "ROOT", tree)
    monkeypatch.setattr(cgroup, "MEMBERSHIP", tree / "membership")
    monkeypatch.setattr(readable, "_last_scan", None)
    # In a cgroup namespace of its own, a program takes itself to be at the top.
    limit = usual if box.has_namespaces else file
    line = f"cd {tree}; echo 1 > {limit}; cat {limit} {' '.join(others)}; true"
    assert printed(box.bash(line)) == "50000"
