"""Finds the schedules that are not doing their job."""

from collections.abc import Callable

from skillyard.admin.doctor.check import Check, problem
from skillyard.admin.doctor.cluster import found_tables
from skillyard.bots.notices import NO_WORKER
from skillyard.core.errors import SkillyardError
from skillyard.core.paths import data_dir
from skillyard.core.settings import Settings
from skillyard.core.text import counted
from skillyard.runtime.schedule_notices import read_notices
from skillyard.storage import queue
from skillyard.storage.ledger import Ledger
from skillyard.storage.schedules import ScheduleRows


async def examine_schedules(
    settings: Settings, open_ledger: Callable[[], Ledger], so_far: list[Check]
) -> list[Check]:
    """Check the scope's schedules, if there is a store and the checks `so_far` found it sound."""
    faulty = {check.subject for check in so_far if check.status == "problem"}
    has_store = found_tables(so_far) if settings.database else (data_dir() / "ledger.db").exists()
    if not has_store or faulty & {"data", "database", "blobs"}:
        return []
    try:
        return await _examine(open_ledger())
    except SkillyardError as error:
        return [problem("schedule", error)]


async def _examine(ledger: Ledger) -> list[Check]:
    if notices := await read_notices(ledger):
        return [
            Check(
                "schedule", "advice" if each.reason == "missed" else "problem", str(each), each.fix
            )
            for each in notices
        ]
    rows = await ScheduleRows(ledger.database, ledger.scope).of(None)
    if not (pending := sum(row.next_at is not None and not row.paused for row in rows)):
        return []
    if not await ledger.database.is_held(queue.WORKER):
        return [Check("schedule", "advice", *NO_WORKER)]
    return [Check("schedule", "ok", f"A worker is running for {counted(pending, 'schedule')}.")]
