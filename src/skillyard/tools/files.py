"""The tools that list, read, write and edit files."""

import asyncio
import os
import stat
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any, NamedTuple, TypeVar

from skillyard.core.errors import bad_input
from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.limits import Limits, format_size
from skillyard.core.text import counted, encoding_of, shorten, well_formed
from skillyard.storage.journal import begin_effect
from skillyard.tools.editing import edited, overwrite, rewritten
from skillyard.tools.function import ToolSet
from skillyard.tools.lookalikes import exact_name_note, lookalike_in
from skillyard.tools.paging import Count, Offset, page
from skillyard.tools.tool import READ_ONLY, Output, Traits
from skillyard.tools.viewing import view
from skillyard.tools.workspace_lock import WorkspaceLock
from skillyard.workspace.git.config import without_credentials
from skillyard.workspace.guard import is_under
from skillyard.workspace.paths import MountedDir

T = TypeVar("T")


class Draft(NamedTuple):
    """A write that has not been made yet. `old` is None if there is no such file."""

    path: str
    old: bytes | None
    new: bytes
    encoding: str | None
    note: str = ""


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
        path, note = self._find(path)
        area, inner = self._locate(path)
        area.listing(inner)  # fails if this is no folder
        guard = self._lock.workspace.guard
        hidden = {os.path.relpath(guard.root / each, area.root) for each in guard.hidden}
        lines = (_line(name, status, name in hidden) for name, status in area.walk_files(inner))
        return note + page(lines, offset, None, self._limits.shown_bytes - len(note.encode()))

    @tools.add(READ_ONLY)
    @_while_locked
    def read_file(self, path: str, offset: Offset = 0, limit: Count | None = None) -> Output:
        """Read text or a PDF, or see an image. offset and limit count lines, or a PDF's pages."""
        path, note = self._find(path)
        area, inner = self._locate(path)
        with area.open(inner) as file:
            return view(file, inner, note, offset, limit, self._limits, self._lock.skills.catalog)

    @tools.add(Traits(begins_itself=True))
    @_while_locked
    def write_file(self, path: str, text: str) -> str:
        """Write a text file in the workspace, replacing any of that name. Folders are made."""
        return self._write(self.draft_write(path, text))

    @tools.add(Traits(begins_itself=True))
    @_while_locked
    def edit_file(self, path: str, old: str, new: str, all: bool = False) -> str:
        """Replace `old` with `new`. It must be in the file exactly once, unless `all` is true."""
        return self._write(self.draft_edit(path, old, new, all))

    def draft_write(self, path: str, text: str) -> Draft:
        area, inner = self._target(path)
        old = self._read_bounded(area, inner) if _is_file(area, inner) else None
        encoding = encoding_of(old) if old else None
        data = rewritten(old, encoding, text) if old and encoding else text.encode()
        return Draft(path, old, data, encoding)

    def draft_edit(self, path: str, old: str, new: str, all: bool = False) -> Draft:
        exact, note = self._find(path)
        data = self._read_bounded(*self._locate(exact))
        if len(data) > self._limits.parse_bytes:
            message = "The file is too large to edit: it is over parse_bytes."
            raise bad_input("file_too_large", message, "Use a command.")
        if not (encoding := encoding_of(data)):
            message = "The file is binary, or has many control characters."
            raise bad_input("edit_failed", message, "Use a command.")
        after, count = edited(data, encoding, old, new, all, self._limits)
        replaced = f"Replaced it {counted(count, 'time')}. " if all else ""
        return Draft(exact, data, after, encoding, note + replaced)

    def _find(self, path: str) -> tuple[str, str]:
        """Return `path`, or if nothing is there, the one that looks like it, with a note."""
        area, inner = self._locate(path)
        if area.stat(inner) or not (similar := lookalike_in(area, inner)):
            return path, ""
        exact = self._lock.workspace.path_of(area, similar)
        return exact, exact_name_note(exact)

    def _read_bounded(self, area: SafeDir, inner: str) -> bytes:
        with area.open(inner) as file:
            return file.read(self._limits.parse_bytes + 1)

    def _write(self, draft: Draft) -> str:
        path, _, data, encoding, note = draft
        area, inner = self._target(path)
        if len(data) > self._limits.file_bytes:
            raise self._limits.exceeded("file_bytes", "The file")
        if _is_file(area, inner):
            with area.open(inner, writable=True) as file:
                overwrite(file, data)
        else:
            area.write(inner, [data])
        kept = "" if encoding in (None, "utf-8") else f", which stays in {encoding}"
        return f"{note}Wrote {format_size(len(data))} to {well_formed(path)}{kept}."

    def _target(self, path: str) -> tuple[SafeDir, str]:
        """Return where a write to `path` goes, or raise if that place is protected."""
        workspace = self._lock.workspace
        area, inner = self._locate(path)
        if area is workspace.skills:
            # A linked file of a skill gives way to the workspace's own file of that name.
            area, folder = self._locate(os.path.dirname(path))
            inner = os.path.join(folder, os.path.basename(path))
        if isinstance(area, MountedDir) and not area.mount.writable:
            message = "That folder is mounted read-only."
            raise bad_input("path_protected", message, "Write in the workspace.")
        for guard in workspace.guards:
            guard.check(area.root / inner, to_write=True)
        is_exposed = any(guard.exposes(area.root / inner) for guard in workspace.guards)
        if area is workspace.skills or (".git" in inner.lower().split("/") and not is_exposed):
            message = "This tool does not write to a skill's folder or to .git."
            raise bad_input("path_protected", message, "Write elsewhere in the workspace.")
        return area, inner

    def _locate(self, path: str) -> tuple[SafeDir, str]:
        """Return a path's folder and its name in there. Refuse a git config with a login."""
        area, inner = self._lock.workspace.locate(path, self._lock.skills.active)
        guard, found = self._lock.workspace.guard, area.root / inner
        if guard.read_only and ".git/" in str(found).lower() and not guard.exposes(found):
            for config in without_credentials(guard.root):
                if is_under(str(found), [str(config)]):
                    flag = guard.flag(str(config.relative_to(guard.root)))
                    message = "The sandbox hides that file, since it holds a credential."
                    raise bad_input("path_hidden", message, f"The user can allow it with {flag}.")
        return area, inner


def _is_file(area: SafeDir, inner: str) -> bool:
    status = area.stat(inner)
    return status is not None and stat.S_ISREG(status.st_mode)


def _line(name: str, status: os.stat_result, is_hidden: bool) -> str:
    kind = format_size(status.st_size) if stat.S_ISREG(status.st_mode) else "link"
    return f"{well_formed(name)} ({'hidden' if is_hidden else kind})\n"
