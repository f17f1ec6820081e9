"""The host's folders that a user gives with `--mount HOST[:INSIDE][:rw]`."""

import os
from pathlib import Path

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.paths import cache_dir, config_dir, data_dir

_FORM = "Write it as HOST[:INSIDE][:rw], where INSIDE starts with a slash."


class MountedFolder(msgspec.Struct, frozen=True):
    host: Path
    inside: Path
    """Where commands and the file tools find it."""
    writable: bool = False

    @classmethod
    def parse(cls, text: str, base: Path = Path("/")) -> "MountedFolder":
        """Read `HOST[:INSIDE][:rw]`. A relative HOST starts from `base`."""
        host, *rest = text.split(":")
        mode = rest.pop() if rest and rest[-1] in ("ro", "rw") else "ro"
        if not host or not text.isprintable():
            raise invalid_mount(f"The mount {text!r} names no folder.", _FORM)
        if rest and os.path.isdir(whole := _absolute(":".join([host, *rest]), base)):
            raise _has_colon(whole)
        if len(rest) > 1 or (rest and not rest[0].startswith("/")):
            raise invalid_mount(f"The mount {text!r} has the wrong form.", _FORM)
        folder = _absolute(host, base)
        return cls(folder, _absolute(rest[0], base) if rest else folder, mode == "rw")

    def __post_init__(self) -> None:
        if ":" in str(self.host):
            raise _has_colon(self.host)

    def __str__(self) -> str:
        inside = f":{self.inside}" if self.is_moved else ""
        return f"{self.host}{inside}{':rw' if self.writable else ''}"

    @property
    def is_moved(self) -> bool:
        return self.inside != self.host

    def resolved(self) -> "MountedFolder":
        """Return it with no link in the host's path."""
        host = Path(os.path.realpath(self.host))
        return MountedFolder(host, self.inside if self.is_moved else host, self.writable)

    def path_inside(self, path: Path) -> Path:
        return self.inside / path.relative_to(self.host)

    def hidden(self) -> list[Path]:
        """List Skillyard's own folders in it, by their paths on the host. No mount gives them."""
        return [each for each in own_folders() if each.is_relative_to(self.host) and each.is_dir()]


def own_folders() -> list[Path]:
    """Return the real paths of Skillyard's data, cache and settings."""
    return sorted({each.resolve() for each in (data_dir(), cache_dir(), config_dir())})


def invalid_mount(message: str, fix: str) -> SkillyardError:
    return bad_input("mount_invalid", message, fix)


def _absolute(path: str, base: Path) -> Path:
    return Path("/", os.path.abspath(base / os.path.expanduser(path)).lstrip("/"))


def _has_colon(folder: Path) -> SkillyardError:
    fix = "Rename it, or mount a folder above it."
    return invalid_mount(f"{folder} cannot be mounted, since its path has a colon.", fix)
