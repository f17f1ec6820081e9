"""The values that the analysis of a skill produces, and small helpers for them."""

import posixpath
import re
from collections.abc import Callable, Iterable
from typing import Literal, get_args

import msgspec

from skillyard.core.needs import Basis, Need
from skillyard.core.text import decode, unix_lines

Read = Callable[[str], bytes]
Ecosystem = Literal["python", "npm"]

FILE_BYTES = 512 << 10
"""No larger file is parsed."""


class Import(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: Ecosystem
    module: str
    """In full: `os.path.join`, `.sibling`, `lodash/fp` or `./util.js`."""
    line: int
    optional: bool = False
    """The script catches the failure to import it, and goes on."""
    lazy: bool = False
    """It is inside a function, which may never be called."""
    folder: str = ""
    """For code in a shell line, where `cd` has led by then."""


class Script(msgspec.Struct, omit_defaults=True):
    """What some code uses. A shell script includes the code that it holds inline."""

    languages: set[Ecosystem] = set()
    imports: list[Import] = []
    needs: list[Need] = []
    """The programs that it calls, and the packages that it declares or installs."""
    runs: list[str] = []
    """The paths of scripts that it starts, as it spells them."""
    python: str = ""
    """Its `requires-python`."""
    error: str = ""
    """Why some of it could not be parsed."""


class Manifest(msgspec.Struct, frozen=True):
    """A requirements file, pyproject.toml or package.json, or a script's PEP 723 block."""

    file: str
    needs: list[Need] = []
    python: str = ""
    error: str = ""


class Unread(msgspec.Struct, frozen=True):
    """A file that the analysis could not read in full."""

    file: str
    reason: str


class Analysis(msgspec.Struct, frozen=True):
    """All that a skill needs, and what each of its scripts uses."""

    needs: list[Need] = []
    unread: list[Unread] = []
    manifests: list[Manifest] = []
    scripts: dict[str, Script] = {}
    modules: set[str] = set()
    """The top-level Python modules that the skill has itself."""

    def outside_imports(self, file: str, script: Script | None = None) -> list[Import]:
        """List the imports of a script, or of a block in `file`, that are not the skill's own."""

        def is_own(each: Import) -> bool:
            top = each.module.partition(".")[0]
            beside = posixpath.join(posixpath.dirname(file), f"{top}.py")
            is_module = top in self.modules or beside in self.scripts
            return not top or (each.kind == "python" and is_module)

        return [each for each in (script or self.scripts[file]).imports if not is_own(each)]


def distinct(needs: Iterable[Need]) -> list[Need]:
    """Keep one need of each kind and value: that with the surest basis, and then the first."""
    best: dict[tuple[str, str], Need] = {}
    bases = get_args(Basis)
    for need in sorted(needs, key=lambda n: (bases.index(n.basis), n.optional, n.server is None)):
        best.setdefault((need.kind, need.value), need)
    return list(best.values())


def is_sample(file: str) -> bool:
    """Whether a file is a template, an example or a test, and so no part of the skill's work."""
    return bool(re.search(r"(?i)(^|/)(assets|templates?|examples?|tests?|evals|fixtures)/", file))


def text_of(data: bytes) -> str:
    """Decode a document or a script. ASCII skips the slow detection of its encoding."""
    is_ascii = data.isascii() and b"\0" not in data
    return unix_lines(data.decode() if is_ascii else decode(data) or "")


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def line_of(text: str, part: str) -> int:
    """Return the line on which `part` first stands as a whole word, or else 1."""
    found = re.search(rf"(?<![\w-]){re.escape(part)}(?![\w-])", text)
    return line_at(text, found.start()) if found else 1
