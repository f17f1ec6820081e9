"""The result of a run, and the summaries of runs and sessions."""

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
    """A file that a run made or changed.

    `path` is relative to the result's `out_dir`. It has a `mode` if it is private or executable,
    and is `redacted` if it held a secret.
    """

    path: str
    size: int
    sha256: str
    mode: int | None = None
    """One of `MODES`, before the umask. None unless it is private or executable."""
    redacted: bool = False


class Change(msgspec.Struct, frozen=True):
    """A file of a `workspace` that a run has `added`, `changed` or `deleted`."""

    path: str
    kind: Literal["added", "changed", "deleted"]


class Undone(msgspec.Struct, frozen=True):
    """What an undo has `restored`, and what it `kept` because it was changed again since.

    The folder `set_aside` holds what it removed or replaced. Paths are relative to the workspace,
    and those of git's own state start with its folder.
    """

    run_id: str
    restored: list[str]
    kept: list[str]
    set_aside: str | None = None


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
    """What a person is asked. `reason` says which fields are set.

    An `approval` or an `outcome_unknown` has the call's `tool` and `arguments`, with the `diff` of
    an edit, or for a command the `changes` so far and a count of `more_changes`. An `escalation`
    has `kind`, `stage` and `summary`. A `question` has `question` and `options`.
    """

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
    """The result of a run. One that fails has a result too: look at `status` and `error`."""

    run_id: str
    """The run."""
    session_id: str
    """Its session. Give that as `session` to go on with the conversation."""
    status: Status
    """`queued`, `running`, `waiting`, `completed`, `failed`, `interrupted` or `cancelled`."""
    output: Any = None
    """The answer: text, or a value that fits the run's schema."""
    out_dir: str | None = None
    """The folder that the artifacts were delivered to."""
    artifacts: list[Artifact] = []
    """Each `Artifact`."""
    changes: list[Change] = []
    """With a `workspace`, each `Change` to it."""
    skills: list[SkillUse] = []
    """The skills that it loaded or read from, each with `name`, `digest` and `files_read`: the
    paths that the skill tools gave the model, once each and in order."""
    usage: Usage = Usage()
    """Its tokens and their cost, as a `Usage`."""
    warnings: list[str] = []
    """Each warning, as text."""
    waiting: list[Wait] = []
    """Each `Wait` that a person has yet to answer."""
    sandbox: SandboxReport | None = None
    """What confined its commands, or None if none ran: the `backend`, the protections that were
    `applied` or `unsupported`, and the state of the `cleanup`. After a failure, `failure_stage` is
    `packages`, `sandbox`, `execution`, `model`, `delivery` or `cleanup`."""
    error: Failure | None = None
    """The `Failure` that ended or interrupted it."""
    retry: Retry | None = None
    """While it waits for its model's server, the `error` and the time `at` which it tries again."""
    metadata: Metadata = {}
    """The JSON object that the caller gave it."""


class ExecResult(RunResult, frozen=True, kw_only=True):
    """The result of `exec`."""

    exit_code: int | None = None
    """The command's exit code, or None if no command ran to an end."""
    stdout: str = ""
    """What it printed, cut at `stream_bytes`."""
    stderr: str = ""
    """The same for its standard error."""
    timed_out: bool = False
    """Whether it was stopped for taking too long."""
    output_text: str = ""
    """The text artifacts of a skill's workflow script, joined."""
    output_text_truncated: bool = False
    """Whether that text was cut."""


class UnknownEffect(msgspec.Struct, frozen=True):
    """A workflow's call that may have taken effect wholly, partly or not at all."""

    step: str
    """Its execution path."""
    tool: str
    idempotency_key: str
    """The key that the call was given."""


class WorkflowResult(RunResult, frozen=True, kw_only=True):
    """The result of a workflow."""

    digest: str
    """The digest of its document."""
    calls: dict[str, int]
    """How many `agent` steps, `judge` calls and `tool` calls it has made."""
    unknown_effects: list[UnknownEffect] = []
    """Each `UnknownEffect`."""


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
    """The status of its first unfinished run, or else of its last. None if it has no run."""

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
    """Some work, such as a download, has `done` of `total` units.

    `total` is None if it cannot be known. In a wait to try again, `retry` is as in `model.retry`.
    """

    label: str
    done: int = 0
    total: int | None = None
    unit: Literal["bytes", "tokens", "attempts"] = "bytes"
    retry: Retry | None = None
    """Set if the work is a wait before another attempt."""


OnProgress: TypeAlias = Callable[[Progress], None]
