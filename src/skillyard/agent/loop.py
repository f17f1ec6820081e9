"""One turn: ask the model, run its calls, repeat.

Every step is an effect keyed by its position, so a resumed run goes through this same code from
the top. Steps that had settled give their recorded results, and the run goes on where it stopped.
"""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import groupby
from typing import Any

from skillyard.agent.asking import ask
from skillyard.agent.conversation import Conversation
from skillyard.core.errors import SkillyardError
from skillyard.core.events import ModelCall
from skillyard.core.messages import AssistantMessage, ToolCall, ToolResult
from skillyard.core.settings import Settings
from skillyard.models.model import Model
from skillyard.storage.journal import Facts, Journal
from skillyard.tools.submit import Submissions
from skillyard.tools.toolbox import RunToolbox

_CUT = "Your reply was cut at the token limit, so this call did not run. Make it smaller."


async def converse(
    model: Model,
    toolbox: RunToolbox,
    conversation: Conversation,
    journal: Journal,
    settings: Settings,
    submissions: Submissions | None,
    before_asking: Callable[[], Awaitable[None]],
) -> Any:
    """Return the model's answer, or the value it submitted."""
    limits, action = settings.limits, ModelCall(model.name)
    calls = tokens = disclosed = 0

    async def act() -> tuple[AssistantMessage, Facts]:
        await before_asking()
        return await ask(model, toolbox.specs, conversation, journal, settings.context_tokens)

    for round_ in range(1, limits.rounds + 1):
        if tokens >= limits.tokens:
            raise limits.exceeded("tokens", "The number of tokens")
        reply = await journal.effect(journal.key(round_), action, act, repeatable=True)
        tokens += reply.usage.input_tokens + reply.usage.output_tokens

        if reply.stop == "refusal":
            message = f"The model refused the task. {reply.text}".strip()
            raise SkillyardError("model_refused", message, "Put it in other words.")
        if not reply.calls:
            answer = await _answer(reply, journal)
            if submissions is None:
                return answer
            await submissions.remind(round_)
            continue

        allowed = reply.calls[: limits.tool_calls - calls]
        results = await _run_calls(toolbox, journal.key(round_), reply, allowed)
        if submissions and await submissions.accepts(round_, zip(allowed, results, strict=True)):
            return submissions.value
        calls += len(reply.calls)
        disclosed += sum(len(result.text.encode()) for result in results)
        if calls > limits.tool_calls:
            raise limits.exceeded("tool_calls", "The number of tool calls")
        if disclosed > limits.disclosed_bytes:
            raise limits.exceeded("disclosed_bytes", "What the tools showed the model")

    raise limits.exceeded("rounds", "The number of rounds")


async def _run_calls(
    toolbox: RunToolbox, round_: str, reply: AssistantMessage, calls: tuple[ToolCall, ...]
) -> list[ToolResult]:
    """Run a reply's calls in order. Neighbours that are independent run at the same time."""

    async def run(position: int, call: ToolCall) -> ToolResult:
        if reply.stop == "length" and position == len(reply.calls):
            return await toolbox.refuse(f"{round_}.{position}", call, _CUT)
        return await toolbox.call(f"{round_}.{position}", call)

    results = []
    for together, steps in groupby(enumerate(calls, 1), lambda s: toolbox.is_independent(s[1])):
        if not together:
            results += [await run(*step) for step in steps]
            continue
        # If one must wait for a person, the others still settle first.
        for outcome in await asyncio.gather(
            *(run(*step) for step in steps), return_exceptions=True
        ):
            if isinstance(outcome, BaseException):
                raise outcome
            results.append(outcome)
    return results


async def _answer(reply: AssistantMessage, journal: Journal) -> str:
    if reply.stop == "length":
        await journal.warn("The answer was cut at the model's token limit.")
    elif not reply.text.strip():
        await journal.warn("The model ended without an answer.")
    return reply.text
