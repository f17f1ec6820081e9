"""Plain names for our folders: a space splits an unquoted `$SKILL_DIR`, and a colon, `PATH`.

They are links in one folder, which a command may read. Where they lead is confined as ever.
"""

import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from skillyard.sandbox.short_tmp import making_links, short_name

_PLAIN = re.compile(r"[\w./@+-]+")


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
