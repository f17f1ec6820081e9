"""Lists the mounts that make up the file system of a sandbox with namespaces. It mounts nothing."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

from skillyard.sandbox.policy import Enforcement, Policy
from skillyard.sandbox.readable import System, is_within

TMP = Path("/tmp")

Kind = Literal["read", "write", "empty", "link", "proc", "dev"]


class Mount(msgspec.Struct, frozen=True, array_like=True):
    """One mount. An `empty` folder is read-only, and a `read` with no source is skipped."""

    kind: Kind
    source: Path
    target: Path


def root_mounts(policy: Policy, system: System) -> list[Mount]:
    """List all that exists in the sandbox, with each folder before what is mounted in it."""
    private_files = (path for path in system.private_files if not is_within(path, policy.hidden))
    private_folders = (p for p in system.private_folders if not is_within(p, policy.hidden))
    readable = (path for path in policy.readable if not is_within(path, policy.caches))
    # Of two mounts on one path, the later entry wins.
    mounts = [
        *_in_place("read", *system.folders, system.etc),
        *(Mount("link", target, name) for name, target in system.links.items()),
        *(Mount("read", file, usual) for usual, file in system.limit_files.items()),
        *(Mount("read", Path(os.devnull), path) for path in private_files),
        *_in_place("empty", *private_folders, *policy.hidden, *tmp_placeholders(policy)),
        *_in_place("proc", Path("/proc")),
        *_in_place("dev", Path("/dev")),
        Mount("write", policy.tmp, TMP),
        *_in_place("read", *readable, *policy.caches),
        *_in_place("write", *policy.writable, policy.tmp),
        *(Mount("write" if m.writable else "read", m.host, m.inside) for m in policy.moved),
    ]
    by_target = {mount.target: mount for mount in mounts}
    for outer in mounts:
        for inner in _guarded(outer, policy):
            _add_pinned(inner, by_target)
    return [by_target[target] for target in sorted(by_target, key=str)]


def command_mounts(policy: Policy) -> list[Mount]:
    """List one command's further mounts: its own packages, and its read-only folders."""
    given = (path for path in policy.readable if is_within(path, policy.caches))
    caches = filter(os.path.isdir, policy.caches)
    return [*_in_place("empty", *caches), *_in_place("read", *given, *policy.read_only)]


def protectable(policy: Policy) -> Policy:
    """Drop the protected and masked paths that cannot be mounted: missing ones, and links."""

    def real(paths: tuple[Path, ...]) -> tuple[Path, ...]:
        return tuple(p for p in paths if os.path.exists(p) and os.path.realpath(p) == str(p))

    return msgspec.structs.replace(
        policy, protected=real(policy.protected), masked=real(policy.masked)
    )


def enforced_by_mounts(policy: Policy, warnings: list[str]) -> Enforcement:
    is_held = protectable(policy).protected == policy.protected
    return Enforcement.without([] if is_held else ["protected"], warnings)


def tmp_placeholders(policy: Policy) -> list[Path]:
    """Return each /tmp/NAME that has a path of the policy below it, to be mounted empty.

    The sandbox's /tmp is a folder that commands write to. This keeps mount points out of it.
    """
    paths = {*policy.readable, *policy.caches, *policy.writable, policy.tmp}
    paths |= {each.inside for each in policy.moved}
    if TMP in paths:
        return []
    names = {path.parts[2] for path in paths if path.parts[:-1][:2] == TMP.parts}
    return sorted({TMP / name for name in names} - paths)


def _in_place(kind: Kind, *paths: Path) -> list[Mount]:
    return [Mount(kind, path, path) for path in paths]


def _guarded(outer: Mount, policy: Policy) -> Iterator[Mount]:
    """Yield a mount for each protected or masked path that `outer` would give."""
    for path in policy.protected if outer.kind == "write" else ():
        if is_within(path, [outer.source]):
            yield Mount("read", path, outer.target / path.relative_to(outer.source))
    for path in policy.masked if outer.kind in ("read", "write") else ():
        if is_within(path, [outer.source]):
            kind: Kind = "empty" if os.path.isdir(path) else "read"
            yield Mount(kind, Path(os.devnull), outer.target / path.relative_to(outer.source))


def _add_pinned(mount: Mount, by_target: dict[Path, Mount]) -> None:
    """Add a mount, and make mount points of the writable folders above it, so none is renamed."""
    outer = None
    for folder in reversed(mount.target.parents):
        outer = by_target.get(folder, outer)
        if outer and outer.kind == "write":
            source = outer.source / folder.relative_to(outer.target)
            by_target[folder] = Mount("write", source, folder)
    is_read_only = (there := by_target.get(mount.target)) and there.kind == "read"
    if not is_read_only or mount.source == Path(os.devnull):
        by_target[mount.target] = mount
