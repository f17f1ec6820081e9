"""Puts back what a record's edits replaced. Each step is atomic, so a killed undo can run again."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from errno import EEXIST, EISDIR, ELOOP, ENOENT, ENOTDIR, ENOTEMPTY
from pathlib import Path

from skillyard.core.errors import SkillyardError
from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.fs.write import PARTIAL
from skillyard.core.text import well_formed
from skillyard.workspace.git.index import is_staged_alike
from skillyard.workspace.git.repository import read_small
from skillyard.workspace.set_aside import set_aside
from skillyard.workspace.undo.contents import Contents, id_of, reading
from skillyard.workspace.undo.identify import locate
from skillyard.workspace.undo.record import Record
from skillyard.workspace.undo.snapshot import AN_OBJECT, Edit, State, is_same, object_name

# Something of the user's is in the way, or we have no copy.
_LEAVE_ALONE = (ENOENT, ENOTDIR, EISDIR, ELOOP, ENOTEMPTY, EEXIST)
_IN_GIT = re.compile(rb"(.*/\.git)/.+", re.S)


class Restore:
    """One undo. A file that it removes or replaces goes to `aside`, as it may be the only copy."""

    def __init__(self, record: Record, contents: Contents, aside: Path) -> None:
        self._aside = aside
        self._record, self._contents, self._roots = record, contents, record.folders
        self._restored: list[Edit] = []
        self._kept: list[Edit] = []
        self._modes: dict[bytes, int] = {}
        """The mode that each folder is to end with."""
        self._opened: set[bytes] = set()
        self._made = {edit.path for edit in record.edits if not edit.old}
        self._inside = tuple(root + b"/" for root in record.roots)

    def run(self) -> tuple[list[str], list[str]]:
        """Return the names of what was put back, and of what was left alone."""
        try:
            todo = self._plan()
            for edit in reversed(todo):  # What is in a folder comes before the folder.
                with self._step(edit):
                    self._remove(edit)
            kept = {edit.path for edit in self._kept}
            for edit in (edit for edit in todo if edit.path not in kept):
                with self._step(edit):
                    self._put_back(edit)
        finally:
            for path, mode in sorted(self._modes.items(), reverse=True):
                with suppress(OSError):
                    area, inner = self._locate(path)
                    area.chmod(inner, mode)
        # A new folder stays only for what is in it, which is named already or is ignored.
        named = (edit for edit in self._kept if edit.old or edit.files[1])
        return self._names(self._restored), self._names(named)

    def _plan(self) -> list[Edit]:
        """Find the edits that are still as the run left them."""
        todo, theirs = list[Edit](), list[Edit]()
        for edit in self._record.edits:
            self._open_folder(os.path.dirname(edit.path))
            now = self._state(edit.path)
            if self._is_as(edit, edit.old, now):
                continue
            is_ours = self._is_as(edit, edit.new, now) or _is_halfway(edit, now)
            (todo if is_ours and not edit.is_late else theirs).append(edit)
        bound = self._bound_to(theirs)
        self._kept = [*theirs, *(edit for edit in todo if edit.path.startswith(bound))]
        return [
            edit
            for edit in todo
            if not edit.path.startswith(bound) and not self._is_new_object(edit)
        ]

    def _bound_to(self, theirs: list[Edit]) -> tuple[bytes, ...]:
        """Return the prefixes of git's files that must stay because of the user's own changes."""
        edits, bound = {edit.path: edit for edit in self._record.edits}, list[bytes]()
        changed = {edit.path for edit in theirs}
        folders = {m[1] for path in edits if (m := _IN_GIT.fullmatch(path))}
        for git in {*folders, *self._record.roots[1:]}:
            whole = edits.get(git)
            if whole and not (whole.old and whole.new):  # The run made or removed the repository.
                is_in_use = any(path.startswith(git + b"/") for path in changed)
                bound += [git + b"/"] if is_in_use else []
            if git + b"/packed-refs" in changed:  # A loose ref would hide a newer packed one.
                bound += [git + b"/refs/"]
            branch = read_small(Path(os.fsdecode(git), "HEAD")).removeprefix(b"ref: ").strip()
            if branch and any(path.endswith(b"/" + branch) for path in changed):
                bound += [git + b"/HEAD"]
        return tuple(bound)

    def _is_new_object(self, edit: Edit) -> bool:
        """Whether it is a new git object in an old repository. Later commits may need it."""
        store = edit.path.rpartition(b"/objects/")[0] + b"/objects"
        return bool(edit.new and edit.new.id == AN_OBJECT) and store not in self._made

    def _is_as(self, edit: Edit, state: State | None, now: State | None) -> bool:
        if not (state and now) or is_same(state, now):
            return is_same(state, now)
        if state.id == now.id == AN_OBJECT or state.id == b"@%d" % now.stamp:  # neither was read
            return True
        if edit.path.endswith(b"/index") and not edit.is_listed and stat.S_ISREG(now.mode):
            with suppress(OSError):
                area, inner = self._locate(edit.path)
                versions = self._contents.chunks(state.id), area.chunks(inner)
                return is_staged_alike(*map(b"".join, versions))
        return False

    def _state(self, path: bytes) -> State | None:
        area, inner = self._locate(path)
        if not (status := area.stat(inner)):
            return None
        mode, id = status.st_mode, b""
        if object_name(os.fsdecode(path)):
            id = AN_OBJECT
        elif not stat.S_ISDIR(mode):
            with suppress(OSError), reading(area, inner, mode) as contents:
                id = id_of(*contents)
        return State(mode, id, status.st_ctime_ns)

    def _remove(self, edit: Edit) -> None:
        """Take away what the run made, unless the old one can simply replace it."""
        area, inner = self._locate(edit.path)
        if not edit.new or (edit.old and edit.old.is_folder == edit.new.is_folder):
            return
        if old := edit.files[0]:
            self._chunks(edit, old)  # without it, nothing is taken away
        if edit.new.is_folder:
            area.remove_folder(inner)
            self._modes.pop(edit.path, None)
        elif (there := area.stat(inner)) and not stat.S_ISDIR(there.st_mode):
            self._set_aside(edit)
            area.unlink(inner)

    def _put_back(self, edit: Edit) -> None:
        (area, inner), old = self._locate(edit.path), edit.old
        if old and old.is_folder:
            area.make_folder(inner, 0o700)
            self._modes[edit.path] = old.mode
        elif old:
            new = os.path.join(os.path.dirname(inner), f"{PARTIAL}undo-new")
            if stat.S_ISLNK(old.mode):
                area.link(new, os.fsdecode(b"".join(self._chunks(edit, old))))
            else:
                # By its index's time, git knows which files may have changed unseen.
                time = old.stamp if inner.endswith("index") and not edit.is_listed else None
                area.write(new, self._chunks(edit, old), 0o600, durable=True, mtime_ns=time)
                area.chmod(new, old.mode)
            try:
                self._set_aside(edit)
                area.rename(new, os.path.basename(inner))
            finally:
                area.unlink(new)
        self._restored.append(edit)

    def _set_aside(self, edit: Edit) -> None:
        area, inner = self._locate(edit.path)
        name = inner if edit.path.startswith(self._inside[0]) else f".git-outside/{inner}"
        if (there := area.stat(inner)) and not stat.S_ISDIR(there.st_mode):
            set_aside(area.root / inner, self._aside, name)

    def _chunks(self, edit: Edit, old: State) -> Iterator[bytes]:
        if name := object_name(os.fsdecode(edit.path)):
            return SafeDir(self._contents.objects).chunks(name)
        return self._contents.chunks(old.id)

    def _open_folder(self, folder: bytes) -> None:
        """Make a folder writable for now, and clear it of what a killed undo was writing."""
        if folder in self._opened or not (folder + b"/").startswith(self._inside):
            return
        self._opened.add(folder)
        area, inner = self._locate(folder)
        with suppress(OSError):
            status = area.stat(inner)
            if status and stat.S_ISDIR(mode := status.st_mode) and mode & 0o700 != 0o700:
                self._modes[folder] = mode
                area.chmod(inner, mode | 0o700)
            area.discard_partials(os.path.join(inner, name) for name in area.listing(inner))

    @contextmanager
    def _step(self, edit: Edit) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno and error.errno not in _LEAVE_ALONE:
                message = f"Cannot put back {self._record.name_of(edit)}: {error.strerror}."
                fix = "Mend that, and undo the run again."
                raise SkillyardError("folder_unwritable", message, fix) from None
            self._kept.append(edit)

    def _locate(self, path: bytes) -> tuple[SafeDir, str]:
        return locate(self._roots, os.fsdecode(path))

    def _names(self, edits: Iterable[Edit]) -> list[str]:
        """Name the edited files, and each edited folder that has no edit inside it."""
        parents = {os.path.dirname(edit.path) for edit in self._record.edits}
        return sorted(
            well_formed(self._record.name_of(edit)) + ("" if any(edit.files) else "/")
            for edit in edits
            if (any(edit.files) or edit.path not in parents)
            and not object_name(os.fsdecode(edit.path))
        )


def _is_halfway(edit: Edit, now: State | None) -> bool:
    """Whether a killed undo may have left it so: between a file and a folder, or with no mode."""
    old, new = edit.old, edit.new
    if now and now.is_folder:
        is_made = bool(old and old.is_folder and not (new and new.is_folder))
        return is_made or bool(new and now.mode == new.mode | 0o700)
    return bool(old and new and not now and old.is_folder != new.is_folder)
