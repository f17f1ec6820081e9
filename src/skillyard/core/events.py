"""The events of a run. Those in `STORED` are the ledger's format: see upgrade.py to change one."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, TypeAlias, TypeVar

import msgspec

from skillyard.core.clock import Timing
from skillyard.core.errors import Failure
from skillyard.core.jobs import Job
from skillyard.core.judgement import Judgement
from skillyard.core.messages import (
    AssistantMessage,
    Tagged,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)
from skillyard.core.metadata import Metadata
from skillyard.core.results import Artifact, Change, Progress, Retry, Role, RunResult, Wait
from skillyard.core.settings import Restrictions, Settings
from skillyard.core.trust import Trust

VERSION = 2
SUBAGENT = "/subagent"
"""Follows the key of a `delegate` call, in the `step` of its subagent's events."""

F = TypeVar("F")
Attribute: TypeAlias = str | int | float | bool | None


class Fact(msgspec.Struct, frozen=True, omit_defaults=True):
    """The data of an event."""


class Input(Fact, frozen=True):
    """A file given to a run, by its path in the workspace. No hash if it was there already."""

    path: str
    size: int
    sha256: str | None = None
    executable: bool = False
    mode: int = 0o666
    """Its read and write bits, before the umask."""
    origin: str = ""
    """A hash of the path that it was given by, which tells a new version from a namesake."""


class BotRef(Fact, frozen=True):
    """The part of a bot's manifest that a run keeps, beyond what went into its settings."""

    name: str
    digest: str | None = None
    prompt: str = ""
    skills: tuple[str, ...] | None = None
    """The only skills that exist for the bot, or None for all."""


class RunStarted(Fact, frozen=True):
    """The run began, with its job, inputs, settings and tools. `parent` is its eval, if any.

    This is all that is needed to do the run, or to go on with it in another process.
    """

    job: Job
    settings: Settings
    out_dir: str | None
    """None if the artifacts stay in the store."""
    inputs: tuple[Input, ...] = ()
    workspace: str | None = None
    skills: tuple[str, ...] = ()
    """The skills that the user chose, which are loaded first."""
    digests: dict[str, str] = {}
    """By a skill's name, the start of the digest that it must have."""
    project: str = ""
    """The folder of the project that it was started in."""
    skill_roots: tuple[str, ...] = ()
    skill_bundle: str | None = None
    """In a cluster or an eval, the blob that lists its skills' snapshots. It outranks the roots."""
    tools: tuple[str, ...] = ()
    """The names of the host's own tools."""
    offered: tuple[str, ...] = ()
    """The only tools that it may be offered, whichever are added to Skillyard later."""
    kept: Restrictions = Restrictions()
    """The restrictions that its session keeps for later runs. A manifest's are not among them."""
    authorized: bool = False
    """Whether the host had an `authorize` function."""
    own_model: bool = False
    """Whether the model is an object of the host's, which no other program can stand in for."""
    own_secrets: bool = False
    """Whether the host had a `get_secret` function, which no environment can stand in for."""
    host_cap: float | None = None
    """The host's daily cap when it began. One in `settings` is the request's or the bot's own."""
    bot: BotRef | None = None
    trusted: tuple[Trust, ...] = ()
    """The skills that the user trusted when the run began."""
    parent: str | None = None
    """The eval that it is a part of."""
    ephemeral: bool = False
    """Whether its ledger goes with its process, so that it can neither wait nor be resumed."""
    metadata: Metadata = {}


class RunQueued(Fact, frozen=True):
    """The run waits for its turn.

    It waits for a worker if it is in the `background`, and otherwise in the process that made it.
    """

    background: bool = False
    request: str = ""
    """A hash of what was asked for, if that came with an idempotency key."""
    terms: str = ""
    """A hash of that request's restrictions and limits. Without one, they are not compared."""


class InputStaged(Fact, frozen=True):
    """The workspace is ready: whatever changes in it from here on is an artifact."""

    moved: dict[str, str] = {}
    """The new name of each file that was in an input's way."""


class WorkspaceSaved(Fact, frozen=True):
    """In a cluster, the workspace's files were stored for the next worker.

    Each field names the blob that lists the files. Only the latest blobs are kept.
    """

    session: str
    bot: str | None = None


class FilesChanged(Fact, frozen=True):
    """All that the run has changed in a `--workspace`, by its end or by a wait."""

    changes: tuple[Change, ...] = ()
    undoable: bool = False
    """Whether there is a record to put back. It may hold git's state alone."""


class RunUndone(Fact, frozen=True):
    """An earlier run of the session was undone before this turn, except for the files `kept`."""

    run_id: str
    title: str
    kept: tuple[str, ...] = ()


class MessageAdded(Fact, frozen=True):
    """A message for the model joined the conversation."""

    message: UserMessage
    after_round: int = 0


class MessageAppended(Fact, frozen=True):
    """A message that was appended to the session before this turn. It is shown from here on."""

    message_id: str
    role: Role
    text: str


class ContextCompacted(Fact, frozen=True):
    """The conversation was shortened: from here on the model is shown less of it.

    With the defaults, every message stays. A position counts every message of the session, whatever
    earlier compactions left out.
    """

    kept_from: int = 0
    """The messages from this position on stay."""
    result_bytes: int | None = None
    """The size that each tool result among them is cut to."""
    outlined_from: int = 0
    """Those from this position up to `kept_from` stay as an outline."""
    words_from: int = 0
    """The user's own words stay from this position on."""
    words_bytes: int | None = None
    """The size that each of the user's messages is cut to."""
    chars: int = 0
    """The size that it aimed at, for display. It has no effect on what stays."""


class MemoriesWithdrawn(Fact, frozen=True):
    """Some memories were forgotten or replaced, so the model is no longer shown their old text."""

    mentions: tuple[tuple[int, str], ...]
    """The position of a message in the session, and the key of a memory that it holds."""


class ImagesDropped(Fact, frozen=True):
    """The server refused the images so far, so all but the latest few are left out."""

    keep: int = 0
    """How many images stay. With 0, the rest of the run goes without images too."""


class OpaqueDropped(Fact, frozen=True):
    """The server refused opaque parts of replies, such as signed reasoning. They are left out."""


class MessagesDropped(Fact, frozen=True):
    """The server refused the messages on which an earlier turn had failed, so they are left out."""

    positions: tuple[int, ...]


Omission: TypeAlias = ContextCompacted | ImagesDropped | OpaqueDropped | MessagesDropped


class ModelCall(Tagged, frozen=True, tag="model"):
    model: str
    asked: str | None = None
    """For a judge, the digest of its state and questions."""


class CommandResult(Tagged, frozen=True, tag="command_result"):
    """What `exec` got. `limit` names the one that ended the command."""

    exit_code: int
    stdout: str = ""
    stderr: str = ""
    limit: str | None = None
    notes: tuple[str, ...] = ()


class ValueResult(Tagged, frozen=True, tag="value"):
    """What a workflow's call or code gave. `failure` is the kind of its `error`, for retries."""

    value: Any = None
    error: str | None = None
    failure: str | None = None


Action: TypeAlias = ModelCall | ToolCall
Result: TypeAlias = AssistantMessage | ToolResult | CommandResult | ValueResult | Judgement


class Prepared(Fact, frozen=True):
    """A call is about to be made.

    For a tool, `action` has `name` and `arguments`, as JSON text. For a model it has `model`. A
    workflow's call that was stored in format 1 has `is_compared: false`.
    """

    key: str
    action: Action
    repeatable: bool = False
    clock: float | None = None
    """Seconds since the run was taken up, by a clock that neither jumps nor counts sleep."""
    is_compared: bool = True
    """Whether a replay must come to the same action. An upgrade lifts that if it cannot."""


class Settled(Fact, frozen=True):
    """The call with this `key` has ended.

    A tool's `result` has `text` and `is_error`. A model's has `text`, `calls` and `usage`.
    """

    key: str
    result: Result
    clock: float | None = None


class ReplyDiscarded(Fact, frozen=True):
    """The `usage` of a paid reply that is in no result, such as a judge's unusable one."""

    usage: Usage


class ReplyStopped(Fact, frozen=True):
    """The `text` that the model had written when its call was cut short. No model is shown it."""

    text: str


class Answered(Fact, frozen=True):
    """A person answered a request. `by` says who.

    `value` is a denial's reason, or the result or text that was given.
    """

    request_id: str
    answer: Literal["approve", "deny", "answer", "retry", "result", "fail"]
    value: Any = None
    by: str = ""


class StepStarted(Fact, frozen=True):
    """A workflow's step began."""

    path: str
    node: str
    label: str


class StepEnded(Fact, frozen=True):
    """A workflow's step ended."""

    path: str


class ItemFailed(Fact, frozen=True):
    """An item failed, in a `map` that collects its failures."""

    path: str
    error: Failure


class SkillPinned(Fact, frozen=True):
    """A snapshot of a skill was taken for the session. `is_own` marks a bot's own skill."""

    name: str
    digest: str
    folder_name: str
    versions: tuple[str, ...] = ()
    """The versions of its packages that its lock file pins."""
    is_own: bool = False
    """Whether it is from the bot's own workspace, and so can never be trusted."""


class SkillTrusted(Fact, frozen=True):
    """The user trusted a skill after the run began. The event itself grants nothing."""

    trust: Trust


class SkillLoaded(Fact, frozen=True):
    """A skill's instructions were read, which opens its resources and scripts."""

    name: str
    digest: str
    path: str = "SKILL.md"


class SkillRead(Fact, frozen=True):
    """The model was shown another file of a loaded skill, or a part of one."""

    name: str
    digest: str
    path: str


class SkillReset(Fact, frozen=True):
    """The skill changed or went away between turns, so it is neither pinned nor loaded."""

    name: str


class PackagesAdded(Fact, frozen=True):
    """The model installed packages, for the rest of the session."""

    names: tuple[str, ...]


class PackagesReady(Fact, frozen=True):
    """The exact versions that commands get, as `name==version` or `npm:name@version`."""

    versions: tuple[str, ...]
    cached: bool
    skill: str | None = None


class CommandStopped(Fact, frozen=True):
    """What a command had printed when a cancel, Ctrl-C or `run_seconds` cut it short."""

    key: str
    stdout: str
    stderr: str
    shown: str
    """Both, as the model is shown them."""


class CommandPrinted(Fact, frozen=True):
    """A command printed more than `shown_bytes`. The blob `sha256` has all of it.

    The blob is kept as long as its run, for the pages.
    """

    key: str
    size: int
    sha256: str


class ProcessStarted(Fact, frozen=True):
    """A background command began. Its id is unique in the session."""

    process_id: str
    command: str


class ProcessEnded(Fact, frozen=True):
    """A background command ended, with its unread output."""

    process_id: str
    how: str
    exit_code: int | None = None
    """None if we stopped it, or it was lost."""
    output: str = ""
    """What it printed after it was last read, as the model is shown it."""
    told: bool = False
    """Whether a call of `process` saw the end, so that the model need not be told again."""


class ArtifactText(Fact, frozen=True):
    """The text files that a skill's workflow script made, joined: the result's `output_text`."""

    text: str
    truncated: bool = False


class Warned(Fact, frozen=True):
    """A warning for the user. It is among the result's `warnings` too."""

    text: str


class RunWaiting(Fact, frozen=True):
    """Nothing more can be done until a person answers. No process holds the run."""


class RunInterrupted(Fact, frozen=True):
    """An outage of the model's server stopped the run, with this `error`.

    No process holds the run, and no worker will take it up.
    """

    error: Failure


class RunChanged(Fact, frozen=True):
    """The run was resumed with another model or other limits, which are in `settings`."""

    settings: Settings
    own_model: bool = False


class RunResumed(Fact, frozen=True):
    """The run goes on after a wait or an interruption."""


class RunDequeued(RunResumed, frozen=True):
    """The run has left the queue."""


class RunEnded(Fact, frozen=True):
    """The run ended, with its `status`, and its `output` or `error`."""

    status: Literal["completed", "failed", "cancelled"]
    output: Any = None
    error: Failure | None = None
    cleaned: bool = True


class MemorySaved(Fact, frozen=True):
    """The bot saved a memory."""

    key: str
    text: str


class MemoryForgotten(Fact, frozen=True):
    """The bot forgot a memory."""

    key: str


class Webhook(Fact, frozen=True):
    url: str
    secret: str
    """The name of the variable that holds it."""


class Plan(Fact, frozen=True):
    """What a schedule does, and when. Its bot's manifest is applied to `run` at each firing."""

    v: int
    """The format's version."""
    made_at: int
    timing: Timing
    run: RunStarted
    files: tuple[str, ...] = ()
    """Paths on the host, which are read at each firing."""
    session: str | None = None
    keeps_model: bool = False
    """Whether the run's model outranks the manifest's."""
    webhook: Webhook | None = None
    needs_manifest: bool = False
    """Whether the bot had one. The default bot exists without, but then with no restriction."""
    is_follow_up: bool = False
    """Whether a scheduled run made it."""
    request: str = ""
    """A hash of what was asked for, if that came with an idempotency key."""


class ScheduleCreated(Fact, frozen=True):
    """The bot added a schedule."""

    schedule_id: str
    plan: Plan
    next_at: int


class ScheduleCancelled(Fact, frozen=True):
    """The bot removed a schedule."""

    schedule_id: str


class ScheduleFired(Fact, frozen=True):
    """A schedule started this run, for `due_at` and for `skipped` later times that had passed."""

    schedule_id: str
    due_at: int
    next_at: int | None
    zone: str
    skipped: int = 0
    output: str = ""
    """The output of the schedule's last run that completed."""
    webhook: Webhook | None = None
    is_follow_up: bool = False
    """Copied from the plan, which may be deleted while the run goes on."""


class TextDelta(Fact, frozen=True):
    """The next piece of the model's reply. A subagent gives none."""

    text: str


class TextDiscarded(Fact, frozen=True):
    """The reply broke off. Drop its text so far: another attempt starts from nothing."""


class Thinking(Fact, frozen=True):
    """The next piece of a model's reasoning, redacted.

    It is empty if the provider hides that, and it never joins the answer.
    """

    text: str


class CommandOutput(Fact, frozen=True):
    """The next piece of what the command of the call `key` prints on `stdout` or `stderr`.

    Each stream gives at most 8 KiB in 0.1 s, and the text says how much it left out. A background
    command gives none.
    """

    key: str
    stream: Literal["stdout", "stderr"]
    text: str


class ToolProgress(Fact, frozen=True):
    """How far the call `key` has come, as its MCP server says. At most ten come in a second."""

    key: str
    done: float
    total: float | None = None
    message: str = ""


# These say what was chosen, checked and run. They are for people, and decide nothing.


class SkillSelected(Fact, frozen=True):
    """A skill was chosen. `by` is `user` or `model`."""

    name: str
    by: Literal["user", "model"]


class SkillVerified(Fact, frozen=True):
    """A skill's files were hashed, and compared with any lock file or given digest.

    `cache_hit` says that the store had them already.
    """

    name: str
    digest: str
    files: int
    cache_hit: bool


class SkillExtracted(Fact, frozen=True):
    """A copy of a skill was made for commands, each file checked against its hash."""

    name: str
    digest: str


class SandboxApplied(Fact, frozen=True):
    """Which backend confines commands, and which protections and limits hold."""

    backend: str
    applied: tuple[str, ...]
    unsupported: tuple[str, ...]


class CommandEnded(Fact, frozen=True):
    """A command ended. `limit` names the limit that ended it, if one did."""

    invocation_id: str
    exit_code: int
    seconds: float
    skill: str | None = None
    digest: str | None = None
    limit: str | None = None


class NetworkDecided(Fact, frozen=True):
    """The proxy allowed or refused a host."""

    invocation_id: str
    host: str
    port: int
    allowed: bool
    reason: str


class ScriptReported(Fact, frozen=True):
    """A script reported an event of its own. It is unverified."""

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
    """A model call that was shown the results of these calls has ended."""

    keys: tuple[str, ...]


EVIDENCE: dict[str, type[msgspec.Struct]] = {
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
STORED: dict[str, type[msgspec.Struct]] = {
    "run.started": RunStarted,
    "run.queued": RunQueued,
    "run.dequeued": RunDequeued,
    "run.waiting": RunWaiting,
    "run.interrupted": RunInterrupted,
    "run.changed": RunChanged,
    "run.resumed": RunResumed,
    "run.ended": RunEnded,
    "input.staged": InputStaged,
    "workspace.saved": WorkspaceSaved,
    "workspace.changed": FilesChanged,
    "workspace.undone": RunUndone,
    "message.added": MessageAdded,
    "message.appended": MessageAppended,
    "context.compacted": ContextCompacted,
    "context.images_dropped": ImagesDropped,
    "context.opaque_dropped": OpaqueDropped,
    "context.messages_dropped": MessagesDropped,
    "context.memories_withdrawn": MemoriesWithdrawn,
    "effect.prepared": Prepared,
    "effect.settled": Settled,
    "reply.discarded": ReplyDiscarded,
    "reply.stopped": ReplyStopped,
    "model.retry": Retry,
    "request.opened": Wait,
    "request.answered": Answered,
    "step.started": StepStarted,
    "step.ended": StepEnded,
    "step.failed": ItemFailed,
    "skill.pinned": SkillPinned,
    "skill.trusted": SkillTrusted,
    "skill.loaded": SkillLoaded,
    "skill.read": SkillRead,
    "skill.reset": SkillReset,
    "packages.added": PackagesAdded,
    "packages.ready": PackagesReady,
    "command.stopped": CommandStopped,
    "command.printed": CommandPrinted,
    "process.started": ProcessStarted,
    "process.ended": ProcessEnded,
    "memory.saved": MemorySaved,
    "memory.forgotten": MemoryForgotten,
    "schedule.created": ScheduleCreated,
    "schedule.cancelled": ScheduleCancelled,
    "schedule.fired": ScheduleFired,
    "artifact.stored": Artifact,
    "artifact.text": ArtifactText,
    "warning": Warned,
    **EVIDENCE,
}
LIVE: dict[str, type[msgspec.Struct]] = {
    "text": TextDelta,
    "text.discarded": TextDiscarded,
    "thinking": Thinking,
    "command.output": CommandOutput,
    "tool.progress": ToolProgress,
    "progress": Progress,
    "result": RunResult,
}
TYPE_NAMES = {kind: name for name, kind in (STORED | LIVE).items()}


class Event(msgspec.Struct, frozen=True, omit_defaults=True):
    """One thing that happened in a run."""

    v: int
    """The format that it was stored in: 2, or 1 by release 0.1. `data` always has today's shape."""
    run_id: str
    """Its run."""
    seq: int | None
    """Its place among the run's stored events, from 1. A live event is not stored, and has none."""
    at: str
    """Its time."""
    type: str
    """What happened."""
    data: Any
    """The details, which depend on the type."""
    step: str | None = None
    """In a workflow's agent step, that step's path. In a subagent, its call's key and `/subagent`.
    Otherwise it is absent."""


OnEvent: TypeAlias = Callable[[Event], None] | None


def delegated_by(step: str | None) -> str | None:
    """Return the key of the call that started the subagent `step`, or None if it is not one."""
    return step.removesuffix(SUBAGENT) if step and step.endswith(SUBAGENT) else None


def facts_of(events: Iterable[Event], kind: type[F]) -> Iterator[F]:
    return (event.data for event in events if isinstance(event.data, kind))
