"""What a step can use while it runs: the context of the whole run, and its own frame."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, Protocol

import msgspec

from skillyard.core.events import StepEnded
from skillyard.core.json_text import measure
from skillyard.core.judgement import Judgement, Question
from skillyard.core.limits import Limits
from skillyard.storage.journal import Journal
from skillyard.tools.commands import Commands
from skillyard.tools.submit import Review
from skillyard.tools.tool import Tool
from skillyard.tools.toolbox import Gate
from skillyard.workflows.budget import Budget
from skillyard.workflows.code_sandbox import CodeSandbox
from skillyard.workflows.document import Workflow
from skillyard.workflows.outcomes import Outcomes
from skillyard.workflows.schemas import Schemas, does_not_fit
from skillyard.workflows.sharing import Mapped, for_model
from skillyard.workflows.state import State, describe, fill, fill_text, inserted_values
from skillyard.workspace.workspace import Workspace


class AgentStep(msgspec.Struct, frozen=True):
    """The task that an agent step gives to the agent loop."""

    path: str
    prompt: str
    schema: dict[str, Any]
    tools: list[str] | None
    skills: list[str]
    review: Review
    max_turns: int | None = None
    budget_usd: float | None = None


class Agents(Protocol):
    """The agent loop and the judge, which the runtime provides."""

    async def agent(self, step: AgentStep) -> Any: ...

    async def judge(self, state: Any, questions: Sequence[Question], step: str | None) -> Judgement:
        """Ask the judge. If it verifies an agent step, `step` is that one's path, and pays."""


class WorkflowContext(msgspec.Struct, frozen=True, kw_only=True):
    journal: Journal
    limits: Limits
    budget: Budget
    outcomes: Outcomes
    agents: Agents
    gate: Gate
    tools: Mapping[str, Tool]
    workspace: Workspace
    code: CodeSandbox | None
    commands: Commands | None
    load_skill: Callable[[str], Awaitable[str]]
    """Loads a skill, and returns its name."""
    sop: str
    """The whole rubric."""
    rubric: Mapping[str, str]
    recorded: Mapping[tuple[type, str], Any]
    """The step events and requests from before a resume, by type and path."""
    is_dry: bool = False
    """In a dry run, a call's result is made up, a loop runs once, and nothing waits."""


class Frame(NamedTuple):
    """One step's execution path, and the workflow that it belongs to, with its schemas."""

    context: WorkflowContext
    workflow: Workflow
    schemas: Schemas
    path: str
    maps: tuple[Mapped, ...] = ()
    """The maps of its own workflow that it is inside."""

    def at(self, *parts: object) -> "Frame":
        """Return the frame of something inside this step, such as `at("steps", 0)`."""
        return self._replace(path="/".join(map(str, [self.path, *parts])))

    @property
    def has_ended(self) -> bool:
        """Whether this step had already ended when the run was resumed."""
        return (StepEnded, self.path) in self.context.recorded

    async def validate(self, schema_id: str, value: Any, what: str, **details: Any) -> None:
        """Raise `<what>_invalid` if `value` does not fit the schema."""
        async with self.context.budget.schema_lock:
            if why := await self.schemas.amisfit(schema_id, value):
                raise does_not_fit(schema_id, why, what, **details)

    def fill(self, template: Any, state: State) -> Any:
        self._charge(template, state)
        return fill(template, state)

    def fill_text(self, template: Any, state: State) -> str:
        self._charge(template, state)
        return fill_text(template, state)

    def describe(self, template: str, state: State) -> str:
        self._charge(template, state)
        return describe(template, state)

    def visible(self, template: Any, state: State) -> Any:
        """Return what a model is shown: the filled template, or else the whole state."""
        if template is not None:
            return self.fill(template, state)
        state = for_model(state, self.maps)
        measure(state, self.context.limits, "The state")
        return state

    def _charge(self, template: Any, state: State) -> None:
        """Count the size of a filled template against the budget, before it is built."""
        values = islice(inserted_values(template, state), self.context.limits.parse_values)
        self.context.budget.spend([template, *values], "A filled template")
