"""A request for the local model, and makers of its files."""

import io
import random
from collections.abc import Callable
from dataclasses import dataclass, field

import pypdf


@dataclass
class Request:
    prompt: str
    files: dict[str, str | bytes] = field(default_factory=dict)
    says: list[str] = field(default_factory=list)
    """Patterns that the answer must hold, in any case."""
    writes: dict[str, list[str]] = field(default_factory=dict)
    """The files that it must deliver, with the patterns that each must hold."""
    then: "Request | None" = None
    """A follow-up turn, which must be right too."""


def table(header: str, rows: int, row: Callable[[int], str]) -> str:
    return "\n".join([header, *map(row, range(1, rows + 1)), ""])


def log(errors: dict[str, int]) -> str:
    lines = [f"ERROR {message}\n" for message, count in errors.items() for _ in range(count)]
    lines += ["INFO request served\n"] * 900
    random.Random(0).shuffle(lines)
    return "".join(lines)


def blank_pdf(pages: int) -> bytes:
    writer, file = pypdf.PdfWriter(), io.BytesIO()
    for _ in range(pages):
        writer.add_blank_page(595, 842)
    writer.write(file)
    return file.getvalue()
