"""Shows a file to a model: as an image, a PDF's pages, text, or a line that says what it is."""

import io
import os
import re
from typing import IO

from skillyard.core.limits import Limits, format_size
from skillyard.core.messages import as_image
from skillyard.core.text import some_of
from skillyard.skills.catalog import Catalog
from skillyard.tools.paging import page_of_file
from skillyard.tools.pdf import pages_of_pdf
from skillyard.tools.tool import Output

# Each kind of binary file, its usual extensions, and a pattern for its first bytes.
_KINDS = [
    ("A spreadsheet", "xlsx xlsm xlsb xltx xls ods numbers", rb"PK.*(xl/|opendocument.spread)"),
    ("A Word document", "docx docm dotx doc", rb"PK.*word/"),
    ("A presentation", "pptx pptm potx ppt odp", rb"PK.*(ppt/|opendocument.presentation)"),
    ("A text document", "odt pages", rb"PK.*opendocument.text"),
    ("An e-book", "epub mobi", rb"PK.*epub\+zip"),
    ("An archive", "zip tar gz tgz bz2 xz zst 7z rar jar whl", rb"PK\x03\x04|\x1f\x8b"),
    ("An SQLite database", "sqlite sqlite3", rb"SQLite format 3"),
    ("A data table", "parquet feather arrow", rb"PAR1"),
    ("An image", "png jpg jpeg gif webp bmp tif tiff heic avif ico", rb"\x89PNG|\xff\xd8\xff"),
    ("An audio file", "mp3 wav flac ogg m4a aac opus", rb"ID3|fLaC|OggS|RIFF....WAVE"),
    ("A video", "mp4 mov mkv webm avi", rb"....ftyp"),
    ("A font", "ttf otf woff woff2", rb"OTTO|wOF[F2]"),
    ("A compiled program", "exe dll so dylib wasm", rb"\x7fELF"),
]
_START_BYTES = 8192
_MOST_SKILLS = 3


def view(
    file: IO[bytes],
    name: str,
    note: str,
    offset: int,
    limit: int | None,
    limits: Limits,
    catalog: Catalog,
) -> Output:
    """Show a file below `note`. `offset` and `limit` count lines, or a PDF's pages. It blocks."""
    if image := as_image(file, limits.image_bytes):
        return Output(f"{note}An image of {format_size(len(image.data))}.", images=(image,))
    extension, start = os.path.splitext(name)[1][1:].lower(), file.read(_START_BYTES)
    size, room = file.seek(0, io.SEEK_END), limits.shown_bytes - len(note.encode())
    file.seek(0)
    # Readers let a PDF start anywhere in its first kilobyte, but so may a text about PDFs.
    if start.startswith(b"%PDF-") or (extension == "pdf" and b"%PDF-" in start[:1024]):
        return Output(note + pages_of_pdf(file, offset, limit, room, limits))
    text = page_of_file(file, offset, limit, room)
    return Output(note + (text or _described(extension, start, size, limits, catalog)))


def _described(extension: str, start: bytes, size: int, limits: Limits, catalog: Catalog) -> str:
    """Say what a binary file is, and how to get at its contents."""
    kind, extension = _kind_of(extension, start)
    advice = "Use it in a command."
    if kind == "An image":
        most = limits.describe("image_bytes")
        advice = f"To see it, make a PNG or JPEG of at most {most} with a command."
    elif skills := _skills_for(kind, extension, catalog):
        advice = f"Load a skill that fits, with skill_read_instructions: {some_of(skills)}."
    return f"[{kind} of {format_size(size)}, which cannot be shown. {advice}]"


def _kind_of(extension: str, start: bytes) -> tuple[str, str]:
    """Name a binary file's kind and its extension, which is the usual one if its own is unknown."""
    for kind, extensions, _ in _KINDS:
        if extension in extensions.split():
            return kind, extension
    for kind, extensions, signature in _KINDS:
        if re.match(signature, start, re.DOTALL):
            return kind, extensions.split()[0]
    return "A binary file", extension


def _skills_for(kind: str, extension: str, catalog: Catalog) -> list[str]:
    """Find the skills that are named for such files, or else those that speak of them."""
    noun = "" if kind.endswith(" file") else kind.partition(" ")[2]
    words = [re.escape(word) for word in (extension, noun) if word]
    if not words:
        return []
    mention = re.compile(rf"\b({'|'.join(words)})s?\b", re.IGNORECASE)
    ranked = [entry for entry, _ in catalog.search(f"{extension} {noun}")]
    named = [entry.name for entry in ranked if mention.search(entry.name)]
    described = [entry.name for entry in ranked if mention.search(entry.description)]
    return (named or described)[:_MOST_SKILLS]
