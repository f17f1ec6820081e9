"""What is still to be run, of every scope: the plans of schedules, and the runs yet to end."""

import asyncio

from skillyard.core import upgrade
from skillyard.storage.blobs import Blobs
from skillyard.storage.database import Database
from skillyard.storage.rows import select

# One statement, so one instant: a run hands its bundle to a schedule, and that to another run.
_TO_COME = """
    SELECT 0, plan, NULL FROM schedules UNION
    SELECT v, data, blob FROM runs JOIN events ON run = number AND seq = 1
        WHERE status IN ('queued', 'running', 'waiting')
"""


async def skill_bundles(database: Database, blobs: Blobs) -> set[str]:
    def bundle_of(version: int, data: str | None, blob: str) -> str | None:
        text = data or blobs.get(blob)
        run = upgrade.read(version, "run.started", text) if version else upgrade.read_plan(text).run
        return run.skill_bundle

    rows = await select(database, _TO_COME)
    return await asyncio.to_thread(lambda: {found for row in rows if (found := bundle_of(*row))})
