"""The tools that list, read, write and edit the workspace's files.

A write changes only a file's text: its encoding, byte-order mark, line ends, owner and links stay.
"""

import asyncio
import os
import re
import stat
from collections.abc import Awaitable, Callable
from functools import wraps
from itertools import islice
from typing import IO, Any, TypeVar

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.limits import Limits, format_size
from skillyard.core.messages import as_image
from skillyard.core.text import encoding_of, shorten, well_formed
from skillyard.storage.journal import begin_effect
from skillyard.tools.function import ToolSet
from skillyard.tools.paging import Count, Offset, page, page_of_file
from skillyard.tools.tool import READ_ONLY, Output, Traits
from skillyard.tools.workspace_lock import WorkspaceLock

T = TypeVar("T")
_LINE_END = re.compile(r"(\r\n|(?<!\r)\n|\r(?!\n))")


def _while_locked(method: Callable[..., T]) -> Callable[..., Awaitable[T]]:
    """Run a file tool on a thread, with the workspace locked and its effect begun."""

    @wraps(method)
    async def locked(self: "FileTools", path: str, **arguments: Any) -> T:
        async with self._lock.locked(self._lock.skills.active):
            await begin_effect()
            try:
                return await asyncio.to_thread(method, self, path, **arguments)
            except OSError as error:
                message = f"{shorten(path, 200)}: {error.strerror}."
                raise bad_input("file_failed", message, "list_files shows what is there.") from None

    return locked


class FileTools:
    tools = ToolSet()

    def __init__(self, lock: WorkspaceLock, limits: Limits) -> None:
        self._lock, self._limits = lock, limits

    @tools.add(READ_ONLY)
    @_while_locked
    def list_files(self, path: str = ".", offset: Offset = 0) -> str:
        """List the files under a folder of the workspace, with their sizes."""
        area, inner = self._locate(path)
        area.listing(inner)  # fails if this is no folder
        lines = (_line(name, status) for name, status in area.walk_files(inner))
        return page(lines, offset, None, self._limits.shown_bytes)

    @tools.add(READ_ONLY)
    @_while_locked
    def read_file(self, path: str, offset: Offset = 0, limit: Count | None = None) -> Output:
        """Read a file of the workspace, or see an image. offset and limit count lines."""
        area, inner = self._locate(path)
        with area.open(inner) as file:
            if image := as_image(file, self._limits.image_bytes):
                return Output(f"An image of {format_size(len(image.data))}.", images=(image,))
            return Output(page_of_file(file, offset, limit, self._limits.shown_bytes))

    @tools.add(Traits(begins_itself=True))
    @_while_locked
    def write_file(self, path: str, text: str) -> str:
        """Write a text file in the workspace, replacing any of that name. Folders are made."""
        area, inner = self._target(path)
        old = self._read_bounded(area, inner) if _is_file(area, inner) else b""
        encoding = encoding_of(old) if old else None
        data = rewritten(old, encoding, text) if encoding else text.encode()
        return self._write(path, data, encoding)

    @tools.add(Traits(begins_itself=True))
    @_while_locked
    def edit_file(self, path: str, old: str, new: str) -> str:
        """Replace `old`, which must be in the file exactly once, with `new`."""
        data = self._read_bounded(*self._locate(path))
        if len(data) > self._limits.parse_bytes:
            message = "The file is too large to edit: it is over parse_bytes."
            raise bad_input("file_too_large", message, "Use a command.")
        if not (encoding := encoding_of(data)):
            message = "The file is binary, or has many control characters."
            raise bad_input("edit_failed", message, "Use a command.")
        return self._write(path, edited(data, encoding, old, new), encoding)

    def _read_bounded(self, area: SafeDir, inner: str) -> bytes:
        with area.open(inner) as file:
            return file.read(self._limits.parse_bytes + 1)

    def _write(self, path: str, data: bytes, encoding: str | None) -> str:
        area, inner = self._target(path)
        if len(data) > self._limits.file_bytes:
            raise self._limits.exceeded("file_bytes", "The file")
        if _is_file(area, inner):
            with area.open(inner, writable=True) as file:
                overwrite(file, data)
        else:
            area.write(inner, [data])
        kept = "" if encoding in (None, "utf-8") else f", which stays in {encoding}"
        return f"Wrote {format_size(len(data))} to {path}{kept}."

    def _target(self, path: str) -> tuple[SafeDir, str]:
        """Return where a write to `path` goes, or raise if that place is protected."""
        workspace = self._lock.workspace
        area, inner = self._locate(path)
        if area is workspace.skills:
            # A linked file of a skill gives way to the workspace's own file of that name.
            area, folder = self._locate(os.path.dirname(path))
            inner = os.path.join(folder, os.path.basename(path))
        if area is workspace.skills or ".git" in inner.lower().split("/"):
            message = "This tool does not write to a skill's folder or to .git."
            raise bad_input("path_protected", message, "Write elsewhere in the workspace.")
        return area, inner

    def _locate(self, path: str) -> tuple[SafeDir, str]:
        return self._lock.workspace.locate(path, self._lock.skills.active)


def _is_file(area: SafeDir, inner: str) -> bool:
    status = area.stat(inner)
    return status is not None and stat.S_ISREG(status.st_mode)


def _line(name: str, status: os.stat_result) -> str:
    kind = format_size(status.st_size) if stat.S_ISREG(status.st_mode) else "link"
    return f"{well_formed(name)} ({kind})\n"


def edited(data: bytes, encoding: str, old: str, new: str) -> bytes:
    """Return `data` with `new` in place of `old`, which must be there exactly once."""
    mark, codec = _mark_and_codec(data, encoding)
    body = data[len(mark) :]
    try:
        text = body.decode(codec, "surrogateescape")
        start, end = _find(old, text, encoding)
        if "\r" not in old:  # models leave out carriage returns
            nearest = _LINE_END.search(text, start) or _LINE_END.search(text)
            new = _with_line_ends(new, text[start:end], nearest[0] if nearest else "\n")
        # The other bytes are copied, since some encodings can spell a character in two ways.
        first, last = (len(text[:at].encode(codec, "surrogateescape")) for at in (start, end))
        body = body[:first] + _encoded(new, codec) + body[last:]
        if body.decode(codec, "surrogateescape") == text[:start] + new + text[end:]:
            return mark + body
    except UnicodeError:
        pass
    raise _cannot_encode(f"The file cannot be edited as {encoding} without changing other text.")


def rewritten(data: bytes, encoding: str, new: str) -> bytes:
    """Return `new` with the encoding, byte-order mark and line ends of `data`."""
    mark, codec = _mark_and_codec(data, encoding)
    new = _with_line_ends(new, data.decode(encoding, "replace"), "\n")
    return mark + _encoded(new.removeprefix("\ufeff") if mark else new, codec)


def overwrite(file: IO[bytes], data: bytes) -> None:
    """Write in place. The file grows first, so that a full disk leaves it as it was."""
    descriptor = file.fileno()
    size = os.fstat(descriptor).st_size
    try:
        _write_at(descriptor, data[size:], size)
    except OSError:
        os.ftruncate(descriptor, size)
        raise
    _write_at(descriptor, data[:size], 0)
    os.ftruncate(descriptor, len(data))


def _write_at(descriptor: int, data: bytes, offset: int) -> None:
    done = 0
    while done < len(data):
        done += os.pwrite(descriptor, data[done:], offset + done)


def _mark_and_codec(data: bytes, encoding: str) -> tuple[bytes, str]:
    """Return the byte-order mark, if any, and the codec of what follows it."""
    marked = {
        "utf-8-sig": ["utf-8"],
        "utf-16": ["utf-16-le", "utf-16-be"],
        "utf-32": ["utf-32-le", "utf-32-be"],
    }
    for codec in marked.get(encoding, []):
        if data.startswith(mark := "\ufeff".encode(codec)):
            return mark, codec
    return b"", encoding


def _find(old: str, text: str, encoding: str) -> tuple[int, int]:
    """Return the span of `old`. Unless it has carriage returns, its line ends match any."""
    lines = [old] if "\r" in old else old.split("\n")
    pattern = _LINE_END.pattern.join(map(re.escape, lines))
    found = re.finditer(f"(?=({pattern}))", text) if old else iter(())  # overlapping ones too
    match [match.span(1) for match in islice(found, 100)]:
        case [span]:
            return span
        case []:
            message = f"`old` is not in the file, read as {encoding}."
            raise bad_input("edit_failed", message, "Copy it exactly.")
        case spans:
            times = "100 or more" if len(spans) == 100 else len(spans)
            fix = "Include more of the text around it."
            raise bad_input("edit_failed", f"`old` is in the file {times} times.", fix)


def _with_line_ends(new: str, old: str, usual: str) -> str:
    """End each line of `new` as it ended in `old`, or else like the line that it replaces."""
    if "\r" in new:
        return new
    parts = _LINE_END.split(old)
    ends = parts[1::2] or [usual]
    *lines, last = new.split("\n")
    kept: dict[str, list[str]] = {line: [] for line in lines}
    for line, end in zip(parts[-3::-2], reversed(ends), strict=False):
        if line in kept:
            kept[line].append(end)
    ended = (
        line + (kept[line].pop() if kept[line] else ends[min(index, len(ends) - 1)])
        for index, line in enumerate(lines)
    )
    return "".join(ended) + last


def _encoded(text: str, codec: str) -> bytes:
    try:
        return text.encode(codec)
    except UnicodeEncodeError as error:
        raise _cannot_encode(
            f"The file is in {codec}, which has no {text[error.start]!r}."
        ) from None


def _cannot_encode(message: str) -> SkillyardError:
    return bad_input("edit_failed", message, "Convert it to UTF-8 with a command first.")
