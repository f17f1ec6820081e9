"""What the steps of one workflow run share: the ledger, the tools, and one budget."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, Literal, NamedTuple, Protocol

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
from skillyard.workflows.schemas import Schemas

Spending = Literal["agent_calls", "judge_calls", "workflow_tool_calls"]


class Budget:
    """Only a step that does work holds a slot, never one that waits for others: no deadlock.

    A resumed run spends it all again as it replays, so the counts need not be stored.
    """

    def __init__(self, limits: Limits) -> None:
        self.is_spent = False
        self._limits = limits
        self._used: Counter[str] = Counter()
        self._slots = asyncio.Semaphore(limits.concurrency)

    def spend(self, limit: Spending) -> None:
        self._used[limit] += 1
        if self._used[limit] > getattr(self._limits, limit):
            self.is_spent = True
            raise self._limits.exceeded(limit, "The workflow")

    @asynccontextmanager
    async def slot(self, limit: Spending | None = None) -> AsyncIterator[None]:
        async with self._slots:
            if limit:
                self.spend(limit)
            yield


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
