"""Bytes to text, as people's editors really save it."""

import codecs
import io
import re
from typing import IO

_MARKS = (  # UTF-32 first: its little-endian mark starts with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SURROGATE = re.compile("[\ud800-\udfff]")


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# Byte by byte, so that one pasted quote does not garble the rest of a UTF-8 file.
codecs.register_error("skillyard.windows-1252", _as_windows_1252)


def decode(data: bytes) -> str | None:
    """The text in `data`, or None when it is binary."""
    text = data.decode(*_codec(data))
    return None if "\0" in text else text


def as_text(file: IO[bytes]) -> IO[str] | None:
    """The same for a file that may be huge, judged by its start. Line ends stay as they are."""
    start = file.read(8192)
    file.seek(0)
    if decode(start) is None:
        return None
    return io.TextIOWrapper(file, *_codec(start), newline="")


def _codec(data: bytes) -> tuple[str, str]:
    encoding = _encoding(data)
    return encoding, "skillyard.windows-1252" if encoding.startswith("utf-8") else "replace"


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # UTF-16 without a mark: in mostly Latin text, every other byte is zero.
    even, odd = data[0:200:2], data[1:200:2]
    if b"\0" not in even and odd.count(0) > len(odd) / 2:
        return "utf-16-le"
    if b"\0" not in odd and even.count(0) > len(even) / 2:
        return "utf-16-be"
    return "utf-8"


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def well_formed(text: str) -> str:
    """Without the lone surrogates that undecodable arguments and file names leave in a `str`."""
    return _SURROGATE.sub("\ufffd", text)


def shorten(text: str, width: int) -> str:
    """On one line of at most `width` characters."""
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 1].rstrip() + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(names: list[str], most: int = 10) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")
