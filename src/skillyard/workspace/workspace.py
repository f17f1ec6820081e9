"""A session's folders: where its commands work, and what its file tools may reach.

Plain names for our folders: a space splits an unquoted `$SKILL_DIR`, and a colon, `PATH`.

They are links in one folder, which a command may read. Where they lead is confined as ever.
"""

import errno
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from skillyard.core.errors import bad_input
from skillyard.core.fs.faults import writing_to
from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.fs.write import private_folder
from skillyard.sandbox.short_tmp import making_links, short_name
from skillyard.storage.blobs import Blobs
from skillyard.workspace.skill_copies import SkillCopies

_PLAIN = re.compile(r"[\w./@+-]+")


class Workspace:
    """`folder` is ours, and commands see only the parts of it that are named here.

    They work in `own`, a folder of the user's, or else in a private one. That is the session's
    alone, unless it lies in `shared`: a folder of ours that a bot's sessions take turns in.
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

    def locate(self, path: str, skill: str | None) -> tuple[SafeDir, str]:
        """Where a path that a model wrote leads. `skill` is the one that `$SKILL_DIR` means.

        Links are resolved here to say where they lead, not to be safe: `SafeDir` is that.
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
        """With our own folders spelled as the variables that name them, not as the host's paths."""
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
            shutil.rmtree(self.skills.root / name)

    def recover(self) -> None:
        """Remove the files that the session's last owner was writing when it died."""
        for area in (self.files, self.skills, self.tmp):
            area.discard_partials(path for path, _ in area.walk_files())
        own = SafeDir(self.folder)
        own.discard_partials(own.listing(""))

    def clean(self) -> None:
        """Remove what can be made again. What the session made stays for its next turn."""
        self.aliases.remove()
        self.skills.remove(self.files)


class Aliases:
    """A session's. A folder has the same alias every time, so a path that was saved stays good."""

    def __init__(self, session: Path) -> None:
        self.root = short_name(session)

    def of(self, folder: Path) -> Path:
        return folder if _PLAIN.fullmatch(str(folder)) else self.root / short_name(folder).name

    def make(self, folders: Iterable[Path]) -> dict[str, str]:
        """The alias of each folder that needs one."""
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
