"""Writes to the terminal. Control characters in text from a skill, model or command are removed."""

import fcntl
import os
import re
import sys
import termios
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, TextIO, TypeVar

import click
import msgspec

from skillyard.core.errors import Failure
from skillyard.core.text import shorten, well_formed

# An escape sequence, or any single control or direction-changing character.
_CONTROL = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
    "|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
)
T = TypeVar("T")
_STATUS_COLOURS = {"completed": "green", "failed": "red", "running": "cyan", "cancelled": None}


def plain(text: str) -> str:
    """Remove escape sequences and control characters."""
    return _CONTROL.sub("", well_formed(text))


def escaped(text: str, but: str = "\n") -> str:
    """Write each unprintable character as an escape, so that nothing is hidden. `but` are kept."""
    return "".join(
        char if char.isprintable() or char in but else ascii(char)[1:-1] for char in text
    )


def styled(text: str, stream: TextIO, **style: Any) -> str:
    wanted = style and stream.isatty() and not os.environ.get("NO_COLOR")
    return click.style(plain(text), **style) if wanted else plain(text)


def out(text: str = "", *, end: str = "\n", **style: Any) -> None:
    """Write part of the result to stdout."""
    print(styled(text, sys.stdout, **style), end=end, flush=True)


def pass_on(text: str) -> None:
    """Write a command's output, or a patch. To a file or a pipe it goes unchanged."""
    if sys.stdout.isatty():
        out(text, end="")
    else:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()


def note(text: str = "", *, end: str = "\n", **style: Any) -> None:
    """Write progress, a warning or an error to stderr."""
    print(styled(text, sys.stderr, **style), end=end, file=sys.stderr, flush=True)


def warn(*warnings: str) -> None:
    for text in warnings:
        note(f"warning: {text}", fg="yellow")


def fail(failure: Failure) -> None:
    note(f"error: {failure.message}", fg="red")
    if failure.fix:
        note(failure.fix)


def out_json(value: Any) -> None:
    """Write one line of JSON, with every control character escaped."""
    text = msgspec.json.encode(value).decode()
    line = _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"
    sys.stdout.buffer.write(line.encode())  # JSON is UTF-8, whatever the locale
    sys.stdout.buffer.flush()


def report(as_json: bool, document: Any, text: str) -> None:
    """Print a command's result: `document` for --json, and otherwise `text`."""
    if as_json:
        out_json(document)
    else:
        out(text)


def table(rows: Sequence[Sequence[str]], if_empty: str = "") -> None:
    """Write aligned columns. On a terminal, the last is cut to fit."""
    if if_empty and not rows:
        note(if_empty, dim=True)
    cells = [[" ".join(plain(cell).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)][:-1]
    room = sys.maxsize
    if sys.stdout.isatty():
        room = max(20, (os.get_terminal_size().columns or 80) - sum(widths) - 2 * len(widths))
    for first, *middle, last in cells:
        line = styled(first.ljust(widths[0]), sys.stdout, bold=True)
        for cell, width in zip(middle, widths[1:], strict=True):
            colour = {"fg": _STATUS_COLOURS[cell]} if cell in _STATUS_COLOURS else {}
            line += "  " + styled(cell.ljust(width), sys.stdout, **colour)
        print(f"{line}  {shorten(last, room)}")


def listing(
    as_json: bool,
    name: str,
    found: Sequence[T],
    limit: int,
    row: Callable[[T], Sequence[str]],
    if_empty: str,
) -> None:
    """Print a command's list. `found` was fetched with `limit + 1`, to know if there are more."""
    shown, more = found[:limit], len(found) > limit
    if as_json:
        out_json({name: shown, "more": more})
        return
    table([row(each) for each in shown], if_empty)
    if more:
        note("There are more; raise --limit.", dim=True)


def is_interactive() -> bool:
    """Whether a person can be asked: stdin and stderr are both terminals."""
    return sys.stdin.isatty() and sys.stderr.isatty()


def has_piped_input() -> bool:
    """Whether bytes are waiting on stdin."""
    if sys.stdin.isatty():
        return False
    # Counted and not read, since a shell loop around us may be reading it too.
    with suppress(OSError):
        return any(fcntl.ioctl(sys.stdin, termios.FIONREAD, bytes(4)))
    return False


def nearby(path: str) -> str:
    """Return a path relative to the current folder, if it lies inside it."""
    here = os.getcwd() + os.sep
    return path.removeprefix(here) if path != here[:-1] else "."


def local_time(iso: str) -> str:
    return datetime.fromisoformat(iso).astimezone().strftime("%Y-%m-%d %H:%M")


def as_pairs(metadata: dict[str, Any]) -> str:
    """Write metadata on one line, as KEY=VALUE."""
    return " ".join(" ".join(f"{key}={as_text(it)}" for key, it in metadata.items()).split())


def with_metadata(text: str, metadata: dict[str, Any]) -> str:
    return f"{text}  [{as_pairs(metadata)}]".lstrip() if metadata else text


def as_text(value: Any) -> str:
    """Return a string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
