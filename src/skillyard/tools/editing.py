"""Changes a file's text and nothing else: not its encoding, mark, line ends, owner or links."""

import os
import re
from itertools import islice
from typing import IO

from skillyard.core.errors import SkillyardError, bad_input

_LINE_END = re.compile(r"(\r\n|(?<!\r)\n|\r(?!\n))")


def edited(data: bytes, encoding: str, old: str, new: str) -> bytes:
    """`data` with `new` in place of `old`, which must be there exactly once."""
    mark, codec = _mark_and_codec(data, encoding)
    body = data[len(mark) :]
    try:
        text = body.decode(codec, "surrogateescape")
        start, end = _find(old, text, encoding)
        if "\r" not in old:  # models leave out carriage returns
            nearest = _LINE_END.search(text, start) or _LINE_END.search(text)
            new = _with_line_ends(new, text[start:end], nearest[0] if nearest else "\n")
        # The other bytes are copied, since some encodings can spell a character in two ways.
        first, last = (len(text[:at].encode(codec, "surrogateescape")) for at in (start, end))
        body = body[:first] + _encoded(new, codec) + body[last:]
        if body.decode(codec, "surrogateescape") == text[:start] + new + text[end:]:
            return mark + body
    except UnicodeError:
        pass
    raise _unfit(f"The file cannot be edited as {encoding} without changing other text.")


def rewritten(data: bytes, encoding: str, new: str) -> bytes:
    """`new`, saved in the same way as `data`."""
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
    """The byte-order mark, if any, and the codec of what follows it."""
    marked = {
        "utf-8-sig": ["utf-8"],
        "utf-16": ["utf-16-le", "utf-16-be"],
        "utf-32": ["utf-32-le", "utf-32-be"],
    }
    for codec in marked.get(encoding, []):
        if data.startswith(mark := "\ufeff".encode(codec)):
            return mark, codec
    return b"", encoding


def _find(old: str, text: str, encoding: str) -> tuple[int, int]:
    """Where `old` is. Unless it has carriage returns, its line ends match any."""
    lines = [old] if "\r" in old else old.split("\n")
    pattern = _LINE_END.pattern.join(map(re.escape, lines))
    found = re.finditer(f"(?=({pattern}))", text) if old else iter(())  # overlapping ones too
    match [match.span(1) for match in islice(found, 100)]:
        case [span]:
            return span
        case []:
            message = f"`old` is not in the file, read as {encoding}."
            raise bad_input("edit_failed", message, "Copy it exactly.")
        case spans:
            times = "100 or more" if len(spans) == 100 else len(spans)
            fix = "Include more of the text around it."
            raise bad_input("edit_failed", f"`old` is in the file {times} times.", fix)


def _with_line_ends(new: str, old: str, usual: str) -> str:
    """A line of `new` ends as it did in `old`, or else as the line that was in its place."""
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
        raise _unfit(f"The file is in {codec}, which has no {text[error.start]!r}.") from None


def _unfit(message: str) -> SkillyardError:
    return bad_input("edit_failed", message, "Convert it to UTF-8 with a command first.")
