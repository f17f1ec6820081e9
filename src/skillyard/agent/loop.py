"""One turn: ask the model, run its calls, repeat.

Every step is an effect keyed by its position, so a resumed run goes through this same code from
the top. Steps that had settled give their recorded results, and the run goes on where it stopped.
"""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import count, groupby
from typing import Any

from skillyard.agent.asking import Asker
from skillyard.agent.budget import Budget
from skillyard.agent.conversation import Conversation
from skillyard.agent.corrections import Corrections
from skillyard.agent.specs import specs_for_model
from skillyard.core.events import ModelCall
from skillyard.core.messages import AssistantMessage, ToolCall, ToolResult
from skillyard.core.settings import Settings
from skillyard.models.model import Model
from skillyard.storage.journal import Facts, Journal
from skillyard.tools.built_in import DELEGATE
from skillyard.tools.submit import Submissions
from skillyard.tools.toolbox import RunToolbox

_CUT = "Your reply was cut at the token limit, so this call did not run. Make it smaller."


async def converse(
    model: Model,
    toolbox: RunToolbox,
    conversation: Conversation,
    journal: Journal,
    settings: Settings,
    budget: Budget,
    submissions: Submissions | None,
    before_asking: Callable[[], Awaitable[None]],
    is_over: Callable[[], bool],
) -> Any:
    """Return the model's answer, or the value it submitted, or None once the turn `is_over`."""
    action, rounds, corrections = ModelCall(model.name), count(1), Corrections(toolbox, journal)
    asker = Asker(model, specs_for_model(toolbox), conversation, journal, settings.context_tokens)

    async def act() -> tuple[AssistantMessage, Facts]:
        await before_asking()
        return await asker.ask()

    while not is_over():
        key = journal.key(round_ := next(rounds))
        budget.take_round(key)
        reply = await journal.effect(key, action, act, repeatable=True)

        if await corrections.rejects(round_, reply):
            continue
        if not reply.calls:
            if reply.stop == "length":
                await journal.warn("The answer was cut at the model's token limit.")
            if submissions is None:
                return reply.text
            await submissions.remind(round_)
            continue

        room = budget.take_calls([f"{key}.{n}" for n, _ in enumerate(reply.calls, 1)])
        allowed = tuple(map(toolbox.mended, reply.calls[:room]))
        results = await _run_calls(toolbox, key, reply, allowed)
        steps = list(zip(allowed, results, strict=True))
        if submissions and await submissions.accepts(round_, steps):
            return submissions.value
        if room < len(reply.calls):
            raise settings.limits.exceeded("tool_calls", "The number of tool calls")
        await corrections.check_calls(round_, steps)
    return None


async def _run_calls(
    toolbox: RunToolbox, round_: str, reply: AssistantMessage, calls: tuple[ToolCall, ...]
) -> list[ToolResult]:
    """Run the mended `calls` in order. Neighbours that are independent run at the same time."""

    async def run(position: int) -> ToolResult:
        call = reply.calls[position - 1]  # as the model wrote it, since the toolbox mends it too
        if reply.stop == "length" and position == len(reply.calls):
            return await toolbox.refuse(f"{round_}.{position}", call, _CUT)
        return await toolbox.call(f"{round_}.{position}", call)

    def kind(step: tuple[int, ToolCall]) -> tuple[bool, bool]:
        """A subagent may write what a neighbour reads, so it runs only beside other subagents."""
        return toolbox.is_independent(step[1]), step[1].name == DELEGATE

    results = []
    for (together, _), steps in groupby(enumerate(calls, 1), kind):
        if not together:
            results += [await run(position) for position, _ in steps]
            continue
        # If one must wait for a person, the others still settle first.
        for outcome in await asyncio.gather(
            *(run(position) for position, _ in steps), return_exceptions=True
        ):
            if isinstance(outcome, BaseException):
                raise outcome
            results.append(outcome)
    return results
