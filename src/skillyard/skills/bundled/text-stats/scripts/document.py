"""Reads a document as plain Unicode text, whatever system saved it."""

import re
import unicodedata
from pathlib import Path

from charset import encoding_of

_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1a\xad\u200b\ufeff]")


class Unreadable(Exception):
    """The message is one line: the cause, then the fix."""


def read_document(path: Path, notes: list[str]) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        cause = f"Cannot read {path}: {error.strerror}."
        raise Unreadable(f"{cause} Give the path of a text file.") from None
    encoding = encoding_of(data, notes)
    if not encoding or data.startswith(rb"{\rtf"):
        raise Unreadable(f"{path.name} is not plain text. Save it as .txt or .md first.")
    text = data.decode(encoding, "replace")
    return "\n".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).splitlines())
