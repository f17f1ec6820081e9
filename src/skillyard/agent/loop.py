"""One turn: ask the model, run its calls, repeat.

Every step is an effect keyed by its position, so a resumed run goes through this same code from
the top. Steps that had settled give their recorded results, and the run goes on where it stopped.
"""

from collections.abc import Sequence

from skillyard.core.events import ModelCall, TextDelta
from skillyard.core.limits import Limits
from skillyard.core.messages import AssistantMessage, Message
from skillyard.models.model import Model, Request
from skillyard.storage.journal import Facts, Journal
from skillyard.tools.toolbox import Toolbox

_CUT = "Your reply was cut at the token limit, so this call did not run. Make it smaller."


async def converse(
    model: Model,
    toolbox: Toolbox,
    journal: Journal,
    system: str,
    history: Sequence[Message],
    limits: Limits,
) -> AssistantMessage:
    """Go on from `history` until the model answers. Raises `limit` when it takes too much."""
    messages = list(history)
    calls = disclosed = 0

    async def ask() -> tuple[AssistantMessage, Facts]:
        request = Request(system, messages, toolbox.specs)
        return await model.respond(request, lambda text: journal.announce(TextDelta(text))), ()

    for round_ in range(1, limits.rounds + 1):
        reply = await journal.effect(f"{round_}", ModelCall(model.name), ask, repeatable=True)
        messages.append(reply)
        if not reply.calls:
            return reply

        for position, call in enumerate(reply.calls, 1):
            calls += 1
            if calls > limits.tool_calls:
                raise limits.exceeded("tool_calls", "The number of tool calls")
            if reply.stop == "length" and position == len(reply.calls):
                result = await toolbox.refuse(f"{round_}.{position}", call, _CUT)
            else:
                result = await toolbox.call(f"{round_}.{position}", call)
            messages.append(result)
            disclosed += len(result.text.encode())
            if disclosed > limits.disclosed_bytes:
                raise limits.exceeded("disclosed_bytes", "What the tools showed the model")

    raise limits.exceeded("rounds", "The number of rounds")
