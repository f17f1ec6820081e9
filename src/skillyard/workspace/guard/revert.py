"""Reverts a command's changes to read-only paths that could not be mounted, even after a crash.

We cannot tell a command's change from one that the user made meanwhile, so nothing is deleted.
"""

import json
import math
import os
import re
import secrets
import shutil
import stat
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from skillyard.core.errors import bad_input
from skillyard.core.fs.locks import locked, try_lock
from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.limits import format_size
from skillyard.core.text import some_of
from skillyard.workspace.git.repository import read_small
from skillyard.workspace.guard.hidden import SETTLED_NS, notes_on
from skillyard.workspace.guard.rules import WORK_TREES, Guard, is_under
from skillyard.workspace.set_aside import KEPT_DAYS, aside_folder, make_room

_GRACE_S = 10  # for a command to start, and to be ended
_MOST_BYTES = 64 << 20
# All that `git init` and `git clone` write in a config. None of it runs a program.
_PLAIN_CONFIG = re.compile(
    rb'(\[(core|user|extensions|(remote|branch) "[\w./-]+")\]\n'
    rb"|\t(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|objectformat"
    rb"|precomposeunicode|name|email|url|fetch|remote|merge) = [^\\\r\n]*\n)*"
)


class _Entry(msgspec.Struct, frozen=True):
    mode: int
    data: bytes
    """A file's contents, or a link's target."""
    stamp: tuple[int, ...]


class _Before(msgspec.Struct, frozen=True):
    """A folder's read-only paths as they were before a command."""

    guard: Guard
    paths: list[str]
    entries: dict[str, _Entry]
    above: dict[str, int]
    """The modes of the folders that hold them."""
    until: float = 0
    """When its commands must have ended."""


class Watch:
    """Reverts the changes made while a command runs. What the user changes in between stays."""

    def __init__(self, has_mounts: bool) -> None:
        self._has_mounts, self._running, self._until = has_mounts, 0, 0.0
        self._before: dict[Path, _Before] = {}
        self._notes: list[str] = []
        self._records, self._turn = ExitStack(), threading.Lock()

    def begin(self, guards: Sequence[Guard], seconds: float) -> None:
        """Call it before a command starts, and `end` once that has ended. Both block."""
        with self._turn:
            self._revert()
            last = self._before
            now = {g.root: _note_before(g, self._has_mounts, last.get(g.root)) for g in guards}
            self._before, self._until = now, max(self._until, time.time() + seconds + _GRACE_S)
            with ExitStack() as records:
                for before in now.values():
                    _keep(replace(before, until=self._until), records)
                self._records.close()
                self._records = records.pop_all()
            self._running += 1

    def end(self) -> None:
        with self._turn:
            self._revert()
            self._running -= 1
            if not self._running:
                self._records.close()
                self._until = 0

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, []
        return notes

    def _revert(self) -> None:
        for before in self._before.values() if self._running else ():
            self._notes += _put_back(before, math.inf)


def recover(roots: Iterable[Path]) -> list[str]:
    """Put back what the commands of a killed run changed in these folders, and return the notes."""
    notes = []
    for root in roots:
        records = notes_on(root)
        for file in sorted(records.root.glob("*.before")):
            if not (lock := try_lock(file)):  # its run is alive
                continue
            with lock:
                with suppress(ValueError, FileNotFoundError):  # it was written before any command
                    record = msgspec.convert(
                        json.loads(file.read_bytes()), _Before, dec_hook=lambda kind, it: kind(it)
                    )
                    notes += _put_back(record, record.until)
                file.unlink(missing_ok=True)
    return notes


def _keep(record: _Before, stack: ExitStack) -> None:
    """Write a record, and hold its lock, until `stack` closes. JSON takes any file's name."""
    file = notes_on(record.guard.root).root / f"{secrets.token_hex(8)}.before"
    stack.enter_context(locked(file))
    stack.callback(file.unlink, missing_ok=True)
    file.write_text(json.dumps(record, default=_plain))


def _plain(value: object) -> object:
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    return msgspec.to_builtins(value, enc_hook=str)


def _note_before(guard: Guard, has_mounts: bool, last: _Before | None) -> _Before:
    """Record the paths that are not mounted. Only what changed since `last` is read."""
    files, known = SafeDir(guard.root), last.entries if last else {}
    held = guard.mountable(guard.read_only) if has_mounts else []
    mounted = [str(each.relative_to(guard.root)) for each in held]
    paths = [path for path in guard.read_only if not is_under(path, mounted) and path != WORK_TREES]
    entries, room = {}, _MOST_BYTES
    for path, status in _scan(guard, paths):
        if (room := room - status.st_size) < 0:
            raise bad_input(
                "read_only_too_large",
                f"With {guard.named(path)}, the read-only paths that this sandbox would have to put"
                f" back are over {format_size(_MOST_BYTES)}.",
                f"Use {guard.flag(path)}, or a sandbox with namespaces.",
            )
        is_same = path in known and known[path].stamp == _stamp(status)
        is_settled = time.time_ns() - status.st_ctime_ns > SETTLED_NS
        data = known[path].data if is_same else _data(files, path, status)
        entries[path] = _Entry(status.st_mode, data, _stamp(status) if is_settled else ())
    folders = sorted({str(up) for path in paths for up in Path(path).parents})
    above = {up: found.st_mode for up in folders if (found := files.stat(up))}
    return _Before(replace(guard, listings={}), paths, entries, above)


def _put_back(before: _Before, until: float) -> list[str]:
    """Undo what has changed, and return a note on it. What changed after `until` is the user's."""
    guard, files = before.guard, SafeDir(before.guard.root)
    aside = aside_folder(f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")
    changed, moved, failed = list[str](), list[str](), list[str]()
    _open_folders(before)
    for path, status in list(_scan(guard, before.paths)):
        if is_under(path, moved) or status.st_ctime > until or _may_stay(before, path, status):
            continue
        moved.append(path)
        try:
            _move(files, path, make_room(aside, path))
        except OSError as error:
            failed.append(f"{guard.named(path)} ({error.strerror or 'it cannot be copied'})")
    for path, entry in before.entries.items():
        if not files.stat(path):
            changed += [] if is_under(path, [*moved, *changed]) else [path]
            try:
                _make(files, path, entry)
            except OSError as error:
                failed.append(f"{guard.named(path)} ({error.strerror})")
    return _notes(guard, [*moved, *changed], failed, aside if moved else None)


def _notes(guard: Guard, paths: Sequence[str], failed: list[str], aside: Path | None) -> list[str]:
    if not paths:
        return []
    flags = " ".join(list(dict.fromkeys(map(guard.flag, paths)))[:10])
    kept = f", and is kept for {KEPT_DAYS} days in {aside}" if aside else ""
    note = (
        f"The sandbox keeps {some_of(list(map(guard.named, paths)))} read-only, so what changed"
        f" there during a command was undone{kept}. To allow it, use {flags}."
    )
    return [note, f"Check what could not be put back: {some_of(failed)}."] if failed else [note]


def _scan(guard: Guard, paths: list[str]) -> Iterator[tuple[str, os.stat_result]]:
    """Yield all that is at these paths, or stands for a folder above one. Folders come first."""
    files = SafeDir(guard.root)
    for top in dict.fromkeys(filter(None, map(files.in_the_way, paths))):
        if status := files.stat(top):
            inside = files.walk(top, skip=None) if stat.S_ISDIR(status.st_mode) else ()
            found = [(top, status), *inside]
            yield from (each for each in found if not guard.exposes(guard.root / each[0]))


def _may_stay(before: _Before, path: str, status: os.stat_result) -> bool:
    """Whether it is as it was, or is new and harmless, as what `git init` makes is."""
    root, mode = before.guard.root, status.st_mode
    if old := before.entries.get(path):
        if old.mode != mode or stat.S_ISDIR(mode) or old.stamp == _stamp(status):
            return old.mode == mode
        return status.st_size == len(old.data) and _data(SafeDir(root), path, status) == old.data
    if stat.S_ISDIR(mode):
        holds_exposed = any(is_under(each, [path]) for each in before.guard.exposed)
        return (path == ".git/hooks" or holds_exposed) and mode & 0o700 == 0o700
    if path == ".git/config" and stat.S_ISREG(mode):
        text = read_small(root / path)
        return len(text) == status.st_size and bool(_PLAIN_CONFIG.fullmatch(text))
    return bool(re.fullmatch(r"\.git/hooks/[\w-]+\.sample", path))


def _open_folders(before: _Before) -> None:
    """Restore our access to the parent folders, in case a command took it away."""
    files = SafeDir(before.guard.root)
    for folder in sorted({str(up) for path in before.paths for up in Path(path).parents}):
        path, wanted = files.root / folder, before.above.get(folder, 0o700) & 0o700
        with suppress(OSError, NotImplementedError):  # the second, for a link
            mode = os.lstat(path).st_mode
            if wanted & ~mode and stat.S_ISDIR(mode) and os.path.realpath(path) == str(path):
                os.chmod(path, mode | wanted, follow_symlinks=False)


def _move(files: SafeDir, path: str, to: Path) -> None:
    """Move a path. It first gets a unique name, in case a folder above is swapped for a link."""
    files.rename(path, name := f".set-aside-{secrets.token_hex(8)}")
    renamed = (files.root / path).with_name(name)
    if stat.S_ISDIR(mode := os.lstat(renamed).st_mode):  # only a writable folder can be moved
        os.chmod(renamed, mode | 0o700, follow_symlinks=False)
    shutil.move(renamed, to)


def _make(files: SafeDir, path: str, entry: _Entry) -> None:
    if stat.S_ISDIR(entry.mode):
        files.make_folder(path, stat.S_IMODE(entry.mode))
    elif stat.S_ISLNK(entry.mode):
        files.link(path, os.fsdecode(entry.data))
    elif stat.S_ISREG(entry.mode):
        files.write(path, [entry.data], 0o600)
        with files.open(path) as file:
            os.fchmod(file.fileno(), stat.S_IMODE(entry.mode))


def _data(files: SafeDir, path: str, status: os.stat_result) -> bytes:
    if stat.S_ISLNK(status.st_mode):
        return os.fsencode(files.link_target(path) or "")
    with suppress(OSError), files.open(path) as file:
        return file.read(status.st_size)
    return b""


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
