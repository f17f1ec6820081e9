"""Announces a model's reasoning as live `thinking` events."""

from typing import Self

from skillyard.core.events import Thinking
from skillyard.models.model import on_thinking
from skillyard.storage.journal import Journal


class Thoughts:
    """Listens to the model call in its `with` block. Hidden reasoning gives one empty event."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._held, self._has_begun = journal, "", False

    def __enter__(self) -> Self:
        self._token = on_thinking.set(self._hear)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        on_thinking.reset(self._token)
        if kind is None:
            self.flush()

    def flush(self) -> None:
        """Announce the end that was held back, since it might have begun a secret."""
        if held := self._held:
            self._held = ""
            self._journal.announce(Thinking(held))

    def _hear(self, piece: str) -> None:
        ready, self._held = self._journal.redactor.split(self._held + piece)
        if ready or not self._has_begun:
            self._has_begun = True
            self._journal.announce(Thinking(ready))
