"""`Skillyard.sessions`: conversations, each with its workspace."""

import asyncio
import builtins
from collections.abc import Callable

import msgspec

from skillyard.core.paths import this_project
from skillyard.core.results import RunResult
from skillyard.runtime.blocking import block_on
from skillyard.runtime.options import Host
from skillyard.runtime.summary import summarize
from skillyard.runtime.wiring import session_folder
from skillyard.sandbox.beneath import remove_tree
from skillyard.storage.ledger import Ledger, SessionInfo


class SessionTurn(RunResult, frozen=True, kw_only=True):
    task: str


class Session(msgspec.Struct, frozen=True):
    session_id: str
    runs: list[SessionTurn]


class Sessions:
    def __init__(self, host: Callable[[], Host]) -> None:
        self._host = host

    def list(self, limit: int = 50, *, here: bool = False) -> builtins.list[SessionInfo]:
        """The one used last comes first. `here` keeps to conversations in this project."""
        return block_on(self._host().ledger.sessions(limit, this_project() if here else None))

    def show(self, session_id: str) -> Session:
        return block_on(_read(self._host().ledger, session_id))

    def delete(self, session_id: str) -> None:
        """Its runs and its private workspace. Delivered files stay, and blobs go with `gc`."""
        block_on(_delete(self._host().ledger, session_id))


async def _read(ledger: Ledger, session_id: str) -> Session:
    turns = []
    for info in await ledger.runs_of(session_id):
        events = await ledger.events(info.run_id)
        result = summarize(info.run_id, session_id, info.status, events)
        fields = {name: getattr(result, name) for name in RunResult.__struct_fields__}
        turns.append(SessionTurn(task=events[0].data.job.title, **fields))
    return Session(session_id, turns)


async def _delete(ledger: Ledger, session_id: str) -> None:
    await ledger.require_session(session_id)
    async with ledger.lease(session_id):
        await ledger.delete_session(session_id)
        await asyncio.to_thread(remove_tree, session_folder(session_id))
