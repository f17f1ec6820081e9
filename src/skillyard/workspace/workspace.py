"""A session's folders: where its commands work, and what its file tools may reach."""

import errno
import os
import re
import shutil
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from skillyard.core.errors import bad_input
from skillyard.core.fs.faults import StorageFault, writing_to
from skillyard.core.fs.safe_dir import SafeDir, remove_tree
from skillyard.core.fs.write import private_folder
from skillyard.sandbox.short_tmp import making_links, short_name
from skillyard.storage.blobs import Blobs
from skillyard.workspace.skill_copies import LinkedSkillFiles, SkillCopies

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

    def areas(self) -> list[tuple[str, SafeDir, Collection[str]]]:
        """List each writable folder: its name, itself, and the skills' files that we put in it."""
        return [
            ("workspace", self.files, self.links.untouched()),
            ("skills", self.skills, self.skills.pinned),
            ("tmp", self.tmp, ()),
            ("home", SafeDir(self.home), ()),
        ]

    def sibling(self, session_id: str) -> "Workspace | None":
        """Open another session of the same bot, unless its folder is gone or damaged."""
        with suppress(StorageFault):
            if (folder := self.folder.with_name(session_id)).is_dir():
                return Workspace(folder, None, self.blobs, self.shared)
        return None

    def locate(self, path: str, skill: str | None) -> tuple[SafeDir, str]:
        """Resolve a path that a model wrote. `skill` is the one that `$SKILL_DIR` means.

        Links are followed only to find the place. It is `SafeDir` that makes access safe.
        """
        spelled = path.replace("${", "$", 1).replace("}", "", 1) if path.startswith("${") else path
        prefixes = {"$WORKSPACE": self.files.root, "$TMPDIR": self.tmp.root}
        if skill:
            prefixes["$SKILL_DIR"] = self.skills.root / skill
        first, _, rest = spelled.partition("/")
        try:
            whole = prefixes[first] / rest if first in prefixes else self.files.root / path
            real = Path(os.path.realpath(whole))
        except ValueError:
            raise bad_input("path_invalid", "That is not a path.", "Use plain text.") from None
        for area in (self.files, self.skills, self.tmp):
            if real.is_relative_to(area.root):
                return area, "/".join(real.relative_to(area.root).parts)
        raise bad_input(
            "path_outside",
            "That path leads out of the workspace.",
            "Give one that is relative to it; list_files shows what is there.",
        )

    def anonymous(self, text: str, skill: str | None) -> str:
        """Replace the real paths of our folders in `text` with the variables that name them."""
        for ours in self.ours:
            text = text.replace(str(self.aliases.of(ours)), str(ours))
        spellings = {self.ours[-1] / "workspace": "$WORKSPACE", self.home: "$HOME"}
        spellings[self.tmp.root] = "$TMPDIR"
        if skill:
            text = text.replace(f"{self.skills.root / skill}/", "$SKILL_DIR/")
            spellings[self.skills.root] = "$SKILL_DIR/.."
        for path, spelling in spellings.items():
            text = text.replace(str(path), spelling)
        return text

    def forget_skill(self, name: str) -> None:
        with suppress(OSError):
            remove_tree(self.skills.root / name)

    def recover(self) -> None:
        """Remove the files that the session's last owner was writing when it died."""
        for area in (self.files, self.skills, self.tmp):
            area.discard_partials(path for path, _ in area.walk_files())
        self.records.discard_partials(self.records.listing(""))

    def clean(self) -> None:
        """Remove what can be made again. What the session made stays for its next turn."""
        self.aliases.remove()
        self.links.unlink()
        for path in self.skills.pinned:
            self.skills.unlink(path)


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
    for folder, alias in aliases.items():
        text = text.replace(folder, alias)
    return text
