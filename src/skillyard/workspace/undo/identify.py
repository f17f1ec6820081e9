"""Gives an id to each file that a scan found, and keeps the contents that nothing else holds."""

import os
import stat
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from skillyard.core.aio import interruptible
from skillyard.core.errors import SkillyardError
from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.limits import Limits
from skillyard.workspace.git.index import ENTRY
from skillyard.workspace.guard import is_under
from skillyard.workspace.guard.hidden import is_secret
from skillyard.workspace.undo.contents import Contents, id_of, reading
from skillyard.workspace.undo.first_scan import FirstScan
from skillyard.workspace.undo.scan import Found, Scan
from skillyard.workspace.undo.snapshot import AN_OBJECT, Snapshot, State, object_name


def locate(roots: Sequence[str], path: str) -> tuple[SafeDir, str]:
    """Return the root that holds an absolute path, and the path within that."""
    root = next(each for each in roots if f"{path}/".startswith(f"{each}/"))
    return SafeDir(Path(root), "undo"), path[len(root) + 1 :]


def check_size(sizes: Iterable[int], root: str, limits: Limits) -> None:
    if sum(sizes) > limits.undo_bytes:
        error = limits.exceeded("undo_bytes", f"What must be copied to undo a run in {root}")
        fix = f"Have git ignore the large files, or pass --no-undo. {error.fix}"
        raise SkillyardError("limit", error.message, fix, bad_input=True, reason="undo_bytes")


def untracked_sizes(scan: FirstScan) -> Iterable[int]:
    return (
        f.status.st_size for f in scan.found if not (f.path in scan.others or object_name(f.path))
    )


def by_stamp(scan: Scan) -> None:
    """Tell files apart without reading them, for a run that will not be undone."""
    for each in scan.found:
        each.folder.ids[each.at] = _unread(each)


async def keep_before(
    scan: FirstScan, contents: Contents, last: Snapshot, hidden: Collection[str], limits: Limits
) -> None:
    """Keep all that git does not hold. `last` is the session's last scan, which saves work."""
    check_size(untracked_sizes(scan), scan.roots[0], limits)
    rest = await interruptible(_without_copying, scan, contents, last)
    objects = [each for each in rest if object_name(each.path)]
    check_size((each.status.st_size for each in rest), scan.roots[0], limits)
    await interruptible(_copy, scan.roots, objects, contents, hidden)
    if scan.may_differ and (other := await _held_in_another_form(scan, contents, last)):
        rest += await interruptible(_having, scan.snapshot, other)
        check_size((each.status.st_size for each in rest), scan.roots[0], limits)
    files = [each for each in rest if not object_name(each.path)]
    await interruptible(_copy, scan.roots, files, contents, hidden)


def keep_after(
    scan: Scan,
    contents: Contents,
    hidden: Collection[str],
    exposed: Collection[str],
    limits: Limits,
) -> None:
    """Keep what a patch may show, and git's indexes, which `restore` compares by their entries."""
    room, kept = limits.patch_bytes, []
    for each in sorted(scan.found, key=lambda each: each.status.st_size):
        room -= 0 if "/.git/" in each.path else each.status.st_size
        if object_name(each.path):
            each.folder.ids[each.at] = AN_OBJECT
        elif each.path.endswith("/index") or (room >= 0 and "/.git/" not in each.path):
            kept.append(each)
        else:
            each.folder.ids[each.at] = _hashed(scan.roots, each)
    new = (f.path for f in kept if not is_under(f.path, exposed) and _holds_keys(scan.roots, f))
    _copy(scan.roots, kept, contents, {*hidden, *new})


async def _held_in_another_form(scan: FirstScan, contents: Contents, last: Snapshot) -> set[bytes]:
    """Find the ids for which git has other line ends, a pointer of Git LFS, or nothing at all."""
    known = {pair for each in last.values() for pair in zip(each.stamps, each.ids, strict=True)}
    entries = ENTRY.iter_unpack(b"".join(scan.held))
    held = [(id, size) for s, ns, _, size, id, _ in entries if (s * 10**9 + ns, id) not in known]
    sizes = await contents.sizes([id for id, _ in held]) if held else []
    return {id for (id, size), its in zip(held, sizes, strict=True) if its != b"%d" % size}


def _without_copying(scan: FirstScan, contents: Contents, last: Snapshot) -> list[Found]:
    """Identify the files that are kept already, and return the others."""
    rest, earlier = [], dict[bytes, dict[bytes, State]]()
    for each in scan.found:
        folder, _, name = os.fsencode(each.path).rpartition(b"/")
        if folder not in earlier:
            earlier[folder] = last[folder].files() if folder in last else {}
        old, entry, status = earlier[folder].get(name), scan.others.get(each.path), each.status
        if (its_name := object_name(each.path)) and contents.link(each.path, its_name):
            each.folder.ids[each.at] = AN_OBJECT
        elif old and old.stamp == status.st_ctime_ns and contents.has(old.id):
            each.folder.ids[each.at] = old.id
        elif entry and (id := _hashed_if_held(scan.roots, each, entry)):
            each.folder.ids[each.at] = id
            scan.held.append(entry)
        else:
            rest.append(each)
    return rest


def _hashed_if_held(roots: Sequence[str], file: Found, entry: bytes) -> bytes | None:
    """Return the id of a file that was only touched, or copied with its repository."""
    _, _, _, size, id, _ = ENTRY.unpack(entry)
    return id if size == file.status.st_size and _hashed(roots, file) == id else None


def _having(snapshot: Snapshot, ids: set[bytes]) -> list[Found]:
    """Find again the tracked files with these ids."""
    found = []
    for key, folder in snapshot.items():
        for at, (name, state) in enumerate(folder.files().items()):
            if state.id in ids:
                with suppress(OSError):
                    path = os.fsdecode(key + b"/" + name)
                    found.append(Found(path, os.lstat(path), folder, at))
    return found


def _copy(
    roots: Sequence[str], found: list[Found], contents: Contents, hidden: Collection[str]
) -> None:
    """Copy the files. One that is hidden, or cannot be read, gets an id and no copy."""
    with contents.copying() as copy:
        for each in found:
            id, name = None, object_name(each.path)
            with suppress(FileNotFoundError, PermissionError):
                if each.path not in hidden:
                    with reading(*locate(roots, each.path), each.status.st_mode) as (size, chunks):
                        id = copy(size, chunks, name)
            each.folder.ids[each.at] = AN_OBJECT if name else id or _hashed(roots, each)


def _holds_keys(roots: Sequence[str], file: Found) -> bool:
    if not (stat.S_ISREG(file.status.st_mode) and is_secret(name := os.path.basename(file.path))):
        return False
    with suppress(OSError), reading(*locate(roots, file.path), file.status.st_mode) as (_, chunks):
        return is_secret(name, next(iter(chunks), b""))
    return True


def _hashed(roots: Sequence[str], file: Found) -> bytes:
    with suppress(OSError), reading(*locate(roots, file.path), file.status.st_mode) as contents:
        return id_of(*contents)
    return _unread(file)


def _unread(file: Found) -> bytes:
    return b"@%d" % file.status.st_ctime_ns
