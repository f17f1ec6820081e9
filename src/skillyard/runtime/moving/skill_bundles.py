"""Gives a home's unfinished runs and its schedules their skills to take to a worker."""

import asyncio
import os

import msgspec
from msgspec.structs import replace

from skillyard.assistant.plans import EACH_RUN
from skillyard.core.events import RunStarted
from skillyard.core.upgrade import read_plan
from skillyard.runtime.admission import for_a_worker
from skillyard.runtime.repacking import Repacker
from skillyard.storage import event_rows
from skillyard.storage.blobs import Blobs
from skillyard.storage.cluster.loading import Changes
from skillyard.storage.ledger import Ledger
from skillyard.storage.rows import select

_UNFINISHED = f"""
    SELECT number, id, background, {event_rows.COLUMNS} FROM runs JOIN events ON run = number
    WHERE seq = 1 AND status IN ('queued', 'running', 'waiting') ORDER BY number
"""
_SCHEDULES = "SELECT scope, bot, id, plan FROM schedules WHERE next_at IS NOT NULL ORDER BY 1, 2, 3"


async def pack(
    source: Ledger, bucket: Blobs, repacker: Repacker, changes: Changes, warnings: list[str]
) -> None:
    def packed(who: str, run: RunStarted, run_id: str, files: tuple[str, ...] = ()) -> RunStarted:
        gone = [root for root in run.skill_roots if not os.path.isdir(root)]
        if gone:
            warnings.append(f"{who} lacks the skills in {', '.join(gone)}: there is none here.")
        own = [run.workspace, for_a_worker(run, run_id, bucket).out_dir, *files]
        if named := ", ".join(filter(None, dict.fromkeys(own))):
            warnings.append(f"{who} uses {named}, which every worker that may take it must have.")
        has_none = bool(gone) and len(gone) == len(run.skill_roots)
        return replace(run, skill_bundle=None) if has_none else repacker.repacked(run)

    for number, run_id, background, *row in await select(source.database, _UNFINISHED):
        started = event_rows.decode(run_id, row, source.blobs).data
        started = await asyncio.to_thread(packed, run_id, started, run_id)
        started = for_a_worker(started, run_id, bucket) if background else started
        changes.starts[number] = await event_rows.encode(started, bucket)
    for scope, bot, name, text in await select(source.database, _SCHEDULES):
        plan, who = read_plan(text), f"The schedule '{name}' of '{bot}'"
        run = await asyncio.to_thread(packed, who, plan.run, EACH_RUN, plan.files)
        changes.plans[scope, bot, name] = msgspec.json.encode(replace(plan, run=run)).decode()
