"""The `Installer` seam, and how an installer's program is run on the host."""

import asyncio
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from skillyard.core.errors import SkillyardError
from skillyard.core.text import shorten
from skillyard.packages.cache import check_room
from skillyard.packages.names import Package

# Ends the process group once our end of its input closes: when we are done, cancelled or killed.
_TETHER = 'exec 3<&0; (read _ <&3; kill -9 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'
_UNSATISFIABLE = re.compile(
    r"No solution found|URL dependenc"
    r"|code (E404|ETARGET|ENOVERSIONS|ERESOLVE|EBADPLATFORM|EINVALID\w+|EALLOW\w+)"
    r"|command false "  # what npm is given for git
)
_NOISE = re.compile(
    r"npm (warn|notice)|complete log|Log files|Note that you can|tarball, folder|--index-strategy"
)


class Installer(Protocol):
    """A lock is text that names every version, and holds no address."""

    def identity(self) -> tuple[str, ...]:
        """What an environment depends on, other than its packages."""

    async def resolve(self, packages: Sequence[Package]) -> str: ...

    async def install(self, lock: str, folder: Path) -> None:
        """Fill an empty folder, which is renamed afterwards. Nothing of a package may run."""

    def versions(self, lock: str, folder: Path) -> tuple[str, ...]:
        """Those of the lock that are installed: npm's covers other platforms too."""


class InstallFailed(SkillyardError):
    """`unsatisfiable`: the index answered, and the packages asked for are at fault."""

    def __init__(self, reason: str, fix: str = "", *, unsatisfiable: bool = False) -> None:
        usual = (
            "Check the names and versions. A package must need no building."
            if unsatisfiable
            else "Check the network, and the index that uv, pip or npm is set to use."
        )
        super().__init__("install_failed", reason, fix or usual)
        self.unsatisfiable = unsatisfiable


async def run(argv: Sequence[str | Path], cwd: Path, environment: Mapping[str, str]) -> str:
    """What it printed, or `InstallFailed`."""
    theirs, ours = os.pipe()
    with open(theirs, "rb") as tether, open(ours, "wb") as hold:
        process = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _TETHER, "installer", *argv),
            cwd=cwd,
            env=environment,
            stdin=tether,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        try:
            printed, errors = await process.communicate()
        finally:
            hold.close()
            status = await process.wait()
    if status:
        said = errors.decode(errors="replace")
        check_room(said)
        reason = _presentable(said) or f"The installer ended with status {status}"
        raise InstallFailed(f"{reason}.", unsatisfiable=bool(_UNSATISFIABLE.search(said)))
    return printed.decode(errors="replace")


def _presentable(said: str) -> str:
    """For a model to read. Whole URLs go, since a token can be anywhere in one."""
    text = "\n".join(line for line in said.splitlines() if not _NOISE.search(line))
    text = re.sub(r"(?m)^npm (error|ERR!)( 404)?|^\s*(error|cause):|[×╰├│─▶]", "", text)
    text = re.sub(r"[\w+]+://[^\s`]+", "<url>", text)
    text = re.sub(r"`[^`\n]*/[^`\n]*`|(?<![\w@>])[.~]*/[^\s`'\"]+", "<path>", text)
    return shorten(text, 500).rstrip(".")
