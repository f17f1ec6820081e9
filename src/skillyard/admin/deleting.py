"""Deletes sessions: one that a user names, or the old ones that nothing needs any more."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal, TypeAlias

import msgspec

from skillyard.core import chat_history
from skillyard.core.errors import SkillyardError
from skillyard.core.events import RunStarted, facts_of
from skillyard.core.fs.faults import unless_damaged
from skillyard.core.scope import Scope
from skillyard.core.states import started_of, state_of, stopping_limit
from skillyard.storage import spending, sweeping
from skillyard.storage.database import Held
from skillyard.storage.ledger import Ledger
from skillyard.storage.sweeping import Need, OldSession
from skillyard.tools.background import unfinished
from skillyard.tools.processes import evict
from skillyard.workspace.folders import bot_folder, open_lock_name, remove_folders, session_folder
from skillyard.workspace.workspace import Workspace

Reason: TypeAlias = Need | Literal["resumable", "open"]


class Expired(msgspec.Struct):
    """What became of the old sessions. See `GcResult`."""

    sessions: list[str] = []
    undoable: list[str] = []
    kept: dict[Reason, list[str]] = {}
    other_scopes: int = 0
    event_bytes: int = 0
    folder_bytes: int = 0


async def delete_session(ledger: Ledger, session_id: str) -> None:
    """Delete a session's rows and its folder. Raises `Held` while it has a run under way."""
    async with ledger.lease(session_id):
        has_processes = await _prepare(ledger, session_id)
        await ledger.delete_session(session_id)
        folder = session_folder(ledger.blobs, session_id)
        await remove_folders([await evict(folder) if has_processes else folder])


async def expire(ledger: Ledger, before: int, *, all_scopes: bool, dry_run: bool) -> Expired:
    """Delete the ended sessions that were last used before that time, or only say which."""
    from skillyard.workspace.undo.store import has_undo_records

    done, kept = Expired(), defaultdict[Reason, list[str]](list)
    for old in await sweeping.old_sessions(ledger.database, before):
        if not (all_scopes or old.scope == ledger.scope.key):
            done.other_scopes += 1
            continue
        own = Ledger(ledger.database, ledger.blobs, Scope.from_key(old.scope))
        if reason := old.need or await _other_reason_to_keep(own, old.id):
            kept[reason].append(old.id)
            continue
        folder = session_folder(ledger.blobs, old.id)
        is_undoable = await asyncio.to_thread(has_undo_records, folder)
        if not (dry_run or await _delete_rows(own, old)):
            kept["open"].append(old.id)
            continue
        done.sessions.append(old.id)
        done.undoable += [old.id] if is_undoable else []
        done.event_bytes += old.event_bytes
        done.folder_bytes += await remove_folders([folder], dry_run=dry_run)
    done.kept = dict(kept)
    return done


async def forget_typed(ledger: Ledger, sessions: Iterable[str]) -> None:
    """Remove these sessions' prompts from `chat`'s history. Errors must not stop a deletion."""
    prompts = set[str]()
    for session_id in sessions:
        with suppress(SkillyardError):
            history = await ledger.history(session_id, whole=False)
            prompts.update(started.job.title for started in facts_of(history, RunStarted))
    with suppress(OSError):
        await asyncio.to_thread(chat_history.forget, prompts)


async def _other_reason_to_keep(ledger: Ledger, session_id: str) -> Reason | None:
    """Find a reason that only the locks or the events can tell."""
    for name in (session_id, open_lock_name(session_id)):
        if await ledger.database.is_held(name):
            return "open"
    if (last := await ledger.last_run(session_id)) and last.status == "failed":
        with unless_damaged():
            events = await ledger.events(last.run_id)
            if stopping_limit(started_of(events), state_of(events).error):
                return "resumable"
    return None


async def _delete_rows(ledger: Ledger, old: OldSession) -> bool:
    """Delete an old session's rows, unless somebody has just begun to use it."""
    with suppress(Held):
        async with ledger.database.hold(old.id):
            await _prepare(ledger, old.id)
            return await sweeping.delete_if_unused(ledger.database, old)
    return False


async def _prepare(ledger: Ledger, session_id: str) -> bool:
    """Do what needs a session's rows before they go. Returns whether commands may still run."""
    if (last := await ledger.last_run(session_id)) and last.bot:
        # The session may still have skill files linked into its bot's workspace.
        folder = session_folder(ledger.blobs, session_id)
        shared = bot_folder(ledger.blobs, ledger.scope, last.bot)
        with suppress(OSError, SkillyardError):
            await asyncio.to_thread(Workspace(folder, None, ledger.blobs, shared).clean)
    await forget_typed(ledger, [session_id])
    await spending.count_earlier(ledger.database, ledger.blobs, session_id)
    with unless_damaged():
        return bool(unfinished(await ledger.history(session_id, whole=False)))
    return True
