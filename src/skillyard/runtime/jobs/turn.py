"""The job of a turn: write its opening message, then let the model work."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from skillyard.agent import memories, prompt
from skillyard.agent.budget import Budget
from skillyard.agent.conversation import Conversation
from skillyard.agent.loop import converse
from skillyard.core import events as e
from skillyard.core.errors import SkillyardError
from skillyard.core.jobs import Turn
from skillyard.core.messages import ToolCall
from skillyard.models.connect import is_local, model_choice
from skillyard.models.model import Model
from skillyard.runtime.billing import charged_to
from skillyard.runtime.context import RunContext
from skillyard.runtime.jobs.opening import opening_for
from skillyard.runtime.run_model import open_model
from skillyard.tools.built_in import DELEGATE
from skillyard.tools.submit import SUBMIT, Review, Submissions
from skillyard.tools.tool import Output
from skillyard.tools.toolbox import LOAD

if TYPE_CHECKING:
    from skillyard.runtime.jobs.subagents import Subagents


async def take_turn(
    run: RunContext,
    job: Turn,
    model: Model | None = None,
    review: Review | None = None,
    most_rejections: int | None = None,
    slots: asyncio.Semaphore | None = None,
) -> Any:
    """Return the model's answer. A workflow passes the `model` and `slots` that its steps share."""
    submissions = (
        Submissions(run.submit, run.journal, review, most_rejections) if run.submit else None
    )
    async with AsyncExitStack() as stack:
        return await _Turn(run, model, slots, stack).work(run, job, submissions)


class _Turn:
    """What an agent shares with its subagents: the model, the budget and the time."""

    def __init__(
        self,
        run: RunContext,
        model: Model | None,
        slots: asyncio.Semaphore | None,
        stack: AsyncExitStack,
    ) -> None:
        self._run, self._model, self._slots, self._stack = run, model, slots, stack
        self._budget = Budget(run.started.settings.limits, run.journal.events)
        run.journal.watch(self._budget.apply)
        if run.tools.delegation:
            run.tools.delegation.subagent = lambda *call: self._subagents.run(*call)
            run.tools.disclosure.fork = self._fork

    async def work(self, run: RunContext, job: Turn, submissions: Submissions | None = None) -> Any:
        """Take the turn of the agent itself, or of one of its subagents."""
        journal, settings = run.journal, run.started.settings
        conversation = run.earlier.conversation.continued(journal.events)
        journal.watch(conversation.apply)

        async def catch_up() -> None:
            await _withdraw_memories(run, conversation)
            if run.tools.background:
                await run.tools.background.record_ends()

        async with within_time(run):
            chosen = await load_chosen(run)
        if conversation.opening is None:  # a resumed run shows the model what it was shown before
            await _add_appended(run)
            await catch_up()
            await journal.append(e.MessageAdded(await opening_for(run, job, chosen, conversation)))
        self._model = self._model or await self._stack.enter_async_context(open_model(run))
        model = self._model
        if is_local(model_choice(settings)) and [*run.toolbox.offered] == [SUBMIT]:
            from skillyard.agent.guided.value import ValueModel

            model = ValueModel(model)  # with no step to choose, a guide only gets in the way
        elif run.is_guided:
            from skillyard.runtime.jobs.guided import guided

            model = guided(model, run, job, conversation)
        async with within_time(run):
            with charged_to(lambda: run.skills.disclosure.loaded):
                return await converse(
                    model,
                    run.toolbox,
                    conversation,
                    journal,
                    settings,
                    self._budget,
                    submissions,
                    catch_up,
                    self._is_over,
                )

    def _is_over(self) -> bool:
        """Whether the agent or a subagent has loaded a skill that ends the turn."""
        if not (isinstance(job := self._run.started.job, Turn) and job.until_loaded):
            return False
        loads = e.facts_of(self._run.journal.whole.events, e.SkillLoaded)
        return any(each.name in job.until_loaded for each in loads)

    @cached_property
    def _subagents(self) -> "Subagents":
        from skillyard.runtime.jobs.subagents import Subagents

        return Subagents(self._run, self.work, self._slots)

    async def _fork(self, key: str, skill: str) -> Output | None:
        """Delegate the task with a skill, through the gate, unless a step was made to follow it."""
        run = self._run
        if run.journal.step and skill in run.started.skills:
            return None
        arguments = msgspec.json.encode({"task": run.tools.arguments, "skills": [skill]}).decode()
        result = await run.toolbox.call(f"{key}.fork", ToolCall("fork", DELEGATE, arguments))
        text = result.text if result.is_error else prompt.forked_block(skill, result.text)
        return Output(text, result.is_error)


@asynccontextmanager
async def within_time(run: RunContext) -> AsyncIterator[None]:
    """Raise once the run has used up `limits.run_seconds`."""
    limits = run.started.settings.limits
    seconds_left = limits.run_seconds - active_seconds(run.journal.events)
    try:
        async with asyncio.timeout(seconds_left) as clock:
            yield
    except TimeoutError:
        if not clock.expired():
            raise
        raise limits.exceeded("run_seconds", "The run") from None


async def load_chosen(run: RunContext) -> dict[str, str]:
    """Load each skill that the user named, and return their instructions."""
    return {name: await load(run, name) for name in run.started.skills}


async def load(run: RunContext, name: str) -> str:
    call = ToolCall(f"load_{name}", LOAD, msgspec.json.encode({"skill_id": name}).decode())
    result = await run.toolbox.call(run.journal.key(f"load.{name}"), call, for_user=True)
    if result.is_error:
        raise SkillyardError("skill_not_loaded", f"Cannot load {name}. {result.text}")
    return result.text


async def _add_appended(run: RunContext) -> None:
    """Bring in the messages that were appended to the session since its last turn."""
    if run.journal.step:
        return
    seen = {each.message_id for each in e.facts_of(run.session_events(), e.MessageAppended)}
    messages = await run.services.ledger.sessions.messages(run.journal.session_id)
    if new := [each for each in messages if each.message_id not in seen]:
        await run.journal.append(*(e.MessageAppended(m.message_id, m.role, m.text) for m in new))


async def _withdraw_memories(run: RunContext, conversation: Conversation) -> None:
    """Take out of the conversation each memory that has been forgotten or replaced."""
    if not run.memory:
        return
    redact = run.journal.redactor.text  # so that a secret is spelt the same on both sides
    found = conversation.derived(memories.mentions, conversation.history)
    if not (shown := [mention._replace(text=redact(mention.text)) for mention in found]):
        return
    saved = await run.memory.texts_of({mention.key for mention in shown})
    saved = {key: redact(text) for key, text in saved.items()}
    if stale := [(m.position, m.key) for m in shown if not m.agrees_with(saved.get(m.key))]:
        await run.journal.append(e.MemoriesWithdrawn(tuple(stale)))


def active_seconds(events: Sequence[e.Event]) -> float:
    """Return how long a run has worked, less the time it was interrupted, waiting or loading."""
    seconds, last = 0.0, None
    for event in events:
        match event.data:
            case e.Prepared(clock=float(now)) | e.Settled(clock=float(now)):
                seconds += 0 if last is None else max(0, now - last)
                last = now
            case e.RunResumed() | e.Answered() | e.MessageAdded() if not e.delegated_by(event.step):
                last = None
    return seconds
