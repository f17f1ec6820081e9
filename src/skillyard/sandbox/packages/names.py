"""Parses what may be asked of an installer: a name and versions, and never a place. No I/O."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Literal

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.text import shorten

Ecosystem = Literal["python", "node"]

# No colon or slash fits in a range, which rules out URLs, paths, repositories and aliases.
_NODE = re.compile(
    r"((?:@[a-z0-9][\w.-]*/)?[a-z0-9][\w.-]*)(?:@((?!\s*\.)[\w.+*^~<>=| -]*))?",
    re.ASCII | re.IGNORECASE,
)
# Installers take a bare word that ends so for a file.
_ARCHIVE = re.compile(r"\.(whl|zip|tar|tgz|tbz|txz|tlz|gz|bz2|xz|zst|lz|lzma)\s*$", re.IGNORECASE)


class Package(msgspec.Struct, frozen=True, order=True):
    ecosystem: Ecosystem
    name: str
    """Normalized, for Python."""
    specifier: str = ""
    """`[cli]>=2; os_name == "posix"` for Python; `^4.1.0` for Node."""

    def __str__(self) -> str:
        if self.ecosystem == "python":
            return self.name + self.specifier
        return f"npm:{self.name}@{self.specifier}".removesuffix("@")

    def matches(self, patterns: Iterable[str]) -> bool:
        """By name alone. A Node package's name is `npm:NAME`, so `*` matches those too."""
        if self.ecosystem == "node":
            return any(fnmatchcase(f"npm:{self.name}", pattern) for pattern in patterns)
        return any(fnmatchcase(self.name, _normalized(pattern)) for pattern in patterns)


def parse_package(text: str) -> Package:
    """A Python requirement, or `npm:NAME[@RANGE]`."""
    text = text.strip()
    package = _node(text.removeprefix("npm:")) if text.startswith("npm:") else _python(text)
    if package is None:
        raise _refusal(text)
    return package


def check_packages(names: Iterable[str]) -> None:
    for name in names:
        parse_package(name)


def _python(text: str) -> Package | None:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        parsed = Requirement(text)
    except (InvalidRequirement, RecursionError):
        return None
    if parsed.url or _ARCHIVE.search(parsed.name) or not text.isprintable():
        return None
    return Package("python", _normalized(parsed.name), str(parsed).removeprefix(parsed.name))


def _node(text: str) -> Package | None:
    match = _NODE.fullmatch(text)
    if not match or _ARCHIVE.search(match[2] or ""):
        return None
    return Package("node", match[1], (match[2] or "").strip())


def _normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _refusal(text: str) -> SkillyardError:
    shown = shorten(re.sub(r"//[^/\s]*@", "//", text), 200)
    return bad_input(
        "package_invalid",
        f"{shown!r} is not a package's name. URLs, paths, aliases and options are refused.",
        "Write it like openpyxl, 'pandas>=2' or npm:pptxgenjs@4.",
    )
