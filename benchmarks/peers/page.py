"""Puts a full run's figures, with the machine and the versions, into the page on performance."""

import os
import platform
import re
import subprocess
import textwrap
from collections.abc import Sequence
from pathlib import Path

from benchmarks.peers.contenders import ROOT, versions
from benchmarks.peers.figures import Figure, table

PAGE = ROOT / "docs/explanation/performance.md"


def publish(figures: Sequence[Figure], svg: str) -> None:
    """Replaces the section called Measured."""
    setting = textwrap.fill(
        f"On {_machine()}. The peers are {', '.join(versions())}.", 100, break_on_hyphens=False
    )
    image = "![The table below, as bars](performance.svg)"
    before, heading, rest = PAGE.read_text().partition("## Measured\n")
    after = rest[rest.index("\n## ") :]
    PAGE.write_text(f"{before}{heading}\n{image}\n\n{table(figures)}\n\n{setting}\n{after}")
    PAGE.with_suffix(".svg").write_text(svg)


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    node, bwrap = (subprocess.getoutput(f"{name} --version") for name in ("node", "bwrap"))
    return (
        f"{os.cpu_count()} cores ({model[1] if model else platform.machine()}) and {memory:.0f} GiB"
        f" with Linux {platform.release().partition('-')[0]}, Python {platform.python_version()},"
        f" Node.js {node.removeprefix('v')} and {bwrap},"
        f" at a load average of {os.getloadavg()[1]:.1f}"
    )
