"""The events of a run. Those in `STORED` are the ledger's format: change one only by adding."""

from typing import Any, Literal, TypeAlias

import msgspec

from skillyard.core.errors import Failure
from skillyard.core.messages import AssistantMessage, Tagged, ToolCall, ToolResult, UserMessage
from skillyard.core.progress import Progress
from skillyard.core.results import Artifact, RunResult
from skillyard.core.settings import Settings

VERSION = 1


class Fact(msgspec.Struct, frozen=True, omit_defaults=True):
    """The data of an event."""


class Input(Fact, frozen=True):
    """A file given to a run, by its path in the workspace. No hash if it was there already."""

    path: str
    size: int
    sha256: str | None = None


class Turn(Tagged, frozen=True, tag="turn"):
    """A task for a model. `skills` are loaded first, each as `NAME` or `NAME@DIGEST`."""

    prompt: str
    skills: tuple[str, ...] = ()


class RunStarted(Fact, frozen=True):
    """All that is needed to do the run, or to go on with it in another process."""

    job: Turn
    settings: Settings
    out_dir: str
    inputs: tuple[Input, ...] = ()
    workspace: str | None = None


class InputStaged(Fact, frozen=True):
    """The workspace is ready: whatever changes in it from here on is an artifact."""


class MessageAdded(Fact, frozen=True):
    message: UserMessage


class ModelCall(Tagged, frozen=True, tag="model"):
    model: str


Action: TypeAlias = ModelCall | ToolCall
Result: TypeAlias = AssistantMessage | ToolResult


class Prepared(Fact, frozen=True):
    key: str
    action: Action
    repeatable: bool = False


class Settled(Fact, frozen=True):
    key: str
    result: Result


class SkillPinned(Fact, frozen=True):
    """From here on, this name means this snapshot for the whole session."""

    name: str
    digest: str
    folder_name: str


class SkillLoaded(Fact, frozen=True):
    """Its instructions were read, which opens its resources and scripts."""

    name: str
    digest: str


class SkillReset(Fact, frozen=True):
    """The skill changed or went away between turns, so it is neither pinned nor loaded."""

    name: str


class PackagesAdded(Fact, frozen=True):
    """By `install_packages`, for the rest of the session."""

    names: tuple[str, ...]


class PackagesReady(Fact, frozen=True):
    """The exact versions that commands get, as `name==version` or `npm:name@version`."""

    versions: tuple[str, ...]
    cached: bool
    skill: str | None = None


class SandboxApplied(Fact, frozen=True):
    backend: str
    applied: tuple[str, ...]
    unsupported: tuple[str, ...]


class CommandEnded(Fact, frozen=True):
    exit_code: int
    seconds: float
    skill: str | None = None
    limit: str | None = None


class Warned(Fact, frozen=True):
    text: str


class RunEnded(Fact, frozen=True):
    status: Literal["completed", "failed", "cancelled"]
    output: Any = None
    error: Failure | None = None
    cleaned: bool = True


class TextDelta(Fact, frozen=True):
    text: str


STORED: dict[str, type[msgspec.Struct]] = {
    "run.started": RunStarted,
    "input.staged": InputStaged,
    "message.added": MessageAdded,
    "effect.prepared": Prepared,
    "effect.settled": Settled,
    "skill.pinned": SkillPinned,
    "skill.loaded": SkillLoaded,
    "skill.reset": SkillReset,
    "packages.added": PackagesAdded,
    "packages.ready": PackagesReady,
    "sandbox.applied": SandboxApplied,
    "command.ended": CommandEnded,
    "artifact.stored": Artifact,
    "warning": Warned,
    "run.ended": RunEnded,
}
LIVE: dict[str, type[msgspec.Struct]] = {
    "text": TextDelta,
    "progress": Progress,
    "result": RunResult,
}
TYPE_NAMES = {kind: name for name, kind in (STORED | LIVE).items()}


class Event(msgspec.Struct, frozen=True):
    """`seq` counts a run's stored events from 1. A live event is not stored, and has none."""

    v: int
    run_id: str
    seq: int | None
    at: str
    type: str
    data: Any
