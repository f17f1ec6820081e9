"""Decides, round by round, whether a turn that must submit a value is done."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.events import MessageAdded, facts_of
from skillyard.core.messages import ToolCall, ToolResult, UserMessage
from skillyard.storage.journal import Journal
from skillyard.tools.submit import SUBMIT, Submit

Review = Callable[[Any], Awaitable[str | None]]
"""Gives an objection to a value that fits its schema, or None to accept it."""

_MOST_REMINDERS = 2


class Submissions:
    def __init__(
        self,
        submit: Submit,
        journal: Journal,
        review: Review | None = None,
        most_rejections: int | None = None,
    ) -> None:
        self.value: Any = None
        self._submit, self._journal, self._review = submit, journal, review
        self._most_rejections = most_rejections
        self._rejections = self._reminders = 0

    async def accepts(self, round_: int, steps: Iterable[tuple[ToolCall, ToolResult]]) -> bool:
        for call, result in steps:
            if call.name != SUBMIT:
                continue
            if result.is_error:
                self._rejections += 1
                if self._rejections == self._most_rejections:
                    raise _gave_up()
                continue
            self.value = self._submit.prepared(msgspec.json.decode(call.arguments)["value"])
            objection = await self._review(self.value) if self._review else None
            if objection:
                await self._say(round_, objection)
            return objection is None
        return False

    async def remind(self, round_: int) -> None:
        self._reminders += 1
        if self._reminders > _MOST_REMINDERS:
            raise _gave_up()
        await self._say(round_, f"Give the result by calling {SUBMIT}.")

    async def _say(self, round_: int, text: str) -> None:
        """Once, however often the run is resumed."""
        if all(each.after_round != round_ for each in facts_of(self._journal.events, MessageAdded)):
            await self._journal.append(MessageAdded(UserMessage(text), round_))


def _gave_up() -> SkillyardError:
    message = "The model did not submit a value that fits the schema."
    return SkillyardError("output_invalid", message, "Try a simpler schema or a stronger model.")
