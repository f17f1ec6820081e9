"""Reads an export's lines as records, and knows which line a fault is on."""

import errno
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import msgspec

from skillyard.assistant.manifest import check_id
from skillyard.core import export_format as f
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.limits import MIB
from skillyard.core.text import shorten, well_formed
from skillyard.core.upgrade import read_plan

_LINE_BYTES = 64 * MIB
_AGAIN = "Nothing was imported. Export the bot again."


class _Version(msgspec.Struct):
    """What the first line of every version has."""

    format: str
    version: int


class _Planned(msgspec.Struct):
    """The one part of a record whose shape may be an older one."""

    plan: msgspec.Raw = f.NO_DATA


class Reader:
    def __init__(self, file: IO[bytes], name: str) -> None:
        self.counts = Counter[str]()
        self._file, self._name, self._number = file, well_formed(name), 0
        self._decoder = msgspec.json.Decoder[f.Record](f.Record)

    def header(self) -> f.Header:
        with self.naming_the_line():
            line = self._line()
            try:
                found = msgspec.json.decode(line, type=_Version)
            except msgspec.DecodeError:
                found = None
            if not found or found.format != f.FORMAT:
                fix = "Give a file that `skillyard bot export` wrote."
                raise bad_input("export_invalid", "this is not a bot's export.", fix)
            if found.version != f.VERSION:
                message = f"it is of version {found.version}, and this Skillyard reads {f.VERSION}."
                raise bad_input("export_invalid", message, "Upgrade Skillyard.")
            header = msgspec.json.decode(line, type=f.Header)
            check_id("bot", header.bot)
        self.counts["header"] += 1
        return header

    def records(self) -> Iterator[f.Record]:
        """Those after the header. The last is the end, if all are there."""
        while not isinstance(record := self._next(), f.End):
            self.counts[f.type_of(record)] += 1
            yield record
        for name in sorted({*record.counts, *self.counts}):
            if (said := record.counts.get(name, 0)) != self.counts[name]:
                what = f"records of type {shorten(name, 40)!r}"
                raise ValueError(f"there should be {said:,} {what}, not {self.counts[name]:,}")
        yield record
        if self._line():
            raise ValueError("something follows the end record")

    @contextmanager
    def naming_the_line(self) -> Iterator[None]:
        """A `ValueError` within is the file's fault, as is a name that the disk does not take."""
        try:
            yield
        except SkillyardError as error:
            raise self._invalid(error.message, error.fix) from None
        except (ValueError, msgspec.DecodeError, OverflowError, RecursionError) as error:
            raise self._invalid(f"{str(error).replace('`$.', '`')}.", _AGAIN) from None
        except OSError as error:
            if error.errno not in (errno.ENAMETOOLONG, errno.EILSEQ, errno.ENOENT):
                raise
            raise self._invalid(f"{error.strerror}.", _AGAIN) from None

    def _next(self) -> f.Record:
        if not (line := self._line()):
            raise ValueError("the file is cut short: it has no end record")
        try:
            if plan := msgspec.json.decode(line, type=_Planned).plan:
                record = msgspec.json.decode(line) | {"plan": read_plan(bytes(plan))}
                line = msgspec.json.encode(record) + b"\n"
            return self._decoder.decode(line)
        except msgspec.DecodeError:
            if line.endswith(b"\n"):
                raise
            raise ValueError("the file is cut short in this line") from None

    def _line(self) -> bytes:
        self._number += 1
        if len(line := self._file.readline(_LINE_BYTES + 1)) > _LINE_BYTES:
            raise ValueError(f"it is over {_LINE_BYTES // MIB} MiB long")
        return line

    def _invalid(self, problem: str, fix: str) -> SkillyardError:
        where = f"In {self._name}, line {self._number}"
        return bad_input("export_invalid", f"{where}: {shorten(problem, 400)}", fix)
