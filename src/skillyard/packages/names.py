"""Finds packages' names in text: a requirement, a manifest or a failed import. No I/O.

A package is only ever a name and versions. URLs, paths and repositories are refused.
"""

import re
import sys
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Literal

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.text import shorten
from skillyard.sandbox.policy import Outcome

Ecosystem = Literal["python", "node", "conda"]
# No colon or slash fits in a range, which rules out URLs, paths, repositories and aliases.
_NODE = re.compile(
    r"((?:@[a-z0-9][\w.-]*/)?[a-z0-9][\w.-]*)(?:@((?!\s*\.)[\w.+*^~<>=| -]*))?",
    re.ASCII | re.IGNORECASE,
)
# No colon, slash or bracket fits, which rules out URLs, paths and other channels.
_CONDA_BOUND = r"(?:[<>]=?|[=!~]=|=)\d[\w.!+]*(?:\.\*)?"
_CONDA = re.compile(rf"(\w[\w.-]*)((?:{_CONDA_BOUND}(?:,{_CONDA_BOUND})*)?)", re.ASCII)
# Installers take a name with one of these endings for a local file.
_ARCHIVE = re.compile(r"(?i)\.(whl|conda|zip|tar|tgz|tbz|txz|tlz|gz|bz2|xz|zst|lz|lzma)\s*$")
_MISSING: dict[Ecosystem, re.Pattern[str]] = {
    # Not a dotted name: its package is there, or Python would have named that.
    "python": re.compile(r"No module named '?([A-Za-z]\w*)(?![\w.])", re.ASCII),
    "node": re.compile(r"Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)[/']", re.ASCII),
}
_INSTALLER_SETTINGS = frozenset({".npmrc", "uv.toml", "pip.conf"})
# In a requirements file: an option other than a hash, a path, or a bare URL.
_UNNAMED_LINE = re.compile(
    r"^[ \t]*(-(?!-hash)[\w-]+|[./~]|[\w+]+:|[\w.-]+/).*|^[^#\n]*\s--(?!hash)\w.*", re.MULTILINE
)
_DEPENDENCIES = re.compile(r"""\bdependencies\s*=\s*\[((?:"[^"\n]*"|'[^'\n]*'|[^]"'])*)""")
_UNNAMED_STRING = re.compile(r"""["'](?:[-./~]|[\w+]+:)""")
_SOURCE_TABLE = re.compile(r"^[# ]*(\[+tool\.uv\.(index|sources)|[\w-]*index-url *=)", re.MULTILINE)


class Package(msgspec.Struct, frozen=True, order=True):
    ecosystem: Ecosystem
    name: str
    """Normalized, for Python."""
    specifier: str = ""
    """`[cli]>=2; os_name == "posix"` for Python; `^4.1.0` for Node; `>=1.7` for conda."""

    def __str__(self) -> str:
        if self.ecosystem == "python":
            return self.name + self.specifier
        if self.ecosystem == "conda":
            return f"conda:{self.name}{self.specifier}"
        return f"npm:{self.name}@{self.specifier}".removesuffix("@")

    def matches(self, patterns: Iterable[str]) -> bool:
        """Whether a pattern matches the name, with its `npm:` or `conda:`."""
        if self.ecosystem == "python":
            patterns = map(_normalized, patterns)
        name = str(Package(self.ecosystem, self.name))
        return any(fnmatchcase(name, pattern) for pattern in patterns)


def parse_package(text: str) -> Package:
    """Parse a Python requirement, `npm:NAME[@RANGE]` or `conda:NAME[VERSIONS]`."""
    text = text.strip()
    match text.partition(":"):
        case "npm", ":", rest:
            package = _node(rest)
        case "conda", ":", rest:
            package = _conda(rest)
        case _:
            package = _python(text)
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


def _conda(text: str) -> Package | None:
    match = _CONDA.fullmatch(re.sub(r" *([<>=!~,]+) *", r"\1", text))
    if not match or _ARCHIVE.search(text):
        return None
    return Package("conda", match[1].lower(), match[2])


def _normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _refusal(text: str) -> SkillyardError:
    shown = shorten(re.sub(r"//[^/\s]*@", "//", text), 200)
    return bad_input(
        "package_invalid",
        f"{shown!r} is not a package's name. URLs, paths, aliases and options are refused.",
        "Write it like openpyxl, 'pandas>=2', npm:pptxgenjs@4 or conda:jq.",
    )


def missing_module(outcome: Outcome) -> tuple[Ecosystem, str] | None:
    """Return the module that a failed command could not import, if its output names one."""
    if outcome.exit_code == 0:
        return None
    printed = f"{outcome.stdout.last_text()}\n{outcome.stderr.last_text()}"
    for ecosystem, sign in _MISSING.items():
        for module in reversed(sign.findall(printed)):
            if ecosystem == "node" or module not in sys.stdlib_module_names:
                return ecosystem, module
    return None


def configures_an_installer(file: str) -> bool:
    return PurePosixPath(file).name in _INSTALLER_SETTINGS


def names_a_source(file: str, text: str) -> bool:
    """Whether a Python manifest holds something other than the names of packages."""
    if file.endswith(".txt"):
        return bool(_UNNAMED_LINE.search(text))
    lists = _DEPENDENCIES.findall(text)
    return bool(_SOURCE_TABLE.search(text)) or any(map(_UNNAMED_STRING.search, lists))
