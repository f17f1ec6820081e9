"""A command's pip, uv and npm: shims that install nothing, and say whether a package is there.

They run inside the sandbox, from a copy, and may import only each other, the standard library and
`packaging`. This file has what they share: reading a command line, and their refusals.
"""

import json
import shlex
import sys
from collections.abc import Collection, Sequence
from typing import NamedTuple, NoReturn


class Arguments(NamedTuple):
    options: list[tuple[str, str]]
    operands: list[str]

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names]


def split(arguments: Sequence[str], valued: Collection[str], *, stop: bool = False) -> Arguments:
    """Parse a command line. `valued` options take a value; `stop` ends options at an operand."""
    words, rest = Arguments([], []), iter(arguments)
    for word in rest:
        if word == "--":
            words.operands.extend(rest)
        elif word.startswith("-") and word != "-":
            name, equals, value = word.partition("=")
            if word[:2] in valued and word[2:]:
                name, value = word[:2], word[2:]
            elif name in valued and not equals:
                value = next(rest, "")
            words.options.append((name, value))
        else:
            words.operands.extend([word, *rest] if stop else [word])
    return words


def exit_missing(names: Sequence[str]) -> NoReturn:
    flags = " ".join(f"--with {shlex.quote(name)}" for name in names)
    sys.exit(
        f"Not installed: {', '.join(names)}. A command cannot install packages."
        f" Call install_packages with {json.dumps(list(names))}, or run Skillyard with {flags}."
    )


def exit_not_a_name(what: str) -> NoReturn:
    sys.exit(
        f"Cannot install {what}: packages come only from the user's index."
        " Give a package's name to install_packages, or to Skillyard's --with."
    )


def exit_unsupported(command: str) -> NoReturn:
    sys.exit(
        f"`{command}` is not available here, and plain `python` finds the installed packages."
        " Add more with install_packages, or with Skillyard's --with."
    )
