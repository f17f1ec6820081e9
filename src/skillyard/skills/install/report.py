"""What an install is about to do, or did."""

from typing import Literal

import msgspec

from skillyard.core.needs import Finding, ReviewedNeed
from skillyard.skills.lock import Difference, Source
from skillyard.skills.needs.values import Unread

Action = Literal["installed", "updated", "restored", "accepted", "removed", "unchanged"]


class Change(msgspec.Struct, frozen=True):
    """What happens to one skill. Only `add` and `update` fill in the fields that have defaults."""

    name: str
    action: Action
    path: str
    source: Source
    digest: str
    difference: Difference
    """How the new files differ from the old ones."""
    description: str = ""
    file_count: int = 0
    scripts: list[str] = []
    replaces: Source | None = None
    """Where the installed skill of this name came from."""
    needs: list[ReviewedNeed] = []
    findings: list[Finding] = []
    unreadable: list[Unread] = []
    needs_added: list[str] = []
    """What it asks for that the installed skill does not, such as `host api.example.com`."""
    needs_removed: list[str] = []
    diff: str = ""
    asks_trust: list[str] = []
    """The hosts and secrets that it lacks until it is trusted."""
    trusted_with: list[str] = []
    """Those that this command granted."""
    loses_trust: bool = False


class Offered(msgspec.Struct, frozen=True):
    """An agent plugin that a marketplace lists."""

    name: str
    description: str
    repository: str | None
    """Where it is, if not in the marketplace's own source."""


class InstallReport(msgspec.Struct, frozen=True):
    skills: list[Change]
    lock: str
    warnings: list[str]
    dry_run: bool = False
    trust_command: str | None = None
    """The one command that grants what these skills ask for and do not have."""
    agent_plugins: list[Offered] = []
    """What the source's marketplace lists, if `add` chose nothing by name."""


class Mismatch(msgspec.Struct, frozen=True):
    """One way in which an installed skill is not what the lock file says."""

    name: str
    code: str
    message: str
    fix: str


class CheckReport(msgspec.Struct, frozen=True):
    ok: bool
    lock: str
    differences: list[Mismatch]
