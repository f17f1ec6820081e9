"""The tools that list, read, write and edit the workspace's files."""

import asyncio
import os
import stat
from collections.abc import Callable
from typing import TypeVar

from skillyard.core.errors import bad_input
from skillyard.core.images import as_image
from skillyard.core.limits import Limits, format_size
from skillyard.core.text import encoding_of, shorten, well_formed
from skillyard.sandbox.beneath import Beneath
from skillyard.storage.journal import begin_effect
from skillyard.tools.editing import edited, overwrite, rewritten
from skillyard.tools.layout import Layout
from skillyard.tools.paging import Count, Offset, page, page_of_file
from skillyard.tools.tool import Output

T = TypeVar("T")


class FileTools:
    def __init__(self, layout: Layout, limits: Limits) -> None:
        self._layout, self._limits = layout, limits

    async def list_files(self, path: str = ".", offset: Offset = 0) -> str:
        """List the files under a folder of the workspace, with their sizes."""

        def listing() -> str:
            area, inner = self._locate(path)
            area.listing(inner)  # fails if this is no folder
            lines = (_line(name, status) for name, status in area.walk([], inner))
            return page(lines, offset, None, self._limits.shown_bytes)

        return await self._doing(path, listing)

    async def read_file(self, path: str, offset: Offset = 0, limit: Count | None = None) -> Output:
        """Read a file of the workspace, or see an image. offset and limit count lines."""

        def read() -> Output:
            area, inner = self._locate(path)
            with area.open(inner) as file:
                if image := as_image(file, self._limits.image_bytes):
                    return Output(f"An image of {format_size(len(image.data))}.", images=(image,))
                return Output(page_of_file(file, offset, limit, self._limits.shown_bytes))

        return await self._doing(path, read)

    async def write_file(self, path: str, text: str) -> str:
        """Write a text file in the workspace, replacing any of that name. Folders are made."""

        def write() -> str:
            area, inner = self._target(path)
            old = self._start_of(area, inner) if _is_file(area, inner) else b""
            encoding = encoding_of(old) if old else None
            data = rewritten(old, encoding, text) if encoding else text.encode()
            return self._write(path, data, encoding)

        return await self._doing(path, write)

    async def edit_file(self, path: str, old: str, new: str) -> str:
        """Replace `old`, which must be in the file exactly once, with `new`."""

        def edit() -> str:
            data = self._start_of(*self._locate(path))
            if len(data) > self._limits.parse_bytes:
                message = "The file is too large to edit: it is over parse_bytes."
                raise bad_input("file_too_large", message, "Use a command.")
            if not (encoding := encoding_of(data)):
                message = "The file is binary, or has many control characters."
                raise bad_input("edit_failed", message, "Use a command.")
            return self._write(path, edited(data, encoding, old, new), encoding)

        return await self._doing(path, edit)

    def _start_of(self, area: Beneath, inner: str) -> bytes:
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

    def _target(self, path: str) -> tuple[Beneath, str]:
        """Where a write to `path` goes."""
        workspace = self._layout.workspace
        area, inner = self._locate(path)
        if area is workspace.skills:
            # A linked file of a skill gives way to the workspace's own file of that name.
            area, folder = self._locate(os.path.dirname(path))
            inner = os.path.join(folder, os.path.basename(path))
        if area is workspace.skills or ".git" in inner.lower().split("/"):
            message = "This tool does not write to a skill's folder or to .git."
            raise bad_input("path_protected", message, "Write elsewhere in the workspace.")
        return area, inner

    def _locate(self, path: str) -> tuple[Beneath, str]:
        return self._layout.workspace.locate(path, self._layout.skills.active)

    async def _doing(self, path: str, work: Callable[[], T]) -> T:
        async with self._layout.locked(self._layout.skills.active):
            await begin_effect()
            try:
                return await asyncio.to_thread(work)
            except OSError as error:
                message = f"{shorten(path, 200)}: {error.strerror}."
                raise bad_input("file_failed", message, "list_files shows what is there.") from None


def _is_file(area: Beneath, inner: str) -> bool:
    status = area.stat(inner)
    return status is not None and stat.S_ISREG(status.st_mode)


def _line(name: str, status: os.stat_result) -> str:
    kind = format_size(status.st_size) if stat.S_ISREG(status.st_mode) else "link"
    return f"{well_formed(name)} ({kind})\n"
