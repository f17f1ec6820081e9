"""Reads signs in text: of a module that a command lacked, and of a source that a skill wants."""

import re
import sys
from pathlib import PurePosixPath

from skillyard.sandbox.packages.names import Ecosystem
from skillyard.sandbox.policy import Outcome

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


def missing_module(outcome: Outcome) -> tuple[Ecosystem, str] | None:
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
