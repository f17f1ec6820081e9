"""The types of a workflow document: version 2 of the AgentRun DSL.

workflow.schema.json is generated from them, and editors show their docstrings.
"""

import hashlib
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
from msgspec import Meta, field

Name = Annotated[str, Meta(min_length=1)]
Seconds = Annotated[float, Meta(gt=0)]
Probability = Annotated[float, Meta(ge=0, le=1)]
Scalar: TypeAlias = str | int | float | bool | None
Template: TypeAlias = dict[str, Any]
Milliseconds = Annotated[int, Meta(ge=1, le=120_000)]
JsonType = Literal["string", "number", "boolean", "array", "object", "null"]
Evidence = Literal["off", "if_supported"]
RetryClass = Literal["timeout", "http_5xx", "http_429", "connection", "exit"]
RetryCode = Literal["effect_timeout", "effect_exit", "effect_transport"]

_CLASSES_OF = {
    "effect_timeout": ("timeout",),
    "effect_exit": ("exit",),
    "effect_transport": ("connection", "http_5xx", "http_429"),
}


class Part(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class _Predicate(Part, frozen=True, tag_field="predicate"):
    pass


class FieldEquals(_Predicate, frozen=True, tag="field_equals"):
    path: str
    value: Scalar


class FieldTrue(_Predicate, frozen=True, tag="field_true"):
    path: str


class In(_Predicate, frozen=True, tag="in"):
    path: str
    values: list[Scalar]


class CountGte(_Predicate, frozen=True, tag="count_gte"):
    path: str
    n: int | float


class Gte(_Predicate, frozen=True, tag="gte"):
    path: str
    n: int | float


class Lt(_Predicate, frozen=True, tag="lt"):
    path: str
    n: int | float


class Empty(_Predicate, frozen=True, tag="empty"):
    path: str


class NoNewItems(_Predicate, frozen=True, tag="no_new_items"):
    key: str


class FieldType(_Predicate, frozen=True, tag="field_type"):
    """Holds if the value is of this type. An absent one has none."""

    path: str
    type: JsonType


class QuoteMissing(_Predicate, frozen=True, tag="quote_missing"):
    """Holds if a quote at `path`, or at `field` of a record there, is in none of the `pages`."""

    path: str
    pages: Annotated[list[Name], Meta(min_length=1)]
    field: Name | None = None


class Not(_Predicate, frozen=True, tag="not"):
    of: "Mechanical"


class Ask(_Predicate, frozen=True, tag="ask"):
    """A judge's yes or no. `criteria` says what `true` and `false` mean."""

    instructions: str
    state: Template | None = None
    criteria: dict[str, str] = {}
    gte: Probability = 0.6
    timeout_ms: Milliseconds | None = field(default=None, name="timeoutMs")
    evidence: Evidence = "off"


Mechanical: TypeAlias = (
    FieldEquals | FieldTrue | In | CountGte | Gte | Lt | Empty | NoNewItems | FieldType
    | QuoteMissing | Not
)  # fmt: skip
"""The predicates that need no judge."""
Predicate: TypeAlias = Mechanical | Ask


class _Node(Part, frozen=True, kw_only=True, tag_field="node"):
    # Accepted for other runners' sake, and unused.
    metadata: Any = None
    budget: Any = None
    samples: Any = None
    vote_field: Any = field(default=None, name="voteField")
    where: Literal["sandbox"] | None = None


class Step(_Node, frozen=True, kw_only=True):
    label: Name


class RequiringStep(Step, frozen=True, kw_only=True):
    requires: list[str] = []
    """Paths in the state that must hold something before the step runs."""


class Chain(_Node, frozen=True, kw_only=True, tag="chain"):
    """Runs its steps in order."""

    steps: list["Node"]
    label: str = ""


class Override(Part, frozen=True):
    below: Probability = 0.3


class Verify(Part, frozen=True, kw_only=True):
    out: Name
    state: Template = {}
    max_drives: Annotated[int, Meta(ge=1, le=4)] = field(default=2, name="maxDrives")
    override: Override = Override()


class Generative(RequiringStep, frozen=True, kw_only=True):
    """A step that runs an agent."""

    instructions: str
    state: Template | None = None
    tools: list[str] | None = None
    skills: list[str] = []
    sop_section: str | list[str] = field(default_factory=list, name="sopSection")
    effort: Literal["minimal", "low", "medium", "high"] | None = None
    thinking: Literal["low", "medium", "high"] | None = None

    @property
    def sections(self) -> list[str]:
        return [self.sop_section] if isinstance(self.sop_section, str) else self.sop_section


class Submitting(Generative, frozen=True, kw_only=True):
    """An agent step whose result must fit the schema `out`."""

    out: Name
    as_: Name | None = field(default=None, name="as")
    verify: Verify | None = None
    tier: Literal["fast", "default", "strong"] | None = None


class Agent(Submitting, frozen=True, tag="agent"):
    """A fresh agent loop, which must submit a value that fits `out`."""

    max_turns: Annotated[int, Meta(ge=1)] | None = None
    budget_usd: Annotated[float, Meta(gt=0)] | None = None
    context: Literal["fresh"] = "fresh"


class Decide(Submitting, frozen=True, tag="decide"):
    """An agent that makes a decision."""


class Extract(Submitting, frozen=True, tag="extract"):
    """An agent that takes facts out of the state."""


class Report(Generative, frozen=True, tag="report"):
    """An agent that writes `report_markdown`."""


class Deliver(Generative, frozen=True, kw_only=True, tag="artifact"):
    """Delivers a file that a shell call made. Of type `markdown` or `report`, it is a report."""

    type: Name
    path: str | None = None
    instructions: str = ""

    @property
    def is_report(self) -> bool:
        return self.type in ("markdown", "report")


class Code(Step, frozen=True, kw_only=True, tag="code"):
    """A function of the state, run in the sandbox."""

    code: Name
    as_: Name | None = field(default=None, name="as")
    language: Literal["javascript", "python"] = "javascript"


class Retry(Part, frozen=True, kw_only=True):
    attempts: Annotated[int, Meta(ge=1, le=5)]
    backoff_s: Annotated[float, Meta(ge=0)] = 1
    on: list[Literal[RetryClass, RetryCode]] | None = None

    def covers(self, failure: str) -> bool:
        """Whether a failure of this class is tried again."""
        return self.on is None or any(failure in _CLASSES_OF.get(x, (x,)) for x in self.on)


class Poll(Part, frozen=True, kw_only=True):
    until: Mechanical
    fail_when: Mechanical | None = None
    interval_s: Seconds
    deadline_s: Seconds


class Call(RequiringStep, frozen=True, kw_only=True, tag="call"):
    """Calls a tool, runs a shell command, or runs code that may touch the workspace."""

    via: Literal["tool", "shell", "executor"]
    as_: Name = field(name="as")
    deadline_s: Annotated[float, Meta(gt=0, le=3600)]
    retry: Retry | None = None
    poll: Poll | None = None
    out: Name | None = None
    produces: list[str] = []
    tool: Name | None = None
    args: Template = {}
    command: Name | None = None
    env: Template = {}
    skill: Name | None = None
    code: Name | None = None
    input: Template = {}


class Map(Step, frozen=True, kw_only=True, tag="map"):
    """Runs its body for each item of a list."""

    items_path: Name = field(name="itemsPath")
    body: "Node"
    as_: Name = field(name="as")
    result_path: Name | None = field(default=None, name="resultPath")
    max_concurrency: Annotated[int, Meta(ge=1)] = field(default=4, name="maxConcurrency")
    on_item_failure: Literal["fail", "collect"] = field(default="fail", name="onItemFailure")
    failed_as: Name | None = field(default=None, name="failedAs")


class Parallel(Step, frozen=True, kw_only=True, tag="parallel"):
    """Runs its branches at once, and merges the keys that they changed."""

    branches: Annotated[list["Node"], Meta(min_length=2)]


class Loop(Step, frozen=True, kw_only=True, tag="loop"):
    """Runs its body, then tests `until`."""

    body: "Node"
    until: Predicate
    max_iters: Annotated[int, Meta(ge=1, le=20)] = field(name="maxIters")
    on_max_iters: Literal["fail", "continue"] | None = field(default=None, name="onMaxIters")
    expect_iters: int | float | None = None


class Escalate(Step, frozen=True, kw_only=True, tag="escalate"):
    """Waits for a person when `when` holds."""

    when: Predicate
    kind: Name
    stage: Name
    summary: str


class Judging(RequiringStep, frozen=True, kw_only=True):
    """A step that asks the judge."""

    timeout_ms: Milliseconds | None = field(default=None, name="timeoutMs")
    evidence: Evidence = "off"


class Judge(Judging, frozen=True, kw_only=True, tag="judge"):
    """Asks the questions of a flat schema about `state`."""

    state: Template
    out: Name
    as_: Name = field(name="as")


class Pick(Judging, frozen=True, kw_only=True, tag="pick"):
    """Chooses one item of a list."""

    items_path: Name = field(name="itemsPath")
    describe: str
    instructions: str
    as_: Name = field(name="as")
    state: Template | None = None
    allow_none: bool = field(default=False, name="allowNone")


class Keep(Part, frozen=True):
    path: Name
    gte: float | None = None


class Sift(Judging, frozen=True, kw_only=True, tag="sift"):
    """Asks the same questions about every item of a list, and keeps some."""

    items_path: Name = field(name="itemsPath")
    out: Name
    as_: Name = field(name="as")
    describe: str | None = None
    state: Template = {}
    keep: Keep | None = None


class Branch(Part, frozen=True, kw_only=True):
    body: "Node"
    criteria: str = ""


class Unsure(Part, frozen=True):
    branch: Name
    gte: Probability


class Route(Judging, frozen=True, kw_only=True, tag="route"):
    """Takes one branch: the one that a judge picks, or the one that `valuePath` names."""

    branches: dict[str, Branch]
    state: Template | None = None
    instructions: str | None = None
    unsure: Unsure | None = None
    value_path: Name | None = field(default=None, name="valuePath")
    otherwise: Name | None = None
    as_: Name | None = field(default=None, name="as")


class Child(Step, frozen=True, kw_only=True, tag="workflow"):
    """An inline workflow that sees only its input."""

    workflow: "Workflow"
    input: Template
    out: Name
    as_: Name = field(name="as")


Node: TypeAlias = (
    Chain | Agent | Decide | Extract | Report | Deliver | Code | Call | Map | Parallel | Loop
    | Escalate | Judge | Pick | Sift | Route | Child
)  # fmt: skip


class InputSpec(Part, frozen=True):
    schema_id: Name = field(name="schemaId")


class OutputSpec(InputSpec, frozen=True):
    path: str = ""


class Workflow(Part, frozen=True, kw_only=True):
    v: Literal[2]
    name: Name
    schemas: dict[str, dict[str, Any]]
    input: InputSpec | None = None
    output: OutputSpec
    root: Node
    metadata: Any = None
    budget: Any = None
    editor_schema: str | None = field(default=None, name="$schema")


def digest(document: dict[str, Any]) -> str:
    return f"sha256:{hashlib.sha256(msgspec.json.encode(document, order='sorted')).hexdigest()}"
