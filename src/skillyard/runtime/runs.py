"""`Skillyard.runs`: the runs in the ledger."""

import builtins
from collections.abc import Callable

from skillyard.core.events import Event
from skillyard.core.results import RunResult
from skillyard.runtime.blocking import block_on
from skillyard.runtime.options import Host
from skillyard.runtime.summary import summarize
from skillyard.storage.ledger import Ledger, RunInfo


class Runs:
    def __init__(self, host: Callable[[], Host]) -> None:
        self._host = host

    def list(self, limit: int = 20) -> builtins.list[RunInfo]:
        """The newest first."""
        return block_on(self._host().ledger.runs(limit))

    def result(self, run_id: str) -> RunResult:
        """As it stands now, whether or not the run has ended."""
        return block_on(_read(self._host().ledger, run_id))[0]

    def events(self, run_id: str) -> builtins.list[Event]:
        return block_on(_read(self._host().ledger, run_id))[1]


async def _read(ledger: Ledger, run_id: str) -> tuple[RunResult, list[Event]]:
    info = await ledger.run(run_id)
    events = await ledger.events(run_id)
    return summarize(run_id, info.session_id, info.status, events), events
