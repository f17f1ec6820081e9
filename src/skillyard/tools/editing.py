"""Edits a file's text, and keeps its encoding, byte-order mark, line ends, owner and links."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import IO

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.limits import Limits

_MOST_EDITS = 100_000
_LINE_END = re.compile(r"(\r\n|(?<!\r)\n|\r(?!\n))")


def edited(
    data: bytes, encoding: str, old: str, new: str, every: bool, limits: Limits
) -> tuple[bytes, int]:
    """Replace `old`, which must occur once unless `every`. Return the new bytes and the count."""
    mark, codec = _mark_and_codec(data, encoding)
    body = data[len(mark) :]
    with suppress(UnicodeError):
        text = body.decode(codec, "surrogateescape")
        spans = _spans(old, text, encoding, every)
        if len(spans) * len(new) > limits.parse_bytes:
            raise limits.exceeded("parse_bytes", "The new text")
        # The other bytes are copied, since some encodings can spell a character in two ways.
        chunks, wanted, done, done_bytes = list[bytes](), list[str](), 0, 0
        for (start, end), fitted in zip(spans, _fitted(old, new, text, spans), strict=True):
            first = done_bytes + len(text[done:start].encode(codec, "surrogateescape"))
            chunks += body[done_bytes:first], _encoded(fitted, codec)
            wanted += text[done:start], fitted
            done, done_bytes = end, first + len(text[start:end].encode(codec, "surrogateescape"))
        body = b"".join(chunks) + body[done_bytes:]
        if body.decode(codec, "surrogateescape") == "".join(wanted) + text[done:]:
            return mark + body, len(spans)
    raise _cannot_encode(f"The file cannot be edited as {encoding} without changing other text.")


def rewritten(data: bytes, encoding: str, new: str) -> bytes:
    """Return `new` with the encoding, byte-order mark and line ends of `data`."""
    mark, codec = _mark_and_codec(data, encoding)
    new = _with_line_ends(new, data.decode(encoding, "replace"), "\n")
    return mark + _encoded(new.removeprefix("\ufeff") if mark else new, codec)


def overwrite(file: IO[bytes], data: bytes) -> None:
    """Write in place. The file grows first, so that a full disk leaves it as it was."""
    descriptor = file.fileno()
    size = os.fstat(descriptor).st_size
    try:
        _write_at(descriptor, data[size:], size)
    except OSError:
        os.ftruncate(descriptor, size)
        raise
    _write_at(descriptor, data[:size], 0)
    os.ftruncate(descriptor, len(data))


def _write_at(descriptor: int, data: bytes, offset: int) -> None:
    done = 0
    while done < len(data):
        done += os.pwrite(descriptor, data[done:], offset + done)


def _mark_and_codec(data: bytes, encoding: str) -> tuple[bytes, str]:
    """Return the byte-order mark, if any, and the codec of what follows it."""
    marked = {
        "utf-8-sig": ["utf-8"],
        "utf-16": ["utf-16-le", "utf-16-be"],
        "utf-32": ["utf-32-le", "utf-32-be"],
    }
    for codec in marked.get(encoding, []):
        if data.startswith(mark := "\ufeff".encode(codec)):
            return mark, codec
    return b"", encoding


def _spans(old: str, text: str, encoding: str, every: bool) -> list[tuple[int, int]]:
    """Find `old` in the text. Unless it has carriage returns, its line ends match any kind."""
    lines = [old] if "\r" in old else old.split("\n")
    pattern = _LINE_END.pattern.join(map(re.escape, lines))
    # For a single edit, a second match that overlaps the first makes it unclear too.
    found = re.finditer(f"({pattern})" if every else f"(?=({pattern}))", text)
    spans = [match.span(1) for match in islice(found, _MOST_EDITS + 1)] if old else []
    if not spans:
        message = f"`old` is not in the file, read as {encoding}."
        raise bad_input("edit_failed", message, "Copy it exactly.")
    if len(spans) > _MOST_EDITS:
        message = f"`old` is in the file over {_MOST_EDITS:,} times."
        raise bad_input("edit_failed", message, "Include more text, or use a command.")
    if len(spans) > 1 and not every:
        fix = "Include more of the text around it, or set `all` to replace every one."
        raise bad_input("edit_failed", f"`old` is in the file {len(spans):,} times.", fix)
    return spans


def _fitted(old: str, new: str, text: str, spans: list[tuple[int, int]]) -> Iterator[str]:
    """Yield `new` with the line ends that fit each span: models leave out carriage returns."""
    nearest = first = _LINE_END.search(text)
    for start, end in spans:
        if nearest and nearest.start() < start:
            nearest = _LINE_END.search(text, start)
        usual = found[0] if (found := nearest or first) else "\n"
        yield new if "\r" in old else _with_line_ends(new, text[start:end], usual)


def _with_line_ends(new: str, old: str, usual: str) -> str:
    """End each line of `new` as it ended in `old`, or else like the line that it replaces."""
    if "\r" in new:
        return new
    parts = _LINE_END.split(old)
    ends = parts[1::2] or [usual]
    *lines, last = new.split("\n")
    kept: dict[str, list[str]] = {line: [] for line in lines}
    for line, end in zip(parts[-3::-2], reversed(ends), strict=False):
        if line in kept:
            kept[line].append(end)
    ended = (
        line + (kept[line].pop() if kept[line] else ends[min(index, len(ends) - 1)])
        for index, line in enumerate(lines)
    )
    return "".join(ended) + last


def _encoded(text: str, codec: str) -> bytes:
    try:
        return text.encode(codec)
    except UnicodeEncodeError as error:
        raise _cannot_encode(
            f"The file is in {codec}, which has no {text[error.start]!r}."
        ) from None


def _cannot_encode(message: str) -> SkillyardError:
    return bad_input("edit_failed", message, "Convert it to UTF-8 with a command first.")
