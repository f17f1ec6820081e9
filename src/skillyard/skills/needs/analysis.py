"""Gives a skill's analysis, from the cache if its digest has been seen."""

import os
from collections.abc import Collection
from contextlib import suppress
from functools import cache

import msgspec

from skillyard.core.fs.write import private_folder, write_file
from skillyard.core.paths import cache_dir
from skillyard.skills.case_files import case_files
from skillyard.skills.needs.known import TABLES
from skillyard.skills.needs.values import Analysis, Read


def analyse(files: Collection[str], read: Read, digest: str | None = None) -> Analysis:
    """Find the needs of the skill with these files. What cannot be parsed is listed as unread."""
    path = cache_dir() / "needs" / f"{digest}.json"
    if digest:
        with suppress(OSError, msgspec.MsgspecError):
            version, analysis = msgspec.json.decode(path.read_bytes(), type=tuple[int, Analysis])
            if version == _code_version():
                return analysis
    from skillyard.skills.needs.survey import TOO_SLOW, survey  # with its parsers

    hidden = case_files(files, read)
    analysis = survey([file for file in files if file not in hidden], read)
    if digest and not any(each.reason == TOO_SLOW for each in analysis.unread):
        with suppress(OSError, UnicodeError):  # the cache only saves time
            private_folder(path.parent)
            write_file(path, msgspec.json.encode((_code_version(), analysis)))
    return analysis


@cache
def _code_version() -> int:
    """Return a number that changes with this code and its tables, which outdates the cache."""
    entries = [*os.scandir(TABLES.parent), *os.scandir(TABLES)]
    stats = [entry.stat() for entry in entries if entry.is_file()]
    return sum(int(stat.st_mtime) + stat.st_size for stat in stats)
