"""What the steps of one workflow run share: the ledger, the tools, and one budget."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import msgspec

from skillyard.agent.submissions import Review
from skillyard.core.events import StepEnded
from skillyard.core.judgement import Judgement, Question
from skillyard.core.limits import Limits
from skillyard.sandbox.policy import Sandbox
from skillyard.sandbox.workspace import Workspace
from skillyard.storage.journal import Journal
from skillyard.tools.authorization import Gate
from skillyard.tools.commands import Commands
from skillyard.tools.tool import Tool
from skillyard.workflows.budget import Budget
from skillyard.workflows.schemas import Schemas


class Errand(msgspec.Struct, frozen=True):
    """What an agent step asks of the agent loop."""

    path: str
    prompt: str
    schema: dict[str, Any]
    tools: list[str] | None
    skills: list[str]
    review: Review


class Minds(Protocol):
    """The agent loop and the judge, as the runtime has wired them."""

    async def agent(self, errand: Errand) -> Any: ...

    async def judge(self, state: Any, questions: Sequence[Question]) -> Judgement: ...


class World(msgspec.Struct, frozen=True, kw_only=True):
    journal: Journal
    limits: Limits
    budget: Budget
    minds: Minds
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

    world: World
    schemas: Schemas
    path: str

    @property
    def has_ended(self) -> bool:
        """Before this process took the run over."""
        return (StepEnded, self.path) in self.world.recorded

    def down(self, *parts: object) -> "Frame":
        return Frame(self.world, self.schemas, "/".join(map(str, [self.path, *parts])))
