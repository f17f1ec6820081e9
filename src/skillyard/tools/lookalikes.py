"""Finds the file that a model means, when its name differs in case, spaces or Unicode form."""

import os
import unicodedata
from collections.abc import Iterable
from contextlib import suppress

from skillyard.core.errors import bad_input
from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.text import some_of, well_formed

_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014", "''\"\"---")


def lookalike_among(path: str, paths: Iterable[str]) -> str | None:
    """Return the one of `paths` that looks like `path`. Several are an error that names them."""
    look = _look(path)
    match [each for each in paths if _look(each) == look]:
        case []:
            return None
        case [only]:
            return only
        case several:
            names = some_of([_spelled_out(each) for each in several])
            message = f"No file has exactly that name, and several look like it: {names}."
            raise bad_input("file_not_found", message, "Give one of them exactly.")


def lookalike_in(area: SafeDir, path: str) -> str | None:
    """Find the file in `area` that looks like `path`. Only folders that match are listed."""
    found = [""]
    for part in map(_look, path.split("/")):
        folders, found = found, []
        for folder in folders:
            with suppress(OSError):
                names = (name for name in area.listing(folder) if _look(name) == part)
                found += [os.path.join(folder, name) for name in names]
    return lookalike_among(path, found)


def exact_name_note(path: str) -> str:
    """Return a line with a file's exact name, which the model needs for use in a command."""
    return f"[Its exact name is {_spelled_out(path)}.]\n"


def _spelled_out(path: str) -> str:
    """Quote a path, with escapes if it has a character that looks like another, or like none."""
    is_plain = path.isprintable() and unicodedata.is_normalized("NFKC", path)
    return f"'{path}'" if is_plain else ascii(path)


def _look(path: str) -> str:
    """Drop what a reader does not notice: case, spaces, Unicode form and invisible characters."""
    folded = unicodedata.normalize("NFKC", well_formed(path)).casefold().translate(_PLAIN_MARKS)
    seen = (char for char in folded if not char.isspace() and unicodedata.category(char) != "Cf")
    return unicodedata.normalize("NFKC", "".join(seen))
