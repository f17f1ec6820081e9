"""Tells a model what went wrong in a round, and fails the turn if it keeps going wrong."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from skillyard.agent.calls_in_text import call_in_text
from skillyard.core.errors import SkillyardError
from skillyard.core.messages import AssistantMessage, ToolCall, ToolResult
from skillyard.core.text import shorten
from skillyard.storage.journal import Journal
from skillyard.tools.submit import say_after
from skillyard.tools.toolbox import RunToolbox

_MOST_BAD_REPLIES = 3
_TELL_AT, _STOP_AT = 3, 5
_TIMING = re.compile(
    r"\d\d?:\d\d:\d\d(?:[.,]\d+)?|(?<![\w.])(?:\d+m)?\d+(?:\.\d+)? ?(?:[nµum]?s|sec(?:ond)?s?)\b"
)
_EMPTY = "Your reply was empty, or its call could not be read. Call a tool, or give the answer."
_IN_TEXT = (
    "You wrote a call of {} as text, so nothing ran. Make it as a real tool call. If it was only"
    " an example, say so, and put it in backticks."
)
_REPEATED = (
    "This call of {} has failed {} times in the same way, and will again. Do something else, or"
    " say what stops you."
)


class Corrections:
    """Counts a turn's bad replies and repeated failures. A replay counts them afresh."""

    def __init__(self, toolbox: RunToolbox, journal: Journal) -> None:
        self._tools, self._journal = toolbox.offered, journal
        self._bad_replies = 0
        self._seen: set[tuple[str, bytes, str]] = set()
        self._failures = Counter[tuple[str, bytes, str]]()

    async def rejects(self, round_: int, reply: AssistantMessage) -> bool:
        """Whether the reply is neither a call nor an answer, so that the model is asked again."""
        if reply.stop == "refusal":
            message = f"The model refused the task. {reply.text}".strip()
            raise SkillyardError("model_refused", message, "Put it in other words.")
        written = None if reply.calls else call_in_text(reply.text, self._tools)
        if reply.calls or (reply.text.strip() and not written):
            self._bad_replies = 0
            return False
        self._bad_replies += 1
        failure = None
        if reply.stop == "length" and not written:
            message = "The model reached its token limit before it wrote any answer."
            fix = "Raise the limit with --model-option, or ask for less reasoning."
            failure = SkillyardError("reply_cut", message, fix)
        elif self._bad_replies >= _MOST_BAD_REPLIES:
            what = f"wrote a call of {written} as text" if written else "gave no answer or call"
            message = f"The model {what}, though it was asked {self._bad_replies} times."
            fix = "Check that its server parses this model's tool calls, or use another model."
            failure = SkillyardError("reply_invalid", message, fix)
        await self._correct(round_, _IN_TEXT.format(written) if written else _EMPTY, failure)
        return True

    async def check_calls(self, round_: int, steps: Iterable[tuple[ToolCall, ToolResult]]) -> None:
        """Correct a model that repeats a failing call, with no new result or write in between."""
        failed: dict[tuple[str, bytes, str], str] = {}
        for call, result in steps:
            text = _TIMING.sub("", result.text) if result.is_error else result.text
            step = (call.name, _normalized(call.arguments), text)
            tool = self._tools.get(call.name)
            may_have_written = tool and not (result.is_error or tool.traits.read_only)
            if may_have_written or step not in self._seen:
                self._failures.clear()
            self._seen.add(step)
            if result.is_error and step not in failed:  # the model has not seen this round's yet
                failed[step] = result.text
                self._failures[step] += 1
        if worst := max(failed, key=self._failures.__getitem__, default=None):
            name, count = worst[0], self._failures[worst]
            if count >= _TELL_AT:
                cause = shorten(failed[worst][-300:], 300)
                message = f"The model made the same failing call of {name} {count} times: {cause}"
                fix = "Mend what makes it fail, or use a stronger model."
                failure = SkillyardError("call_repeated", message, fix)
                said = _REPEATED.format(name, count)
                await self._correct(round_, said, failure if count >= _STOP_AT else None)

    async def _correct(self, round_: int, text: str, failure: SkillyardError | None) -> None:
        """Tell the model `text`, or raise `failure`. Neither, if a replay is past this round."""
        journal = self._journal
        if journal.has_begun(journal.key(round_ + 1)):
            return
        if failure:
            raise failure
        await say_after(round_, text, journal)


def _normalized(arguments: str) -> bytes:
    with suppress(ValueError, RecursionError):
        return msgspec.json.encode(msgspec.json.decode(arguments), order="sorted")
    return arguments.encode()
