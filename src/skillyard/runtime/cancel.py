"""Cancels a run on request, and the runs that a killed process left in a session."""

import asyncio
from contextlib import suppress

from skillyard.core import events as e
from skillyard.core.clock import now_ms
from skillyard.core.errors import SkillyardError
from skillyard.core.fs.faults import unless_damaged
from skillyard.core.results import ENDED, RunResult
from skillyard.core.states import state_of
from skillyard.runtime.context import processes_of, reopen_journal
from skillyard.runtime.deliver import CANCELLED, cause_of, end_run, is_local, recorder_for
from skillyard.runtime.history import Earlier
from skillyard.runtime.preflight import check_get_secret, scope_secrets
from skillyard.runtime.result import read_result
from skillyard.runtime.services import Services
from skillyard.storage import queue
from skillyard.storage.append import Lease
from skillyard.storage.database import Held
from skillyard.storage.journal import Journal
from skillyard.storage.ledger import Ledger
from skillyard.workspace.store import workspace_store

_WAIT_S = 10
_LOST = "Part of this run's record is lost, so no files were delivered."


async def cancel(services: Services, run_id: str) -> RunResult:
    """Ask the run's owner to cancel it and wait a while, or cancel it here if it has no owner."""
    ledger = services.ledger
    info = await ledger.run(run_id)
    await queue.request_cancel(ledger, run_id)
    for _ in range(int(_WAIT_S / queue.POLL_S)):
        if (info := await ledger.run(run_id)).status in ENDED:
            break
        if (events := await _readable_events(ledger, run_id)) and state_of(events).is_new:
            await queue.leave(ledger, info.session_id, events[-1])
        elif info.status == "running":
            await asyncio.sleep(queue.POLL_S)
        else:
            with suppress(Held):  # whoever took it first will see the request
                async with ledger.lease(info.session_id) as lease:
                    await _cancel(services, lease, run_id)
    if await _readable_events(ledger, run_id):
        return await read_result(ledger, run_id)
    return RunResult(
        run_id=run_id, session_id=info.session_id, status=info.status, warnings=[_LOST]
    )


async def cancel_dead(services: Services, lease: Lease, before: str) -> None:
    """Cancel the session's earlier runs that have lost their owner. Raises `Held` if one waits."""
    for run in await queue.in_session(services.ledger, lease.session_id):
        if run.run_id == before:
            break
        if run.status == "waiting" or (run.status == "queued" and run.background):
            raise Held(lease.session_id)
        await _cancel(services, lease, run.run_id)


async def _cancel(services: Services, lease: Lease, run_id: str) -> None:
    """End a run whose session we hold, and deliver as much of its work as can be reached."""
    ledger, ended = services.ledger, e.RunEnded("cancelled", cleaned=False)
    if (await ledger.run(run_id)).status in ENDED:
        return
    if not await _readable_events(ledger, run_id):
        await lease.insert(run_id, [e.Warned(_LOST), ended], now_ms(), None, durable=True)
        return
    journal = await reopen_journal(ledger, lease, run_id)
    try:
        earlier = await services.history.read(ledger, journal.session_id, before=run_id)
        await _find_secrets(services, journal, earlier)
        opened = await workspace_store(ledger).open(journal, has_bot_lock=False)
    except (SkillyardError, OSError) as error:
        if not is_local(error):
            raise
        warnings = map(e.Warned, [*journal.doubts(), cause_of(error)])
        await journal.append(*warnings, ended, durable=True)
    else:
        held = services.held
        in_use = bool(held and await processes_of(held.open, journal.session_id))
        recorder = await recorder_for(services, journal, opened.workspace)
        await end_run(ledger, journal, opened.workspace, recorder, earlier, None, CANCELLED, in_use)


async def _find_secrets(services: Services, journal: Journal, earlier: Earlier) -> None:
    """Have the journal redact the scope's secrets, or raise: the run's files may hold one."""
    try:
        check_get_secret(services, journal.started)
        runs = [journal.started, *earlier.starts.values()]
        journal.redactor.add(await scope_secrets(services, runs))
    except SkillyardError as error:
        message = f"No files were delivered, since they may hold a secret. {error.message}"
        raise SkillyardError(error.code, message) from None


async def _readable_events(ledger: Ledger, run_id: str) -> list[e.Event]:
    """Return the run's events, or none at all if a blob that holds one is lost."""
    with unless_damaged():
        return await ledger.events(run_id)
    return []
