"""What a scan notes of a folder, and how two such notes differ. Paths are absolute. No I/O."""

import os
import re
import stat
from collections.abc import Iterator

import msgspec

_OBJECT = re.compile(
    r"/objects/((?:[0-9a-f]{2}/){1,2}[0-9a-f]{38,64}|pack/pack-[0-9a-f]{40,64}\.\w+)\Z"
)
"""A file of git's, or of Git LFS, that is named by its contents and never rewritten."""
AN_OBJECT = b"object"
"""The id that every such file gets, since it is never read."""


class Folder(msgspec.Struct, array_like=True, gc=False):
    """What one folder holds, in columns, which are quick to compare and to store."""

    mode: int
    stamp: int
    """A change time, which no command can set back."""
    names: bytes = b""
    """Its files and links, each ended by a slash."""
    modes: list[int] = []
    stamps: list[int] = []
    ids: list[bytes] = []
    folders: bytes = b""

    def files(self) -> dict[bytes, "State"]:
        states = map(State, self.modes, self.ids, self.stamps)
        return dict(zip(self.names.split(b"/"), states, strict=False))


Snapshot = dict[bytes, Folder]


class State(msgspec.Struct, frozen=True, array_like=True):
    mode: int
    id: bytes = b""
    """git's object id of the contents, or of a link's target. A folder has none."""
    stamp: int = 0

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


class Edit(msgspec.Struct, frozen=True, array_like=True):
    """What became of one path. None says that nothing was there."""

    path: bytes
    old: State | None
    new: State | None
    is_listed: bool = True
    """False for git's own state, and for a new folder of packages or caches."""
    is_late: bool = False
    """Whether it changed after the run had died, which makes it the user's change."""

    @property
    def files(self) -> tuple[State | None, State | None]:
        """Both states as git sees them: a folder is nothing."""
        old, new = (each if each and not each.is_folder else None for each in (self.old, self.new))
        return old, new


def is_same(one: State | None, other: State | None) -> bool:
    return (one and (one.mode, one.id)) == (other and (other.mode, other.id))


def edits_between(before: Snapshot, after: Snapshot) -> Iterator[Edit]:
    keys = [key for key in before.keys() | after.keys() if before.get(key) is not after.get(key)]
    old, new = _states(before, keys), _states(after, keys)
    for path in old.keys() | new.keys():
        if not is_same(old.get(path), new.get(path)):
            yield Edit(path, old.get(path), new.get(path))


def object_name(path: str) -> str | None:
    """Return the name within `objects` of a path that is one of git's objects."""
    found = _OBJECT.search(path) if ".git/" in path else None
    return found[1] if found else None


def names_in(joined: bytes) -> list[str]:
    return os.fsdecode(joined).split("/")[:-1]


def _states(snapshot: Snapshot, keys: list[bytes]) -> dict[bytes, State]:
    states = {}
    for key in keys:
        if folder := snapshot.get(key):
            states[key] = State(folder.mode, stamp=folder.stamp)
            states |= {b"%s/%s" % (key, name): each for name, each in folder.files().items()}
    return states
