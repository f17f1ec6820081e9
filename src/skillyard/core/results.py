"""What a run gives back, and what is said of runs and sessions."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import msgspec

from skillyard.core.clock import iso, now_ms
from skillyard.core.errors import Failure
from skillyard.core.messages import Usage
from skillyard.core.metadata import Metadata

Status: TypeAlias = Literal[
    "queued", "running", "waiting", "completed", "failed", "interrupted", "cancelled"
]
ACTIVE: tuple[Status, ...] = ("queued", "running")
UNFINISHED: tuple[Status, ...] = (*ACTIVE, "waiting")
ENDED: tuple[Status, ...] = ("completed", "failed", "cancelled")
Role: TypeAlias = Literal["user", "assistant", "system", "tool"]
MODES = (None, 0o640, 0o600, 0o777, 0o750, 0o700)


class Artifact(msgspec.Struct, frozen=True, omit_defaults=True):
    """A file that a run made or changed. `path` is relative to the result's `out_dir`."""

    path: str
    size: int
    sha256: str
    mode: int | None = None
    """One of `MODES`, before the umask. None unless it is private or executable."""
    redacted: bool = False
    """Whether a secret's value was taken out of it."""


class Change(msgspec.Struct, frozen=True):
    """What a run did to one file of the user's own workspace. `path` is relative to that."""

    path: str
    kind: Literal["added", "changed", "deleted"]


class Undone(msgspec.Struct, frozen=True):
    """Paths are relative to the workspace. Those of git's own state start with its folder."""

    run_id: str
    restored: list[str]
    kept: list[str]
    """Left alone, because they were changed again after the run."""
    set_aside: str | None = None
    """The folder that holds each file that the undo removed or replaced."""


class SkillRef(msgspec.Struct, frozen=True):
    name: str
    digest: str


class SkillUse(SkillRef, frozen=True):
    files_read: list[str] = []
    """The paths that the run's skill tools gave the model, once each, in order."""


class SandboxReport(msgspec.Struct, frozen=True):
    """What confined the run's commands, and which protections and limits did and did not hold."""

    backend: str
    applied: tuple[str, ...]
    unsupported: tuple[str, ...]
    cleanup: Literal["pending", "ok", "failed"] = "pending"
    failure_stage: str | None = None


class Wait(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a person is asked: about a call, about an escalation's `summary`, or a `question`."""

    request_id: str
    reason: Literal["approval", "outcome_unknown", "escalation", "question"]
    key: str
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    kind: str | None = None
    stage: str | None = None
    summary: str | None = None
    diff: str | None = None
    """What a write or an edit would do to its file. A line that starts with "!" says what is not
    shown."""
    changes: tuple[Change, ...] = ()
    """For a command, the first of the files that the run has changed so far."""
    more_changes: int = 0
    question: str | None = None
    options: tuple[str, ...] = ()
    """Answers that the model suggests. Any other text is an answer too."""

    @property
    def details(self) -> dict[str, Any]:
        """What to show a person beside `diff`, which takes the place of the text if it is whole."""
        if self.kind:
            return {self.kind: self.summary}
        is_whole = self.diff and "\n!" not in f"\n{self.diff}"
        arguments = (self.arguments or {}).items()
        return {name: value for name, value in arguments if name == "path" or not is_whole}


class Retry(msgspec.Struct, frozen=True):
    """A model call failed with `error`. The next attempt is `seconds` later, at the time `at`."""

    error: Failure
    seconds: float
    at: str

    @classmethod
    def after(cls, error: Failure, seconds: float) -> "Retry":
        return cls(error, round(seconds, 3), iso(now_ms() + int(1000 * seconds)))

    def __str__(self) -> str:
        return f"{self.error.message} Trying again in {self.seconds:,.1f} s"


class RunResult(msgspec.Struct, frozen=True, kw_only=True):
    """A run that fails is a result too: look at `status` and `error`."""

    run_id: str
    session_id: str
    status: Status
    output: Any = None
    out_dir: str | None = None
    artifacts: list[Artifact] = []
    changes: list[Change] = []
    skills: list[SkillUse] = []
    usage: Usage = Usage()
    warnings: list[str] = []
    waiting: list[Wait] = []
    sandbox: SandboxReport | None = None
    error: Failure | None = None
    retry: Retry | None = None
    """Set while it waits for its model's server."""
    metadata: Metadata = {}


class ExecResult(RunResult, frozen=True, kw_only=True):
    """`exit_code` is None if no command ran to an end."""

    exit_code: int | None = None
    stdout: str = ""
    stderr: str = ""
    timed_out: bool = False
    output_text: str = ""
    """The text artifacts of a skill's workflow script, joined."""
    output_text_truncated: bool = False


class UnknownEffect(msgspec.Struct, frozen=True):
    """A call that may have taken effect wholly, partly or not at all."""

    step: str
    """Its execution path."""
    tool: str
    idempotency_key: str
    """The key that the call was given."""


class WorkflowResult(RunResult, frozen=True, kw_only=True):
    digest: str
    calls: dict[str, int]
    """How many `agent` steps, `judge` calls and `tool` calls it has made."""
    unknown_effects: list[UnknownEffect] = []


class RunInfo(msgspec.Struct, frozen=True):
    run_id: str
    session_id: str
    kind: str
    title: str
    status: Status
    created_at: str
    updated_at: str
    bot: str | None = None
    metadata: Metadata = {}

    def __hash__(self) -> int:
        return hash(self.run_id)


class SessionInfo(msgspec.Struct, frozen=True):
    """`title` is the one that it was created with, or else that of its first run."""

    session_id: str
    title: str
    run_count: int
    updated_at: str
    bot: str | None = None
    metadata: Metadata = {}
    status: Status | None = None
    """That of its first unfinished run, or else of its last. None if it has no run."""

    def __hash__(self) -> int:
        return hash(self.session_id)


class SessionMessage(msgspec.Struct, frozen=True):
    """A message that was appended to a session with no run."""

    message_id: str
    role: Role
    text: str
    metadata: Metadata
    created_at: str


class Progress(msgspec.Struct, frozen=True):
    """`done` of `total` units of the work called `label`; no `total` when it cannot be known."""

    label: str
    done: int = 0
    total: int | None = None
    unit: Literal["bytes", "tokens", "attempts"] = "bytes"
    retry: Retry | None = None
    """Set if the work is a wait before another attempt."""


OnProgress: TypeAlias = Callable[[Progress], None]
