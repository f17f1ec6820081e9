"""Writes a skill as a zip whose bytes depend only on its name, paths and contents."""

import io
import os
import stat
import zipfile
from collections.abc import Mapping
from pathlib import Path

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.fs.write import write_file
from skillyard.core.limits import Limits
from skillyard.skills.discovery import skill_file
from skillyard.skills.skill import read_skill
from skillyard.skills.snapshot import Snapshot, contents_of, sha256_of

_EARLIEST_ZIP_TIME = (1980, 1, 1, 0, 0, 0)
_UNIX = 3


class Packed(msgspec.Struct, frozen=True):
    name: str
    digest: str
    """The digest of the skill's files. `sha256` is that of the zip."""
    path: str
    size: int
    sha256: str
    files: list[str]
    warnings: list[str]


def pack(folder: Path, out: str | None, limits: Limits) -> Packed:
    """Zip the skill in `folder`. `out` is the zip, or a folder for it."""
    warnings: list[str] = []
    contents = contents_of(folder, limits, warnings)
    name = read_skill(contents[skill_file(contents) or ""], folder.name, limits).name
    folder = folder.resolve()
    target = _target(folder, name, out)
    if target.is_relative_to(folder):
        contents = {f: data for f, data in contents.items() if (folder / f).resolve() != target}
        warnings.append("The zip is inside the skill, whose digest changes until you move it out.")
    archive = _zipped(name, contents)
    if len(archive) > limits.archive_bytes:
        limit = limits.describe("archive_bytes")
        warnings.append(f"The zip is over {limit}: to add it, raise limits.archive_bytes.")
    target.parent.mkdir(parents=True, exist_ok=True)
    write_file(target, archive)
    digest, sha256 = Snapshot.of(contents).digest, sha256_of(archive)
    return Packed(name, digest, str(target), len(archive), sha256, [*contents], warnings)


def _target(folder: Path, name: str, out: str | None) -> Path:
    if out is None:
        target = (folder.parent if Path.cwd().is_relative_to(folder) else Path()) / f"{name}.zip"
    elif out.endswith("/") or os.path.isdir(out):
        target = Path(out, f"{name}.zip")
    else:
        target = Path(out)
    if target.exists() and not _is_replaceable(target, name):
        message = f"{target} exists, and is not an earlier pack of '{name}'."
        raise bad_input("out_exists", message, "Move it, or give another path with --out.")
    return target.resolve()


def _is_replaceable(path: Path, name: str) -> bool:
    """Whether it is empty, or holds only what `_zipped` writes for a skill of this name."""
    if not path.is_file() or path.stat().st_size == 0:
        return path.is_file()
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False
    marks = {(e.filename.partition("/")[0], e.date_time, e.compress_type) for e in entries}
    return marks == {(name, _EARLIEST_ZIP_TIME, zipfile.ZIP_STORED)}


def _zipped(name: str, contents: Mapping[str, bytes]) -> bytes:
    """Build the zip, uncompressed: zlib's output differs between its versions and its forks."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, data in contents.items():
            entry = zipfile.ZipInfo(f"{name}/{path}", _EARLIEST_ZIP_TIME)
            entry.create_system = _UNIX
            # By content, as the digest leaves modes out and checkouts often lose them.
            mode = 0o755 if data.startswith(b"#!") else 0o644
            entry.external_attr = (stat.S_IFREG | mode) << 16
            archive.writestr(entry, data)
    return buffer.getvalue()
