"""The events that say what was chosen, checked and run. They are for people, and decide nothing."""

from typing import Literal, TypeAlias

import msgspec

Attribute: TypeAlias = str | int | float | bool | None


class Fact(msgspec.Struct, frozen=True, omit_defaults=True):
    """The data of an event."""


class SkillSelected(Fact, frozen=True):
    name: str
    by: Literal["user", "model"]


class SkillVerified(Fact, frozen=True):
    """Its files were hashed, and held to a lock file or a given digest where there is one."""

    name: str
    digest: str
    files: int
    cache_hit: bool
    """Whether the store had this very snapshot already."""


class SkillExtracted(Fact, frozen=True):
    """A copy for commands was made from the store, each file checked against its hash."""

    name: str
    digest: str


class SandboxApplied(Fact, frozen=True):
    backend: str
    applied: tuple[str, ...]
    unsupported: tuple[str, ...]


class CommandEnded(Fact, frozen=True):
    invocation_id: str
    exit_code: int
    seconds: float
    skill: str | None = None
    digest: str | None = None
    limit: str | None = None


class NetworkDecided(Fact, frozen=True):
    invocation_id: str
    host: str
    port: int
    allowed: bool
    reason: str


class ScriptReported(Fact, frozen=True):
    """A script's own word, and no more than that. The host fills in whose it is."""

    source: Literal["sandbox"]
    invocation_id: str
    skill: str | None
    digest: str | None
    event: str
    attributes: dict[str, Attribute]
    attributes_dropped: int = 0


class ScriptRejected(Fact, frozen=True):
    """A line of a script's event file was refused. What it held is not kept."""

    invocation_id: str
    line: int
    reason: Literal["malformed", "host_fact", "other_invocation", "over_budget", "unreadable"]


class ResultsConsumed(Fact, frozen=True):
    """A model call that held the results of these effects has settled."""

    keys: tuple[str, ...]


TYPES: dict[str, type[msgspec.Struct]] = {
    "skill.selected": SkillSelected,
    "skill.verified": SkillVerified,
    "skill.extracted": SkillExtracted,
    "sandbox.applied": SandboxApplied,
    "command.ended": CommandEnded,
    "network.decided": NetworkDecided,
    "script.reported": ScriptReported,
    "script.rejected": ScriptRejected,
    "result.consumed": ResultsConsumed,
}
