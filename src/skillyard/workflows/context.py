"""What the steps of one workflow run share: the ledger, the tools, and one budget."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, Protocol

import msgspec

from skillyard.agent.submissions import Review
from skillyard.core.events import StepEnded
from skillyard.core.json_text import measure
from skillyard.core.judgement import Judgement, Question
from skillyard.core.limits import Limits
from skillyard.sandbox.policy import Sandbox
from skillyard.storage.journal import Journal
from skillyard.tools.commands import Commands
from skillyard.tools.gate import Gate
from skillyard.tools.tool import Tool
from skillyard.workflows.budget import Budget
from skillyard.workflows.schemas import Schemas, does_not_fit
from skillyard.workflows.state import State, describe, fill, inserted
from skillyard.workspace.workspace import Workspace


class AgentStep(msgspec.Struct, frozen=True):
    """What an agent step asks of the agent loop."""

    path: str
    prompt: str
    schema: dict[str, Any]
    tools: list[str] | None
    skills: list[str]
    review: Review


class Agents(Protocol):
    """The agent loop and the judge, as the runtime has wired them."""

    async def agent(self, errand: AgentStep) -> Any: ...

    async def judge(self, state: Any, questions: Sequence[Question]) -> Judgement: ...


class WorkflowContext(msgspec.Struct, frozen=True, kw_only=True):
    journal: Journal
    limits: Limits
    budget: Budget
    minds: Agents
    gate: Gate
    tools: Mapping[str, Tool]
    workspace: Workspace
    sandbox: Sandbox | None
    commands: Commands | None
    load_skill: Callable[[str], Awaitable[str]]
    """Gives the name that it loaded under."""
    rubric: Mapping[str, str]
    recorded: Mapping[tuple[type, str], Any]
    """The step events from before a resume, by type and path."""


class Frame(NamedTuple):
    """Where a step stands: its execution path, and the schemas of its own workflow."""

    world: WorkflowContext
    schemas: Schemas
    path: str

    @property
    def has_ended(self) -> bool:
        """Before this process took the run over."""
        return (StepEnded, self.path) in self.world.recorded

    async def require(self, schema_id: str, value: Any, what: str, **details: Any) -> None:
        """Raise `<what>_invalid` if `value` does not fit the schema."""
        async with self.world.budget.checker:
            if why := await self.schemas.amisfit(schema_id, value):
                raise does_not_fit(schema_id, why, what, **details)

    def fill(self, template: Any, state: State) -> Any:
        self._afford(template, state)
        return fill(template, state)

    def describe(self, template: str, state: State) -> str:
        self._afford(template, state)
        return describe(template, state)

    def seen(self, template: Any, state: State) -> Any:
        """What a model is shown: the filled template, or without one the whole state."""
        if template is not None:
            return self.fill(template, state)
        measure(state, self.world.limits, "The state")
        return state

    def _afford(self, template: Any, state: State) -> None:
        """Count what a template will come to, before it is built."""
        values = islice(inserted(template, state), self.world.limits.parse_values)
        self.world.budget.spend([template, *values], "A filled template")

    def down(self, *parts: object) -> "Frame":
        return Frame(self.world, self.schemas, "/".join(map(str, [self.path, *parts])))
