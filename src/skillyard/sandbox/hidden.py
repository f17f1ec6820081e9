"""Keeps the user's folders from commands when they lie in one that commands may read.

In a container's image, a project or a home is often under /usr.
"""

import os
import sysconfig
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from skillyard.core.paths import cache_dir, config_dir, data_dir, project_dirs
from skillyard.sandbox.host import host_programs
from skillyard.sandbox.policy import Policy
from skillyard.sandbox.system import ETC, FOLDERS

_PARTS_OF_A_PREFIX = ("bin", "sbin", "lib", "lib64", "libexec", "include", "share")


def hiding(policy: Policy, more: Iterable[str]) -> Policy:
    """Hide the home, the project, Skillyard's own folders and `more`, but for the programs."""
    folders: list[str | Path] = [
        os.path.expanduser("~"),
        data_dir(),
        cache_dir(),
        config_dir(),
        *more,
    ]
    with suppress(FileNotFoundError):  # the working directory was removed
        folders.append(project_dirs()[-1])
    readable = [*map(Path, FOLDERS), ETC, *host_programs().readable]
    exposed = {
        folder
        for folder in map(_real, filter(os.path.isdir, folders))
        if is_within(folder, readable) and not is_within(folder, policy.writable)
    }
    if not exposed:
        return policy
    needed = _needed()
    hidden = tuple(sorted(exposed - needed))
    kept = sorted(path for path in {*needed, *host_programs().installs} if is_within(path, hidden))
    given = (path for path in (*policy.readable, *kept) if path not in hidden)
    return replace(policy, hidden=hidden, readable=tuple(given))


def is_within(path: Path, folders: Iterable[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


def around(paths: Iterable[Path], hidden: Collection[Path]) -> Iterator[Path]:
    """The largest parts of `paths` that hold nothing hidden, for a backend that can only grant."""
    for path in paths:
        if not any(folder.is_relative_to(path) for folder in hidden):
            yield path
        elif path not in hidden:
            with suppress(OSError):  # A link is judged where it points.
                yield from around((p for p in path.iterdir() if not p.is_symlink()), hidden)


def _needed() -> set[Path]:
    """What programs cannot run without, even if it is the working directory or a user's home."""
    installs = host_programs().installs
    prefixes = (Path("/usr"), Path("/usr/local"), *installs)
    paths: list[str | Path] = [
        *(*FOLDERS, ETC, ETC / "alternatives", ETC / "ssl", sysconfig.get_path("stdlib")),
        f"/usr/lib/{sysconfig.get_config_var('MULTIARCH') or ''}",
        *(prefix / part for prefix in prefixes for part in _PARTS_OF_A_PREFIX),
        *filter(os.path.isfile, installs),
    ]
    return set(map(_real, filter(os.path.exists, paths)))


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))
