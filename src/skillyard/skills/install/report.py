"""What an install is about to do, or did."""

from typing import Literal

import msgspec

from skillyard.skills.lock import Difference, Source

Action = Literal["installed", "updated", "restored", "accepted", "removed", "unchanged"]


class Preview(msgspec.Struct, frozen=True):
    name: str
    description: str
    file_count: int
    scripts: list[str]
    replaces: Source | None
    """Where the installed skill of this name came from."""


class Change(msgspec.Struct, frozen=True):
    name: str
    action: Action
    path: str
    source: Source
    digest: str
    difference: Difference
    """How the new files differ from the old ones."""


class InstallReport(msgspec.Struct, frozen=True):
    skills: list[Change]
    lock: str
    warnings: list[str]
