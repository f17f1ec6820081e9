"""Fires the schedules that are due, by queuing their runs."""

import logging

import msgspec

from skillyard.bots.manifest import as_bot
from skillyard.bots.schedules import catch_up, next_after, out_dir_for, shown
from skillyard.core import events as e
from skillyard.core.aio import interruptible
from skillyard.core.errors import SkillyardError
from skillyard.core.fs.faults import StorageFault
from skillyard.core.text import counted
from skillyard.runtime.bot_lookup import bot_of_schedule
from skillyard.runtime.pin_skills import skill_source, with_trust
from skillyard.runtime.preflight import without_disabled
from skillyard.runtime.request import as_restricted_as, for_a_worker, starts_in, with_inputs
from skillyard.runtime.services import Services
from skillyard.runtime.start import join
from skillyard.storage import schedules
from skillyard.storage.ledger import new_id
from skillyard.storage.schedules import FiredAlready, Stored

log = logging.getLogger("skillyard.worker")


async def fire(services: Services, row: Stored, now: int) -> str | None:
    """Queue a schedule's run. Return its id, or None if another worker fired it first.

    The run and the schedule's next time are written in one transaction. A run that cannot start, as
    when its file is gone, is stored as a failed run, so that its owner is told.
    """
    plan, due, run_id, session_id = row.plan, row.next_at or now, new_id("run"), new_id("ses")
    zone, blobs = plan.timing.zone, services.ledger.blobs
    skipped, next_at = catch_up(plan.timing, due, now)
    output = await _last_output(services, row)
    fired = e.ScheduleFired(
        row.schedule_id, due, next_at, zone, skipped, output, plan.webhook, plan.is_follow_up
    )
    missed = f"This run was due at {shown(due, zone)}. Skipped {counted(skipped, 'later time')}."
    warnings = [missed] if skipped else []
    started = _without_disabled(services, out_dir_for(plan.run, run_id))
    started = _without_questions(for_a_worker(started, run_id, blobs))
    last: msgspec.Struct = e.RunQueued(background=True)
    async with blobs.in_use():
        try:
            if plan.session:
                await services.ledger.require_session(plan.session)
                session_id = plan.session
                started = as_restricted_as(await starts_in(services, session_id), started, warnings)
            bot = await bot_of_schedule(services, row)
            started = as_bot(started, bot, plan.keeps_model, warnings)
            catalog = await interruptible(skill_source(blobs).catalog_of, started)
            started = await interruptible(with_trust, started, catalog, services.trust)
            started = await interruptible(with_inputs, started, plan.files, blobs, warnings)
        except StorageFault:
            raise
        except SkillyardError as error:
            started = msgspec.structs.replace(started, bot=e.BotRef(row.bot))
            last = e.RunEnded("failed", error=error.failure)
        try:
            facts = [fired, *map(e.Warned, warnings), last]
            await join(services.ledger, session_id, run_id, started, facts)
        except FiredAlready:
            return None
    log.info("%s: fired by the schedule '%s' of '%s'", run_id, row.schedule_id, row.bot)
    return run_id


async def correct_clock(services: Services, row: Stored, now: int) -> None:
    """Move a schedule's next time back, if it last fired while the clock was wrongly ahead."""
    events = await services.ledger.trace(row.last_run or "", 1, 1)
    for fired in e.facts_of(events, e.ScheduleFired):
        next_at = next_after(row.plan.timing, min(fired.due_at, now))
        # If it is now earlier than when the schedule was made, it is today's clock that is wrong.
        if next_at and next_at < (row.next_at or 0) and now >= row.plan.made_at:
            await schedules.move(services.ledger.database, row, next_at)


def _without_disabled(services: Services, run: e.RunStarted) -> e.RunStarted:
    """Remove the plugins that were disabled after the schedule was made."""
    if (settings := without_disabled(services, run.settings)) == run.settings:
        return run
    tools = tuple(each.spec.name for each in services.tools if each.spec.name in run.tools)
    return msgspec.structs.replace(run, settings=settings, tools=tools)


def _without_questions(run: e.RunStarted) -> e.RunStarted:
    """Turn questions off, since nobody is present when a schedule fires."""
    settings = msgspec.structs.replace(run.settings, questions=False)
    return msgspec.structs.replace(run, settings=settings)


async def _last_output(services: Services, row: Stored) -> str:
    """Return the output of the last run that completed, so the next can tell what has changed."""
    output = ""
    for event in await services.ledger.events(row.last_run or ""):
        match event.data:
            case e.ScheduleFired(output=str(text)) | e.RunEnded("completed", str(text)):
                output = text
            case e.RunEnded("completed", value):
                output = msgspec.json.encode(value).decode()
    most = row.plan.run.settings.limits.recall_chars
    return output if len(output) <= most else f"{output[: most - 1]}…"
