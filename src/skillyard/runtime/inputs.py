"""Checks the files and folders that a run is given, and stores its inputs. None is changed."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

from skillyard.core.errors import bad_input, did_you_mean
from skillyard.core.events import Input
from skillyard.core.paths import cache_dir, config_dir, data_dir
from skillyard.core.text import well_formed
from skillyard.core.tree import files_of
from skillyard.sandbox.beneath import free_name
from skillyard.storage.blobs import Blobs

PathLike: TypeAlias = str | os.PathLike[str]


def listed(given: PathLike | Iterable[PathLike]) -> list[str]:
    """One name or path, where a list was due, is not a list of its characters."""
    return [
        os.fspath(item) for item in ([given] if isinstance(given, str | os.PathLike) else given)
    ]


def own_workspace(given: PathLike) -> Path:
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


def require_writable(folder: Path, flag: str) -> None:
    """Find out now, and not when the work is done. The folder is not made."""
    existing = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        message = f"Cannot write to {folder}: {error.strerror}."
        raise bad_input("folder_unwritable", message, f"Name another with {flag}.") from None


def store_inputs(
    paths: Iterable[PathLike], workspace: Path | None, blobs: Blobs, warnings: list[str]
) -> tuple[Input, ...]:
    """Each file with the name that it will have. Nothing in `workspace` is copied or replaced."""
    inputs: list[Input] = []
    names: set[str] = set()

    def taken(name: str) -> bool:
        return name in names or (workspace is not None and os.path.lexists(workspace / name))

    for path in dict.fromkeys(Path(os.path.abspath(os.path.expanduser(path))) for path in paths):
        try:
            size = path.stat().st_size
            if workspace and path.resolve().is_relative_to(workspace):
                inputs.append(Input(well_formed(str(path.resolve().relative_to(workspace))), size))
                continue
            name = free_name(well_formed(path.name), taken)
            names.add(name)
            for inner, source in _files(path, name, warnings):
                with source.open("rb") as file:
                    blob = blobs.put_stream(file)
                inputs.append(Input(inner, blob.size, blob.sha256))
        except FileNotFoundError:
            near = os.listdir(path.parent) if os.access(path.parent, os.R_OK) else []
            fix = f"{did_you_mean(path.name, near)}Check the path."
            raise bad_input("file_not_found", f"There is no file {path}.", fix) from None
        except OSError as error:
            message = f"Cannot read {error.filename or path}: {error.strerror}."
            raise bad_input(
                "file_unreadable", message, "Check the path and its permissions."
            ) from None
    return tuple(inputs)


def _files(path: Path, name: str, warnings: list[str]) -> Iterator[tuple[str, Path]]:
    if not path.is_dir():
        yield name, path
        return
    left_out: list[str] = []
    yield from ((f"{name}/{inner}", source) for inner, source in files_of(path, left_out))
    warnings += [f"In {name}, {note}" for note in left_out]
