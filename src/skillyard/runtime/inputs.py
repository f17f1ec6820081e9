"""Checks the files and folders that a run is given, and stores its inputs. None is changed."""

import filecmp
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from skillyard.core.errors import bad_input, did_you_mean
from skillyard.core.events import Input
from skillyard.core.limits import Limits
from skillyard.core.paths import cache_dir, config_dir, data_dir
from skillyard.core.text import some_of, well_formed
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


def require_writable(folder: Path) -> None:
    """Find out now, and not when the work is done. The folder is not made."""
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
    read_only: bool = False,
    limits: Limits = Limits(),  # noqa: B008
) -> tuple[Input, ...]:
    """Each file with the name that it will have. Nothing in `workspace` is copied or replaced."""
    inputs: list[Input] = []
    names: set[str] = set()

    def store(path: Path) -> list[Input]:
        files = _files(path, warnings)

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
        return [_stored(name + inner, source, blobs) for inner, source in files.items()]

    for path in dict.fromkeys(Path(os.path.abspath(os.path.expanduser(path))) for path in paths):
        try:
            size = path.stat().st_size
            if workspace and path.resolve().is_relative_to(workspace):
                inputs.append(Input(well_formed(str(path.resolve().relative_to(workspace))), size))
            else:
                inputs += store(path)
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


def _files(path: Path, warnings: list[str]) -> dict[str, Path]:
    """What to read, by what follows the input's own name."""
    if not path.is_dir():
        return {"": path}
    name, left_out, bulky = well_formed(path.name), list[str](), list[str]()
    files = {f"/{inner}": source for inner, source in files_of(path, left_out, bulky)}
    warnings += [f"In {name}, {note}" for note in left_out]
    if bulky:
        fix = "To work with all of the folder, give it as --workspace."
        warnings.append(f"{name} is copied without {some_of(sorted(bulky))}. {fix}")
    if not files:
        warnings.append(f"The folder {name} has no files to copy, so the run does not have it.")
    return files


def _is_copy(copy: Path, source: Path) -> bool:
    is_plain = os.path.isfile(copy) and os.path.realpath(copy) == str(copy)
    return is_plain and os.access(copy, os.R_OK) and filecmp.cmp(copy, source, shallow=False)


def _stored(name: str, source: Path, blobs: Blobs) -> Input:
    with source.open("rb") as file:
        blob = blobs.put_stream(file)
        return Input(name, blob.size, blob.sha256, bool(os.fstat(file.fileno()).st_mode & 0o100))
