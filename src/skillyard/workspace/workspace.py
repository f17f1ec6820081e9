"""A session's folders: where its commands work, and what its file tools may reach."""

import errno
import os
import re
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from skillyard.core.errors import bad_input
from skillyard.core.fs.faults import StorageFault, writing_to
from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.fs.write import private_folder
from skillyard.core.mounted import MountedFolder
from skillyard.sandbox.short_tmp import making_links, short_name
from skillyard.storage.blobs import Blobs
from skillyard.workspace.guard import Guard
from skillyard.workspace.paths import MountedDir, Reach
from skillyard.workspace.skill_copies import LinkedSkillFiles, SkillCopies

_LONGEST_PATH = 4096
_PLAIN = re.compile(r"[\w./@+-]+")


class Workspace:
    """The parts of a session's `folder`. Commands see only those that are `writable`, and `bin`.

    Commands work in `files`. That is the user's `own` folder if there is one, or else a private
    one: inside `shared`, where a bot's sessions take turns, or inside `folder`.
    """

    def __init__(
        self, folder: Path, own: Path | None, blobs: Blobs, shared: Path | None = None
    ) -> None:
        self.folder = Path(os.path.realpath(folder.parent), folder.name)
        self.shared = Path(os.path.realpath(shared)) if shared else None
        self.ours = (self.folder, self.shared) if self.shared else (self.folder,)
        self.is_private = own is None
        self.files = SafeDir(own or self.ours[-1] / "workspace", folder.name)
        self.skills = SkillCopies(self.folder / "skills", folder.name, blobs)
        self.links = LinkedSkillFiles(self.folder, self.files)
        self.records = SafeDir(self.folder)
        self.tmp = SafeDir(self.folder / "tmp", folder.name)
        self.home = self.folder / "home"
        self.bin = self.folder / "bin"
        self.aliases = Aliases(self.folder)
        self.blobs = blobs
        self.guards: Sequence[Guard] = ()
        """The guards of the user's own folder and of the writable mounts. A run sets them."""
        self._home = SafeDir(self.home, folder.name)
        self.see_as_commands_do([], has_own_tmp=False)
        with writing_to(self.folder):
            for ours in self.ours:
                private_folder(ours.parent)
            for part in (*self.ours, *self.writable, self.bin):
                if part.is_symlink():
                    raise OSError(errno.ELOOP, f"{part.name} has been replaced by a link")
                if part != own:
                    part.mkdir(0o700, exist_ok=True)

    @property
    def writable(self) -> tuple[Path, ...]:
        return self.files.root, self.skills.root, self.home, self.tmp.root

    @property
    def guard(self) -> Guard:
        """The guard of `files`. A private workspace has an empty one."""
        root = self.files.root
        return next((each for each in self.guards if each.root == root), Guard(root))

    def areas(self) -> list[tuple[str, SafeDir, Collection[str]]]:
        """List each writable folder: its name, itself, and the skills' files that we put in it."""
        return [
            ("workspace", self.files, self.links.untouched()),
            ("skills", self.skills, self.skills.pinned),
            ("tmp", self.tmp, ()),
            ("home", self._home, ()),
        ]

    def sibling(self, session_id: str) -> "Workspace | None":
        """Open another session of the same bot, unless its folder is gone or damaged."""
        with suppress(StorageFault):
            if (folder := self.folder.with_name(session_id)).is_dir():
                return Workspace(folder, None, self.blobs, self.shared)
        return None

    def skill_folder(self, name: str) -> Path:
        """Return the path by which commands know a skill's folder. It needs no quotes."""
        return self.aliases.of(self.folder) / "skills" / name

    def see_as_commands_do(self, mounts: Iterable[MountedFolder], *, has_own_tmp: bool) -> None:
        """Make `locate` find the mounted folders, and map /tmp to `tmp` if the sandbox does."""
        areas: dict[Path, SafeDir] = {m.inside: MountedDir(m, self.folder.name) for m in mounts}
        areas |= {area.root: area for area in (self.files, self.skills, self.tmp, self._home)}
        links = {self.aliases.of(ours): ours for ours in self.ours if self.aliases.of(ours) != ours}
        links[short_name(self.tmp.root)] = self.tmp.root
        self._reach = Reach(areas, links, self.tmp if has_own_tmp else None)

    def locate(self, path: str, skill: str | None) -> tuple[SafeDir, str]:
        """Find what a command would find at `path`. `skill` is the one that `$SKILL_DIR` means.

        Links are followed only to find the place. It is `SafeDir` that makes access safe.
        """
        variables = {"WORKSPACE": self.files.root, "PWD": self.files.root}
        variables |= {"HOME": self.home, "TMPDIR": self.tmp.root}
        if skill:
            variables |= self.skills.variables(skill)
        starts = {"~": self.home}
        for name, folder in variables.items():
            starts[f"${name}"] = starts[f"${{{name}}}"] = folder
        first, _, rest = path.partition("/")
        whole = starts[first] / rest.lstrip("/") if first in starts else self.files.root / path
        try:
            if len(path) > _LONGEST_PATH:
                raise ValueError
            found = self._reach.follow(whole)
            if not found and skill and first == ".." and self.skills.folder(skill) != skill:
                found = self._reach.follow(variables["SKILL_DIR"] / path)  # its plugin's file
        except ValueError:
            raise bad_input("path_invalid", "That is not a path.", "Use plain text.") from None
        if not found:
            fix = "Give one that is relative to it; list_files shows what is there."
            raise bad_input("path_outside", "That path leads out of the workspace.", fix)
        self.guard.check(found[0].root / found[1])
        return found

    def path_of(self, area: SafeDir, inner: str) -> str:
        """Return the path by which a command finds `inner` of `area`."""
        if isinstance(area, MountedDir):
            return str(area.mount.inside / inner)
        return inner if area is self.files else str(area.root / inner)

    def recover(self) -> None:
        """Remove the files that the session's last owner was writing when it died."""
        files = [self.files] if self.is_private else []  # the user's own is tidied with its record
        for area in (*files, self.skills, self.tmp, self._home):
            area.discard_partials(path for path, _ in area.walk_files())
        self.records.discard_partials(self.records.listing(""))

    def clean(self) -> None:
        """Remove the aliases and the skills' files. What the session made stays."""
        self.aliases.remove()
        self.links.unlink()
        with self.skills.in_bulk() as skills:
            for path in self.skills.pinned:
                skills.unlink(path)


class Aliases:
    """Links with plain names to a session's folders, for paths with characters that shells split.

    A space splits an unquoted `$SKILL_DIR`, and a colon splits `PATH`. A command may read the
    links, and gains no access by them. An alias never changes, so a saved path stays valid.
    """

    def __init__(self, session: Path) -> None:
        self.root = short_name(session)

    def of(self, folder: Path) -> Path:
        return folder if _PLAIN.fullmatch(str(folder)) else self.root / short_name(folder).name

    def make(self, folders: Iterable[Path]) -> dict[str, str]:
        """Create an alias for each folder that needs one, and return them by folder."""
        needed = {folder: alias for folder in folders if (alias := self.of(folder)) != folder}
        for folder, alias in needed.items():
            with making_links(self.root.parent), suppress(FileExistsError):
                self.root.mkdir(exist_ok=True)
                alias.symlink_to(folder)
        return {str(folder): str(alias) for folder, alias in needed.items()}

    def remove(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)


def respelled(text: str, aliases: Mapping[str, str]) -> str:
    """Replace each folder's path in a text with its alias."""
    for folder, alias in aliases.items():
        text = text.replace(folder, alias)
    return text
