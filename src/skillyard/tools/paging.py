"""Keeps what a model is shown within `shown_bytes`, and tells it how to get the rest."""

import io
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO, Annotated

import msgspec

from skillyard.core.limits import MIB, format_size
from skillyard.core.text import encoding_note, encoding_of

Offset = Annotated[int, msgspec.Meta(ge=0, le=1 << 40)]
Count = Annotated[int, msgspec.Meta(ge=1, le=1 << 40)]

TRAILER_BYTES = 100
_DETECTED_BYTES = 16 * MIB  # a larger file's encoding is that of its start


def page(lines: Iterable[str], offset: int, limit: int | None, room: int) -> str:
    """Skip `offset` lines, then take as many as fit."""
    taken: list[str] = []
    room -= TRAILER_BYTES
    rest = iter(lines)
    before = "".join(islice(rest, offset - 1, offset)) if offset else ""
    for line in rest:
        room -= len(line.encode())
        if not taken:
            line = _cut_mark(before, line) + line
        elif room < 0 or len(taken) == limit:
            return "".join(taken) + _cut_mark(taken[-1], line) + more_at(offset + len(taken))
        taken.append(line)
    return "".join(taken) or (f"[Nothing at offset {offset}.]" if offset else "[Empty.]")


def more_at(offset: int) -> str:
    return f"\n[There is more. next_offset: {offset}]"


def page_of_file(file: IO[bytes], offset: int, limit: int | None, room: int) -> str | None:
    """Read a page of a text file, in bounded memory. Returns None if the file is binary."""
    if not (encoding := encoding_of(file.read(_DETECTED_BYTES))):
        return None
    file.seek(0)
    text, note = io.TextIOWrapper(file, encoding, "replace", ""), encoding_note(encoding)
    return note + page(_lines(text, room), offset, limit, room - len(note))


def head_and_tail(text: str, room: int, rest: str) -> str:
    """Cut the middle out of `text` if it is too long. `rest` says where to find all of it."""
    data = text.encode()
    if len(data) <= room:
        return text
    half = max(1, (room - len(rest) - TRAILER_BYTES) // 2)
    gap = f"\n[… {format_size(len(data) - 2 * half)} left out. {rest}]\n"
    return data[:half].decode(errors="ignore") + gap + data[-half:].decode(errors="ignore")


def _cut_mark(before: str, after: str) -> str:
    """Return an ellipsis if the page breaks in mid-line, where it could split a secret.

    The redactor hides a part of a secret that stands beside an ellipsis.
    """
    edge = before[-1:] + after[:1]
    return "…" if before and edge.isascii() and edge.isprintable() else ""


def _lines(text: IO[str], room: int) -> Iterator[str]:
    """Yield lines, splitting any that might not fit a page, so that all of it can be reached."""
    return iter(lambda: text.readline(max(1, room // 5)), "")
