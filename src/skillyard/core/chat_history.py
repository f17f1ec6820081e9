"""The file of lines typed in `chat`. An entry is a line of `#`, then its lines, each after `+`."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from skillyard.core.fs.locks import locked
from skillyard.core.paths import data_dir
from skillyard.core.text import well_formed


def path() -> Path:
    return data_dir() / "chat_history"


def entries() -> list[str]:
    """Return every entry, the oldest first."""
    with _locked() as file:
        return _parsed(file.read())


def add(entry: str) -> None:
    with _locked() as file:
        file.seek(0, os.SEEK_END)
        file.write(_stored(entry))


def forget(prompts: Collection[str]) -> None:
    """Remove the entries that gave these prompts, with or without a `/SKILL` before them."""
    if not path().exists():
        return
    with _locked() as file:
        found = _parsed(file.read())
        kept = [e for e in found if e not in prompts and re.sub(r"^/\S+\s+", "", e) not in prompts]
        if kept != found:  # in place, so that it works on a full disk
            file.seek(0)
            file.writelines(map(_stored, kept))
            file.truncate()


@contextmanager
def _locked() -> Iterator[BinaryIO]:
    path().parent.mkdir(0o700, parents=True, exist_ok=True)
    with locked(path()), path().open("r+b") as file:
        yield file


def _parsed(data: bytes) -> list[str]:
    blocks = re.findall(r"(?m)(?:^\+.*\n)+", data.decode(errors="replace"))
    return [block[1:-1].replace("\n+", "\n") for block in blocks]


def _stored(entry: str) -> bytes:
    return b"\n#\n+" + well_formed(entry).encode().replace(b"\n", b"\n+") + b"\n"
