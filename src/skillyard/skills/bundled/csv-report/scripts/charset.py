"""Opens a table as text in the encoding that it was saved in, and refuses what is not text."""

import codecs
import re
from pathlib import Path
from typing import TextIO

from options import Refusal

_BINARIES = {
    b"PK\x03\x04": "an .xlsx workbook or other zip file",
    b"\xd0\xcf\x11\xe0": "an .xls workbook",
    b"\x1f\x8b": "a gzip file",
    b"%PDF-": "a PDF",
    b"SQLite format 3": "an SQLite database",
}
_BYTE_ORDER_MARKS = {  # UTF-32 first, since its mark starts with that of UTF-16
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")


def open_text(path: Path, encoding: str | None, notes: list[str]) -> TextIO:
    with path.open("rb") as file:
        head = file.read(4096)
    for signature, kind in _BINARIES.items():
        if head.startswith(signature):
            raise Refusal(f"{path.name} is {kind}, not CSV text. Save the table as CSV first.")
    if encoding := encoding or _wide_encoding(head):
        try:
            return path.open(encoding=encoding, newline="")
        except LookupError:
            raise Refusal(f"Unknown encoding {encoding!r}. Name one such as cp1252.") from None
    if len(_CONTROL.findall(head)) > len(head) / 20 + 1:
        raise Refusal(f"{path.name} is binary, not CSV text. Save the table as CSV first.")
    if not _is_utf8(path):
        notes.append("Not UTF-8, so read as Windows-1252. If letters look wrong, use --encoding.")
    return path.open(encoding="utf-8-sig", errors="as-windows-1252", newline="")


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows as zeros in every other byte.
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) < len(head) / 50:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _is_utf8(path: Path) -> bool:
    with path.open(encoding="utf-8", newline="") as file:
        try:
            while file.read(1 << 20):
                pass
        except UnicodeDecodeError:
            return False
    return True


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    """Decodes only the bytes that are not UTF-8, so a file pasted together from both is right."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("as-windows-1252", _as_windows_1252)
