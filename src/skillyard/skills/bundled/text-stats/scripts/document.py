"""Reads a document as plain Unicode text, whatever system saved it."""

import codecs
import re
import unicodedata
from pathlib import Path

_NOT_PLAIN_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF-", b"{\\rtf", b"\x1f\x8b")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a]")
_INVISIBLE = re.compile(rf"\x1b\[[0-9;]*m|[\xad\u200b\ufeff]|{_CONTROL.pattern}")


class Unreadable(Exception):
    """The message is one line: the cause, then the fix."""


def read_document(path: Path, notes: list[str]) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        cause = f"Cannot read {path}: {error.strerror}."
        raise Unreadable(f"{cause} Give the path of a text file.") from None
    text = _decode(data, notes)
    if data.startswith(_NOT_PLAIN_TEXT) or len(_CONTROL.findall(text)) > len(text) / 20 + 1:
        raise Unreadable(f"{path.name} is not plain text. Save it as .txt or .md first.")
    return "\n".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).splitlines())


def _decode(data: bytes, notes: list[str]) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return data.decode("utf-32", "replace")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    # Without a mark, UTF-16 shows as zeros in every other byte.
    even, odd = data[0::2].count(0), data[1::2].count(0)
    if max(even, odd) > len(data) / 4 and min(even, odd) < len(data) / 50:
        return data.decode("utf-16-be" if even > odd else "utf-16-le", "replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        notes.append("Not UTF-8, so read as Windows-1252. If letters look wrong, save as UTF-8.")
        return data.decode("cp1252", "replace")
