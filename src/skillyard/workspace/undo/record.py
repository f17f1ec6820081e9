"""One run's record of the user's folder: a snapshot while it is open, and then edits. No I/O."""

import os
import stat
from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from skillyard.core.fs.safe_dir import is_generated
from skillyard.core.fs.tree import is_virtual_environment
from skillyard.core.results import Change
from skillyard.core.text import well_formed
from skillyard.workspace.undo.scan import Rules
from skillyard.workspace.undo.snapshot import (
    AN_OBJECT,
    Edit,
    Snapshot,
    is_same,
)


class Record(msgspec.Struct):
    roots: list[bytes]
    rules: Rules
    hidden: set[bytes] = set()
    edits: list[Edit] = []
    before: Snapshot | None = None
    """None once it is closed."""
    objects: set[str] = set()
    """The names of git's objects that it needs."""
    is_undone: bool = False
    kept: list[str] = []
    """The names of the files that the undo left alone."""
    incomplete: set[bytes] = set()
    """The ignored paths under which some files may not have been kept for a rescue."""

    @property
    def folders(self) -> list[str]:
        """The workspace, and then any folders of its repository that lie outside it."""
        return [os.fsdecode(root) for root in self.roots]

    def name_of(self, edit: Edit) -> str:
        return os.fsdecode(os.path.relpath(edit.path, self.roots[0]))

    def listed(self) -> Iterator[tuple[str, Edit]]:
        """Yield the edits of files that a person would want to see, with their names."""
        for edit in self.edits:
            if edit.is_listed and not edit.is_late and any(edit.files):
                yield os.fsdecode(edit.path[len(self.roots[0]) + 1 :]), edit

    def made(self) -> dict[str, bool]:
        """Name the listed files that are there now. Each is True unless it is a link."""
        return {name: stat.S_ISREG(new.mode) for name, e in self.listed() if (new := e.files[1])}

    def old_ids(self) -> set[bytes]:
        """Name the contents that an undo needs."""
        return {old.id for edit in self.edits if (old := edit.files[0])} - {AN_OBJECT}

    def changes(self) -> list[Change]:
        return [
            Change(well_formed(name), "changed" if old and new else "added" if new else "deleted")
            for name, edit in self.listed()
            for old, new in [edit.files]
        ]

    def closed_with(self, later: Iterable[Edit]) -> "Record":
        """Return the record closed, with `later` edits. A user's change in between is kept."""
        edits = {edit.path: edit for edit in self.edits}
        for edit in later:
            earlier = edits.pop(edit.path, None)
            if earlier and is_same(earlier.new, edit.old) and not earlier.is_late:
                edit = replace(edit, old=earlier.old)
            if not is_same(edit.old, edit.new):
                edits[edit.path] = edit
        return replace(self, edits=_with_listing(self.roots[0], edits), before=None)


def _with_listing(root: bytes, edits: dict[bytes, Edit]) -> list[Edit]:
    """Sort the edits, and mark those that are not listed."""
    made = {path for path, edit in edits.items() if edit.new and not edit.old}
    quiet = {
        path if is_generated(os.fsdecode(name)) else folder
        for path in made
        for folder, _, name in [path.rpartition(b"/")]
        if is_generated(os.fsdecode(name))
        or (folder in made and is_virtual_environment([os.fsdecode(name)]))
    }
    inside, marked = root + b"/", []
    for path in sorted(edits):
        is_gits = not path.startswith(inside) or b"/.git/" in path[len(inside) - 1 :] + b"/"
        if is_gits or os.path.dirname(path) in quiet:
            quiet.add(path)
        marked.append(replace(edits[path], is_listed=path not in quiet))
    return marked
