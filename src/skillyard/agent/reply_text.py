"""Passes on a reply's text as it is written, and records it if the call is stopped."""

from asyncio import CancelledError
from contextlib import suppress
from typing import Self

from skillyard.core import events as e
from skillyard.core.fs.faults import StorageFault
from skillyard.models.model import on_discard
from skillyard.storage.journal import Journal


class ReplyText:
    """Listens to the model call in its `async with` block."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._pieces = journal, list[str]()

    async def __aenter__(self) -> Self:
        self._token = on_discard.set(self._discard)
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        on_discard.reset(self._token)
        if kind is CancelledError:  # its end may be the start of a secret
            text, _held = self._journal.redactor.split("".join(self._pieces))
            if text.strip():
                with suppress(StorageFault):  # the next append raises it again
                    await self._journal.append(e.ReplyStopped(text))

    def add(self, text: str) -> None:
        if not e.delegated_by(self._journal.step):  # a subagent's text would pass for the answer
            self._pieces.append(text)
            self._journal.announce(e.TextDelta(text))

    def _discard(self) -> None:
        if self._pieces:
            self._pieces.clear()
            self._journal.announce(e.TextDiscarded())
