"""A git folder of the session's own, for a workspace whose repository lies outside it.

The real one holds hooks, credentials and other work trees' indexes, and git cannot commit without
writing beside those. So commands work in a copy of its refs, HEAD and index that borrows its
objects, and `sync` carries each side's changes to the other.
"""

import os
import re
import stat
import subprocess
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from skillyard.core.fs.safe_dir import SafeDir, remove_tree
from skillyard.workspace.git.config import Setting, cause, config_text, run_git
from skillyard.workspace.git.repository import Repository, read_small

_OWN = (
    *("HEAD", "index", "logs/HEAD", "ORIG_HEAD"),
    *("MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "CHERRY_PICK_HEAD", "REVERT_HEAD"),
)
_ONLY_READ = ("shallow", "info/exclude", "info/attributes")
_REF = re.compile(r"(logs/)?refs/(stash|(heads|tags|remotes|notes)/.+(?<!\.lock))")
_OBJECT = re.compile(r"objects/([0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]+\.(pack|idx))")
_LOCK_SECONDS = 2

Stamps = dict[str, tuple[int, int, int]]
Entries = set[bytes]
"""Lines of `git ls-files --stage`."""


class _Refused(Exception):
    pass


class _Synced(msgspec.Struct):
    """Both sides' files as the last sync left them."""

    root: bytes
    real: Stamps = {}
    copy: Stamps = {}
    is_tracked: bool = False


class GitCopy:
    """`folder` holds the `copy`, which commands write to, and our records, which they never see."""

    def __init__(
        self, folder: Path, root: Path, repository: Repository, config: Sequence[Setting]
    ) -> None:
        self.copy = SafeDir(folder / "copy")
        self._records, self._root, self._repository = SafeDir(folder), root, repository
        self._config = config_text([*config, ("gc.auto", "0"), ("diff.ignoreSubmodules", "all")])
        inner = os.fsencode(root.relative_to(repository.top))
        self._prefix = b"" if inner == b"." else inner + b"/"
        """What the repository's names for the workspace's files start with."""

    def sync(self) -> tuple[bool, str]:
        """Sync both ways. Returns whether git tracks the workspace, and a note on any refusal."""
        last, note = self._records.read_value("synced", _Synced), ""
        if not last or last.root != os.fsencode(self._root):
            last = self._start()
        real, copy = self._real_stamps(), _stamps(self.copy, self.copy)
        theirs, ours = _changed(last.real, real), _changed(last.copy, copy)
        if not (theirs or ours):
            return last.is_tracked, ""
        try:
            self._give_back(ours, last)
        except (_Refused, OSError, subprocess.SubprocessError) as error:
            note = (
                f"What git just did was not kept: {cause(error).rstrip('.')}. Branches, HEAD and"
                " the index are as before; the workspace's files are as git left them."
            )
            last, theirs, ours, copy = self._start(), set(real), set(), {}
        if theirs:
            last.is_tracked = self._take(theirs)
        last.real = _renewed(real, self._real_stamps(), ours)
        last.copy = _renewed(copy, _stamps(self.copy, self.copy), theirs and {*theirs, "index"})
        self._records.write_value("synced", last)
        return last.is_tracked, note

    def _start(self) -> _Synced:
        remove_tree(self._records.root)
        (self.copy.root / "refs").mkdir(parents=True)
        self.copy.write("config", [self._config])
        objects = os.fsencode(self._repository.common / "objects")
        self.copy.write("objects/info/alternates", [objects + b"\n"])
        return _Synced(os.fsencode(self._root))

    def _take(self, names: Collection[str]) -> bool:
        """Copy what has changed in the repository. Return whether it tracks the workspace."""
        for name in {*names} - {"index"}:
            _copy(self._real(name), self.copy, name)
        self._list_other_work_trees()
        with self._scratch(self._real("HEAD"), self._real("refs")) as git:
            _copy(self._real("index"), git.folder, "index")
            entries = git.entries()
            git("update-index", "--no-split-index")
            if self._prefix:  # The rest is as in HEAD, and marked so that git never looks for it.
                outside = self._outside(git.committed())
                git.change(self._outside(entries), outside)
                paths = b"".join(_path(entry) + b"\0" for entry in outside)
                git("update-index", "--skip-worktree", "-z", "--stdin", stdin=paths)
            _copy(git.folder, self.copy, "index")
            _copy(git.folder, self._records, "index")
        return not self._prefix or entries != self._outside(entries)

    def _list_other_work_trees(self) -> None:
        """Tell git which branches are checked out elsewhere, so that it leaves them alone."""
        common, own = self._repository.common, self._repository.own
        main = [common] if common.name == ".git" else []
        remove_tree(self.copy.root / "worktrees")
        for number, folder in enumerate({*main, *common.glob("worktrees/*")} - {own}):
            entry = read_small(folder / "gitdir") or os.fsencode(folder)
            self.copy.write(f"worktrees/{number}/gitdir", [entry])
            self.copy.write(f"worktrees/{number}/HEAD", [read_small(folder / "HEAD")])
            self.copy.write(f"worktrees/{number}/commondir", [b"../.."])

    def _give_back(self, ours: set[str], last: _Synced) -> None:
        """Copy new objects and changed refs to the repository, and stage there what was staged."""
        if not ours:
            return
        self._move_objects()
        names = sorted(ours - {"index", *_ONLY_READ})
        with self._scratch(self.copy, self.copy) as git, ExitStack() as locks:
            before, after = git.entries(self._records.root / "index"), git.take_index(self.copy)
            for name in names:
                if not name.startswith("logs/"):
                    locks.enter_context(_locked(self._real(name).root / name))
            if both := _changed(last.real, self._real_stamps()).intersection(names):
                raise _Refused(f"{max(both)} changed in the repository at the same time")
            if self._prefix and names:
                self._refuse_changes_outside(git)
            old, new = (entries - self._outside(entries) for entries in (before, after))
            self._announce([*names, "index"] if old != new else names)
            if old != new:
                with _locked(self._repository.own / "index"):
                    _copy(self._real("index"), git.folder, "index")
                    git.change(old, new)
                    _copy(git.folder, self._real("index"), "index")
            # Deletions come last: a ref that is being packed is then never in neither place.
            for name in sorted(names, key=lambda name: not self.copy.stat(name)):
                _copy(self.copy, self._real(name), name)
        _copy(self.copy, self._records, "index")

    def _announce(self, names: Sequence[str]) -> None:
        """List the files about to be written, so that an undo can tell them from the user's."""
        with self._records.root.with_name("git-written").open("ab") as file:
            file.writelines(os.fsencode(self._real(name).root / name) + b"\0" for name in names)

    def _refuse_changes_outside(self, git: "_Git") -> None:
        if self._real("HEAD").stat("MERGE_HEAD"):
            raise _Refused("the repository is in a merge, which a subfolder cannot finish")
        with self._scratch(self._real("HEAD"), self._real("refs")) as real:
            outside, tips = self._outside(real.committed()), real("rev-parse", "--all").split()
        new_commits = ("log", "--all", "--stdin", "--format=%H", "--no-renames", "--diff-filter=D")
        rest = f":(exclude,literal){os.fsdecode(self._prefix)}"
        known = b"".join(b"^%s\n" % tip for tip in tips)
        if self._outside(git.committed()) != outside or git(*new_commits, "--", rest, stdin=known):
            raise _Refused("it would change files outside the workspace, which is a subfolder")

    def _move_objects(self) -> None:
        """Add the new objects to the repository: each pack before its index, and over nothing."""
        found = (name for name, _ in self.copy.walk("objects", skip=None))
        real = self._real("objects")
        for name in sorted(filter(_OBJECT.fullmatch, found), reverse=True):
            if not real.stat(name):
                real.write(name, self.copy.chunks(name), 0o444)
            self.copy.unlink(name)

    @contextmanager
    def _scratch(self, own: SafeDir, common: SafeDir) -> Iterator["_Git"]:
        """Yield a git with one side's HEAD and refs, and nothing that makes it run a program."""
        with tempfile.TemporaryDirectory(dir=self._records.root) as name:
            folder = SafeDir(Path(name))
            folder.make_folder("refs")
            folder.write("config", [self._config, b"[core]\nsplitIndex = false\n"])
            _copy(own, folder, "HEAD")
            for ref in _stamps(own, common):
                if ref.startswith(("refs/", "packed-refs")):
                    _copy(common, folder, ref)
            _copy(self._real("shallow"), folder, "shallow")
            for part in self._repository.own.glob("sharedindex.*"):
                folder.link(part.name, str(part))
            yield _Git(folder, self._repository)

    def _outside(self, entries: Entries) -> Entries:
        return {entry for entry in entries if not _path(entry).startswith(self._prefix)}

    def _real(self, name: str) -> SafeDir:
        return SafeDir(self._repository.own if name in _OWN else self._repository.common)

    def _real_stamps(self) -> Stamps:
        return _stamps(self._real("HEAD"), self._real("refs"))


class _Git(msgspec.Struct, frozen=True):
    """Runs git on a scratch `folder`, with the repository's objects."""

    folder: SafeDir
    repository: Repository

    def __call__(self, *words: str, stdin: bytes = b"", index: Path | None = None) -> bytes:
        variables = {
            "GIT_DIR": str(self.folder.root),
            "GIT_WORK_TREE": str(self.repository.top),
            "GIT_INDEX_FILE": str(index or self.folder.root / "index"),
            "GIT_OBJECT_DIRECTORY": str(self.repository.common / "objects"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_NO_REPLACE_OBJECTS": "1",
        }
        return run_git(*words, cwd=self.repository.top, variables=variables, stdin=stdin)

    def entries(self, index: Path | None = None) -> Entries:
        return set(self("ls-files", "--stage", "-z", index=index).split(b"\0")[:-1])

    def take_index(self, source: SafeDir) -> Entries:
        _copy(source, self.folder, "index")
        return self.entries()

    def committed(self) -> Entries:
        """Return HEAD's files, of which a branch with no commit has none."""
        head = self("rev-list", "-1", "--ignore-missing", "HEAD", "--").decode().strip()
        self("read-tree", head or "--empty", index=(index := self.folder.root / "committed"))
        return self.entries(index)

    def change(self, old: Entries, new: Entries) -> None:
        """Make in the index the change from `old` to `new`."""
        paths = set(map(_path, old ^ new))
        removed = [b"0 " + entry.partition(b" ")[2] for entry in old if _path(entry) in paths]
        added = sorted(entry for entry in new if _path(entry) in paths)
        lines = b"".join(line + b"\0" for line in (*removed, *added))
        self("update-index", "-z", "--index-info", stdin=lines)


def _path(entry: bytes) -> bytes:
    return entry.partition(b"\t")[2]


def _stamps(own: SafeDir, common: SafeDir) -> Stamps:
    """Return, for each file that is synced, a value that changes with it."""
    refs = (each for start in ("refs", "logs/refs") for each in common.walk(start, skip=None))
    found = {name: own.stat(name) for name in _OWN}
    found |= {name: common.stat(name) for name in ("packed-refs", *_ONLY_READ)}
    found |= {name: status for name, status in refs if _REF.fullmatch(name)}
    return {
        name: (status.st_ino, status.st_ctime_ns, status.st_size)
        for name, status in found.items()
        if status and stat.S_ISREG(status.st_mode)
    }


def _changed(old: Stamps, new: Stamps) -> set[str]:
    return {name for name, _ in old.items() ^ new.items()}


def _renewed(old: Stamps, new: Stamps, written: Collection[str]) -> Stamps:
    """Renew only the stamps of what we wrote, so that the next sync sees any other change."""
    kept = {name: stamp for name, stamp in old.items() if name not in written}
    return kept | {name: new[name] for name in written if name in new}


def _copy(source: SafeDir, target: SafeDir, name: str) -> None:
    """Copy a file, or remove the target if there is none. git relies on the file's time."""
    if (status := source.stat(name)) and stat.S_ISREG(status.st_mode):
        if (there := target.stat(name)) and stat.S_ISDIR(there.st_mode):
            os.rmdir(target.root / name)  # left by a deleted branch `name/…`
        target.write(name, source.chunks(name), mtime_ns=status.st_mtime_ns)
    else:
        target.unlink(name)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Hold git's own lock on a file. An editor's git may have it for a moment."""
    lock, deadline = path.with_name(f"{path.name}.lock"), time.monotonic() + _LOCK_SECONDS
    lock.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with suppress(FileExistsError):
            lock.touch(exist_ok=False)
            break
        if time.monotonic() > deadline:
            raise _Refused(f"another git holds {lock}")
        time.sleep(0.05)
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)
