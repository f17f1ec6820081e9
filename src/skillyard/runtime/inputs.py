"""Checks the files and folders that a run is given, and stores its inputs. None is changed."""

import filecmp
import hashlib
import os
import select
import stat
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from typing import TypeAlias

from skillyard.core.aio import stop_if_cancelled
from skillyard.core.errors import bad_input, did_you_mean
from skillyard.core.events import Input
from skillyard.core.fs.safe_dir import CHUNK, chunks_of, free_name
from skillyard.core.fs.tree import files_of
from skillyard.core.limits import Limits
from skillyard.core.paths import cache_dir, config_dir, data_dir
from skillyard.core.text import shorten, some_of, well_formed
from skillyard.storage.blobs import Blobs
from skillyard.workspace.folders import output_folder
from skillyard.workspace.inputs import copy_mode

PathLike: TypeAlias = str | os.PathLike[str]

_WRITER_S = 2
_NAME_BYTES, _PATH_BYTES = 255, 1_000


def listed(given: PathLike | Iterable[PathLike]) -> list[str]:
    """Return one name or path, or several, as a list."""
    return [
        os.fspath(item) for item in ([given] if isinstance(given, str | os.PathLike) else given)
    ]


def own_workspace(given: PathLike) -> Path:
    """Check the folder that was given as `--workspace`, and return its real path."""
    folder = Path(given).expanduser().resolve()
    if not os.path.isdir(folder):
        raise bad_input("workspace_not_found", f"There is no folder {given}.", "Make it first.")
    for ours in (data_dir(), cache_dir(), config_dir()):
        if ours.resolve().is_relative_to(folder) or folder.is_relative_to(ours.resolve()):
            raise bad_input(
                "workspace_invalid",
                f"Commands in {folder} could change Skillyard's own data in {ours}.",
                "Choose a narrower folder, or move SKILLYARD_HOME.",
            )
    return folder


def require_writable(folder: Path) -> None:
    """Raise now, and not after the work, if `folder` cannot be written. It is not made."""
    output_folder(folder)
    existing = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        message = f"Cannot write to {folder}: {error.strerror}."
        raise bad_input(
            "folder_unwritable", message, "Name another with --out (in Python, out)."
        ) from None


def store_inputs(
    paths: Iterable[PathLike],
    workspace: Path | None,
    blobs: Blobs,
    warnings: list[str],
    read_only: bool,
    limits: Limits,
) -> tuple[Input, ...]:
    """Store each file, and give it its name. Nothing in `workspace` is copied or replaced."""
    inputs: list[Input] = []
    names: set[str] = set()
    given = dict.fromkeys(Path(os.path.abspath(os.path.expanduser(path))) for path in paths)
    found, room = _within_limits(given, workspace, warnings, limits), limits.input_bytes

    def counting(chunks: Iterable[bytes], path: Path) -> Iterator[bytes]:
        """Count bytes as they are read: a pipe has no size, and a file can grow."""
        nonlocal room
        for chunk in chunks:
            if (room := room - len(chunk)) < 0:
                raise limits.exceeded("input_bytes", f"With {path}, the size of the inputs")
            yield chunk

    def stored(name: str, source: Path, top: Path) -> Input:
        with open(os.open(source, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            is_pipe = stat.S_ISFIFO(status.st_mode)
            chunks = _piped(file, source, limits) if is_pipe else chunks_of(file)
            blob = blobs.put_chunks(counting(chunks, source))
        real = top.resolve()
        folders = [each.stat().st_mode for each in source.parents if each.is_relative_to(real)]
        mode = 0o666 if is_pipe else copy_mode(status.st_mode, folders)
        origin = "" if is_pipe else hashlib.sha256(bytes(top)).hexdigest()[:16]
        return Input(name, blob.size, blob.sha256, bool(status.st_mode & 0o100), mode, origin)

    def store(path: Path, files: dict[str, Path]) -> list[Input]:
        def there(name: str) -> bool:
            return workspace is not None and os.path.lexists(workspace / name)

        def same(name: str) -> bool:
            return workspace is not None and all(
                _is_copy(workspace / (name + inner), source) for inner, source in files.items()
            )

        name = free_name(well_formed(path.name), lambda n: n in names or (there(n) and not same(n)))
        names.add(name)
        if there(name):
            return [Input(name + inner, source.stat().st_size) for inner, source in files.items()]
        if workspace and read_only and files:
            message = f"A read-only run cannot copy {path} into {workspace}."
            raise bad_input("workspace_read_only", message, "Put it there, or drop --workspace.")
        return [stored(name + inner, source, path) for inner, source in files.items()]

    for path in given:
        with _reading(path):
            if path in found:
                inputs += store(path, found[path])
            elif workspace:
                name = well_formed(str(path.resolve().relative_to(workspace)))
                inputs.append(Input(name, path.stat().st_size))
    return tuple(inputs)


def store_bytes(
    files: Mapping[str, bytes],
    workspace: Path | None,
    blobs: Blobs,
    read_only: bool,
    limits: Limits,
) -> tuple[Input, ...]:
    """Store files that were given by name and contents. Nothing in `workspace` is replaced."""
    check_bytes(files, limits)
    if workspace and read_only and files:
        message = f"A read-only run cannot put files into {workspace}."
        raise bad_input("workspace_read_only", message, "Write them there, or drop `workspace`.")

    def free(top: str) -> str:
        if not (workspace and os.path.lexists(workspace / top)):
            return top
        return free_name(top, lambda name: name in tops or os.path.lexists(workspace / name))

    inputs, tops = list[Input](), {name.partition("/")[0] for name in files}
    for name, data in files.items():
        top, slash, rest = name.partition("/")
        blob, origin = blobs.put(bytes(data)), hashlib.sha256(name.encode()).hexdigest()[:16]
        inputs.append(Input(free(top) + slash + rest, blob.size, blob.sha256, origin=origin))
    return tuple(inputs)


def check_bytes(files: Mapping[str, bytes], limits: Limits) -> None:
    """Refuse a name that is no plain relative path, contents that are no bytes, or too much."""
    if len(files) > limits.input_files:
        raise limits.exceeded("input_files", "The number of inputs")
    for name, data in files.items():
        shown = shorten(repr(name), 80)
        if not _is_file_name(name):
            fix = f"Give a path such as 'data/a.csv', of at most {_PATH_BYTES:,} bytes."
            raise bad_input("file_invalid", f"A file cannot be named {shown}.", fix)
        if any(str(folder) in files for folder in Path(name).parents):
            message = f"The folder of {shown} has the name of another file."
            raise bad_input("file_invalid", message, "Rename one.")
        if not isinstance(data, bytes | bytearray):
            message = f"The contents of {shown} are a {type(data).__name__}, and not bytes."
            raise bad_input("file_invalid", message, "Encode text. Give paths as a list.")
    if sum(map(len, files.values())) > limits.input_bytes:
        raise limits.exceeded("input_bytes", "The size of the inputs")


def _is_file_name(name: object) -> bool:
    if not isinstance(name, str) or name != well_formed(name) or min(name, default="") < " ":
        return False
    parts = name.encode().split(b"/")
    is_short = len(name.encode()) <= _PATH_BYTES and max(map(len, parts)) <= _NAME_BYTES
    return is_short and {b"", b".", b".."}.isdisjoint(parts)


def _within_limits(
    paths: Iterable[Path], workspace: Path | None, warnings: list[str], limits: Limits
) -> dict[Path, dict[str, Path]]:
    """List the files of each path outside `workspace`, and refuse too much before any is read."""
    found: dict[Path, dict[str, Path]] = {}
    count = size = 0
    for path in paths:
        with _reading(path):
            path.stat()
            if workspace and path.resolve().is_relative_to(workspace):
                continue
            found[path] = {}
            for inner, source in _files(path, warnings):
                stop_if_cancelled()
                found[path][inner] = source
                if (count := count + 1) > limits.input_files:
                    raise limits.exceeded("input_files", f"With {path}, the number of inputs")
                if (size := size + source.stat().st_size) > limits.input_bytes:
                    raise limits.exceeded("input_bytes", f"With {path}, the size of the inputs")
    return found


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        near = os.listdir(path.parent) if os.access(path.parent, os.R_OK) else []
        fix = f"{did_you_mean(path.name, near)}Check the path."
        raise bad_input("file_not_found", f"There is no file {path}.", fix) from None
    except OSError as error:
        message = f"Cannot read {error.filename or path}: {error.strerror}."
        raise bad_input("file_unreadable", message, "Check the path and its permissions.") from None


def _files(path: Path, warnings: list[str]) -> Iterator[tuple[str, Path]]:
    """Yield each file of an input, with its path below the input's own name."""
    if path.is_file() or path.is_fifo():
        yield "", path
        return
    if not path.is_dir():
        message = f"{path} is a device or a socket, so it may have no end."
        fix = "Copy what you need of it to a file, within limits.input_bytes."
        raise bad_input("file_unreadable", message, fix)
    name, left_out, bulky, is_empty = well_formed(path.name), list[str](), list[str](), True
    for inner, source in files_of(path, left_out, bulky):
        is_empty = False
        yield f"/{inner}", source
    warnings += [f"In {name}, {note}" for note in left_out]
    if bulky:
        fix = "To work with all of the folder, give it as --workspace."
        warnings.append(f"{name} is copied without {some_of(sorted(bulky))}. {fix}")
    if is_empty:
        warnings.append(f"The folder {name} has no files to copy, so the run does not have it.")


def _piped(pipe: FileIO, path: Path, limits: Limits) -> Iterator[bytes]:
    """Read a pipe without blocking, since its writer may never come or never end."""
    began, has_had_writer, waiting = time.monotonic(), False, select.poll()
    waiting.register(pipe, select.POLLIN)
    while True:
        stop_if_cancelled()
        has_had_writer |= bool(waiting.poll(100))
        chunk = pipe.read(CHUNK)  # None if a writer is silent, and empty if there is none
        has_had_writer |= chunk != b""
        if chunk == b"" and has_had_writer:
            return
        if (waited := time.monotonic() - began) > limits.command_seconds:
            raise limits.exceeded("command_seconds", f"Reading the pipe {path}")
        if waited > _WRITER_S and not has_had_writer:
            message = f"{path} is a pipe that nothing writes to."
            raise bad_input("file_unreadable", message, "Start its writer first.")
        yield chunk or b""


def _is_copy(copy: Path, source: Path) -> bool:
    is_plain = os.path.isfile(copy) and os.path.realpath(copy) == str(copy)
    return is_plain and os.access(copy, os.R_OK) and filecmp.cmp(copy, source, shallow=False)
