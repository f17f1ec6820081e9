"""The `Installer` protocol, and how an installer's program is run on the host."""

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
_END_WITH_US = 'exec 3<&0; (read _ <&3; kill -9 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'
_UNSATISFIABLE = re.compile(
    r"No solution found|URL dependenc|Cannot solve the request"
    r"|code (E404|ETARGET|ENOVERSIONS|ERESOLVE|EBADPLATFORM|EINVALID\w+|EALLOW\w+)"
    r"|command false "  # what npm is given for git
)
_LOGIN = re.compile(r"401 Unauthorized|403 Forbidden|code E40[13]|code ENEEDAUTH")
# What to do about a failure, by a sign in the installer's errors.
_ADVICE = {
    "builder error": "Check SSL_CERT_FILE and your proxy settings.",  # py-rattler's word for them
    "--index-strategy": (
        "A package is taken only from the first index that has its name, and that index lacks this"
        " version. If you trust all your indexes, set UV_INDEX_STRATEGY=unsafe-first-match."
    ),
    "no usable wheels": (
        "It is published only as source. Skillyard builds nothing, even pure Python, since a build"
        " runs the package's code outside the sandbox. Use a version that has a wheel, or build one"
        " yourself and name its folder in UV_FIND_LINKS."
    ),
}
_NOISE = re.compile(
    r"npm (warn|notice)|complete log|Log files|Note that you can|tarball, folder|--index-strategy"
)


class Installer(Protocol):
    """Resolves packages to a lock, and installs a lock: text with every version and no URL."""

    def identity(self) -> tuple[str, ...]:
        """What an environment depends on, other than its packages."""

    async def resolve(self, packages: Sequence[Package], preferred: Sequence[Package] = ()) -> str:
        """Choose versions. `preferred` are exact ones to keep; they never add a package."""

    async def install(self, lock: str, folder: Path) -> None:
        """Fill an empty folder, which is renamed afterwards. Nothing of a package may run."""

    def versions(self, lock: str, folder: Path | None) -> tuple[str, ...]:
        """List a lock's packages, or those in `folder`: npm's lock covers other platforms too."""


class InstallFailed(SkillyardError):
    """A failed install. `unsatisfiable` means that the packages are at fault, not the network."""

    def __init__(self, reason: str, fix: str = "", *, unsatisfiable: bool = False) -> None:
        usual = (
            "Check the names and versions. A package must need no building."
            if unsatisfiable
            else "Check the network, and the index that uv, pip, npm or conda is set to use."
        )
        super().__init__("install_failed", reason, fix or usual)
        self.unsatisfiable = unsatisfiable


async def run(argv: Sequence[str | Path], cwd: Path, environment: Mapping[str, str]) -> str:
    """Run an installer and return what it printed, or raise `InstallFailed`."""
    theirs, ours = os.pipe()
    with open(theirs, "rb") as stdin, open(ours, "wb") as keep_alive:
        process = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _END_WITH_US, "installer", *argv),
            cwd=cwd,
            env=environment,
            stdin=stdin,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        try:
            printed, errors = await process.communicate()
        finally:
            keep_alive.close()
            status = await process.wait()
    if status:
        raise _failure(errors.decode(errors="replace"), status)
    return printed.decode(errors="replace")


def _failure(stderr: str, status: int) -> InstallFailed:
    check_room(stderr)
    words = " ".join(stderr.split())  # uv wraps its lines
    if login := _LOGIN.search(words):  # first, since uv then also says that it found no solution
        reason = f"The index refused the login ({login[0]})."
        return InstallFailed(reason, "Check your credentials for the index.")
    reason = _summary(stderr) or f"The installer ended with status {status}"
    advice = next((advice for sign, advice in _ADVICE.items() if sign in words), "")
    return InstallFailed(f"{reason}.", advice, unsatisfiable=bool(_UNSATISFIABLE.search(words)))


def _summary(stderr: str) -> str:
    """Shorten an installer's errors for a model, without URLs, which may hold a token."""
    text = "\n".join(line for line in stderr.splitlines() if not _NOISE.search(line))
    text = re.sub(r"(?m)^npm (error|ERR!)( 404)?|^\s*(error|cause):|[×╰├│─▶]", "", text)
    text = re.sub(r"[\w+]+://[^\s`]+", "<url>", text)
    text = re.sub(r"`[^`\n]*/[^`\n]*`|(?<![\w@>])[.~]*/[^\s`'\"]+", "<path>", text)
    return shorten(text, 500).rstrip(".")
