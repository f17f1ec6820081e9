"""Reads the text of a PDF, by pages. A PDF is untrusted, so a child process parses it."""

import io
import time
from collections.abc import Callable
from functools import partial
from typing import IO

from skillyard.core.bounded import bounded
from skillyard.core.errors import bad_input
from skillyard.core.limits import Limits
from skillyard.core.text import counted, shorten, well_formed
from skillyard.tools.paging import TRAILER_BYTES, head_and_tail, more_at

_NO_TEXT = "[No text. It may be a scan: make an image of it with a command, and read that.]"
_COPIES = 8  # how often the child may have to hold the file, with what it makes of it


def pages_of_pdf(file: IO[bytes], offset: int, limit: int | None, room: int, limits: Limits) -> str:
    """Skip `offset` pages, then show as many as fit."""
    most = limits.check_bytes // _COPIES
    if len(data := file.read(most + 1)) > most:
        raise limits.exceeded("check_bytes", "Reading the PDF")
    # Stopping early gives the pages so far, where reaching the limit would give none.
    pages = partial(_pages, data, offset, limit, room, limits.check_seconds / 3)
    shown, problem = bounded(limits, "Reading the PDF", _attempt, pages)
    if problem:
        message = f"The PDF cannot be read: {problem}."
        raise bad_input("file_failed", message, "Try a command, such as pdftotext.")
    return shown


def _attempt(pages: Callable[[], str]) -> tuple[str, str]:
    """Return the pages, or else why there are none."""
    from pypdf.errors import FileNotDecryptedError  # only the child pays for the import

    try:
        return pages(), ""
    except FileNotDecryptedError:
        return "", "it needs a password"
    except MemoryError:
        raise
    except Exception as error:  # a damaged file can raise any
        return "", shorten(well_formed(str(error) or repr(error)), 200).rstrip(".")


def _pages(data: bytes, offset: int, limit: int | None, room: int, seconds: float) -> str:
    from pypdf import PdfReader

    deadline = time.process_time() + seconds
    pages = PdfReader(io.BytesIO(data)).pages
    room -= TRAILER_BYTES
    taken: list[str] = []
    for index in range(offset, len(pages)):
        if taken and (len(taken) == limit or time.process_time() > deadline):
            return "\n".join(taken) + more_at(index)
        text = well_formed(pages[index].extract_text()).strip() or _NO_TEXT
        text = f"[Page {index + 1} of {len(pages)}]\n{text}\n"
        if taken and len(text.encode()) > room:
            return "\n".join(taken) + more_at(index)
        taken.append(head_and_tail(text, room, "A command such as pdftotext gives all of it."))
        room -= len(text.encode()) + 1
    return "\n".join(taken) or f"[Nothing at offset {offset}, of {counted(len(pages), 'page')}.]"
