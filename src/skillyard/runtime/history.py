"""What a run needs to know of its session's earlier runs, and a cache of that.

The cache holds only what was read from the ledger, and is checked against the ledger at each use.
So a new turn reads and folds only the runs since the last one, whichever process made them.
"""

import threading
from typing import NamedTuple

import msgspec

from skillyard.agent.conversation import Conversation
from skillyard.core import events as e
from skillyard.core.limits import MIB
from skillyard.storage.ledger import Ledger, Position

CACHED_BYTES = 32 * MIB
"""The most events, measured as JSON, that a cache stands for. The latest session always stays."""

_LASTING = (
    *(e.SkillPinned, e.SkillLoaded, e.SkillReset, e.PackagesAdded, e.PackagesReady),
    *(e.ProcessStarted, e.ProcessEnded, e.MessageAppended, e.FilesChanged, e.RunUndone),
)


class Earlier(msgspec.Struct, frozen=True):
    """A fold of a session's runs. Runs share it, so nothing in it may be changed."""

    starts: dict[str, e.RunStarted] = {}
    """By run id, the oldest first."""
    events: list[e.Event] = []
    """Those whose effect outlasts their run, such as the loading of a skill."""
    conversation: Conversation = msgspec.field(default_factory=Conversation)

    def continued(self, events: list[e.Event]) -> "Earlier":
        starts = {each.run_id: each.data for each in events if isinstance(each.data, e.RunStarted)}
        lasting = [each for each in events if isinstance(each.data, _LASTING)]
        conversation = self.conversation.continued(events)
        return Earlier(self.starts | starts, self.events + lasting, conversation)


class _Entry(NamedTuple):
    earlier: Earlier
    position: Position = Position()
    size: int = 0


class HistoryCache:
    """Keeps the folds of the sessions that were used last. Any thread may use it."""

    def __init__(self) -> None:
        self._entries: dict[tuple[str, str, bool], _Entry] = {}
        self._size, self._lock = 0, threading.Lock()

    async def read(
        self, ledger: Ledger, session_id: str, *, whole: bool = False, before: str = ""
    ) -> Earlier:
        """Fold a session's runs, or those `before` one. A model's turn needs them `whole`."""
        key = (ledger.scope.key, session_id, whole)
        known = self._entries.get(key) or _Entry(Earlier())
        now, is_intact = await ledger.position(session_id, known.position, before)
        if not is_intact:  # one of those runs was resumed, cancelled or deleted since
            known = _Entry(Earlier())
        if now == known.position:
            return known.earlier
        events = await ledger.history(
            session_id, whole=whole, after=known.position.run, until=now.run
        )
        earlier = known.earlier.continued(events)
        self._store(key, _Entry(earlier, now, known.size + len(msgspec.json.encode(events))))
        return earlier

    def _store(self, key: tuple[str, str, bool], entry: _Entry) -> None:
        with self._lock:
            if old := self._entries.pop(key, None):
                self._size -= old.size
            while self._entries and self._size + entry.size > CACHED_BYTES:
                self._size -= self._entries.pop(next(iter(self._entries))).size
            self._entries[key] = entry
            self._size += entry.size
