"""Writes a record's edits as a patch that `git apply` takes."""

import difflib
import os
import re
from collections.abc import Iterator

from skillyard.core.limits import Limits
from skillyard.core.redaction import Redactor
from skillyard.workspace.undo.contents import Contents
from skillyard.workspace.undo.record import Record
from skillyard.workspace.undo.snapshot import State

_MOST_LINES = 50_000  # the time that difflib takes can grow with the square of this


class _NotShown(Exception):
    """The message says why."""


def patch(record: Record, contents: Contents, redactor: Redactor, limits: Limits) -> str:
    """Return the patch. Each file that it leaves out is named first, on a line after a "!"."""
    notes, parts, room = [], [], limits.patch_bytes
    too_large = f"is past the limit of {limits.describe('patch_bytes')} (patch_bytes)"

    def text(state: State | None) -> str:
        if not state:
            return ""
        try:
            if (contents.copies / state.id.hex()).stat().st_size > limits.patch_bytes:
                raise _NotShown(too_large)
            data = b"".join(contents.chunks(state.id))
            if b"\0" in data:
                raise _NotShown("is binary")
            return redactor.text(data.decode())
        except FileNotFoundError:
            raise _NotShown(f"may hold keys, could not be read, or {too_large}") from None
        except UnicodeDecodeError:
            raise _NotShown("is not UTF-8 text") from None

    for name, edit in record.listed():
        (old, new), name = edit.files, redactor.text(name)
        try:
            texts = ("", "") if old and new and old.id == new.id else (text(old), text(new))
            part = "".join(_file(name, old, new, *texts))
            if len(part.encode()) > room:
                raise _NotShown(too_large)
        except _NotShown as why:
            what = "changed" if old and new else "added" if new else "deleted"
            notes.append(f"! {_quoted(name)} was {what}. It {why}.\n")
        else:
            parts.append(part)
            room -= len(part.encode())
    return "".join([*notes, *parts])


def _file(name: str, old: State | None, new: State | None, was: str, now: str) -> Iterator[str]:
    if old and new and old.mode >> 12 != new.mode >> 12:  # A link became a file, or the reverse.
        yield from _file(name, old, None, was, "")
        yield from _file(name, None, new, "", now)
        return
    if old and new and _mode(old) == _mode(new) and was == now:
        if old.id != new.id:
            raise _NotShown("differs only in a secret")
        raise _NotShown(f"went from mode {old.mode & 0o7777:o} to {new.mode & 0o7777:o}")
    if max(was.count("\n"), now.count("\n")) > _MOST_LINES and was and now:
        raise _NotShown(f"has over {_MOST_LINES:,} lines")
    a, b = _quoted(f"a/{name}"), _quoted(f"b/{name}")
    yield f"diff --git {a} {b}\n"
    if old and new:
        yield f"old mode {_mode(old)}\nnew mode {_mode(new)}\n" if _mode(old) != _mode(new) else ""
    elif either := old or new:
        yield f"{'deleted' if old else 'new'} file mode {_mode(either)}\n"
    end = "\t" if " " in name else ""
    sides = a + end if old else "/dev/null", b + end if new else "/dev/null"
    for line in difflib.unified_diff(_lines(was), _lines(now), *sides):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _mode(state: State) -> str:
    return "120000" if state.mode & 0o20000 else "100755" if state.mode & 0o100 else "100644"


def _quoted(name: str) -> str:
    """Spell a name as git does: in quotes and with escapes, unless it is plain."""
    if name.isprintable() and not re.search(r'["\\]', name):
        return name
    escaped = re.sub(rb'[^ -~]|["\\]', lambda m: b"\\%03o" % m[0][0], os.fsencode(name))
    return f'"{escaped.decode()}"'
