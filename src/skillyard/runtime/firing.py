"""Turns a schedule that is due into a queued run."""

import msgspec

from skillyard.assistant.due import catch_up, next_after, shown
from skillyard.assistant.manifest import Bot
from skillyard.assistant.narrowing import as_bot
from skillyard.assistant.plans import EACH_RUN, out_dir_for
from skillyard.core import events as e
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.text import counted
from skillyard.runtime.admission import as_restricted_as, for_a_worker, starts_in, with_inputs
from skillyard.runtime.bots import find_bot
from skillyard.runtime.host import Host
from skillyard.runtime.readiness import without_disabled
from skillyard.runtime.starting import join
from skillyard.storage import schedules
from skillyard.storage.faults import StorageFault
from skillyard.storage.finishing import interruptible
from skillyard.storage.ledger import new_id
from skillyard.storage.schedules import FiredAlready, Stored


async def fire(host: Host, row: Stored, now: int) -> str | None:
    """The run's id, or None if another worker was first.

    The run and the schedule's next time are one transaction. A run that cannot be made, as when
    its file is gone, is made as a failed one, so that somebody hears of it.
    """
    plan, due, run_id, session_id = row.plan, row.next_at or now, new_id("run"), new_id("ses")
    zone, blobs = plan.timing.zone, host.ledger.blobs
    skipped, next_at = catch_up(plan.timing, due, now)
    output = await _last_output(host, row)
    fired = e.ScheduleFired(row.schedule_id, due, next_at, zone, skipped, output, plan.webhook)
    missed = f"This run was due at {shown(due, zone)}. Skipped {counted(skipped, 'later time')}."
    warnings = [missed] if skipped else []
    started = _without_disabled(host, out_dir_for(plan.run, EACH_RUN, run_id))
    started = for_a_worker(started, run_id, blobs)
    last: msgspec.Struct = e.RunQueued(background=True)
    async with blobs.in_use():
        try:
            if plan.session:
                await host.ledger.require_session(plan.session)
                session_id = plan.session
                started = as_restricted_as(await starts_in(host, session_id), started, warnings)
            started = as_bot(started, await _bot(host, row), plan.keeps_model, warnings)
            started = await interruptible(with_inputs, started, plan.files, blobs, warnings)
        except StorageFault:
            raise
        except SkillyardError as error:
            started = msgspec.structs.replace(started, bot=e.BotRef(row.bot))
            last = e.RunEnded("failed", error=error.failure)
        try:
            facts = [fired, *map(e.Warned, warnings), last]
            await join(host.ledger, session_id, run_id, started, facts)
        except FiredAlready:
            return None
    return run_id


async def correct(host: Host, row: Stored, now: int) -> None:
    """Bring back a schedule that was fired while the clock was wrongly ahead."""
    events = await host.ledger.trace(row.last_run or "", 1, 1)
    for fired in e.facts_of(events, e.ScheduleFired):
        next_at = next_after(row.plan.timing, min(fired.due_at, now))
        # A clock that reads earlier than the schedule's making is the one that is wrong.
        if next_at and next_at < (row.next_at or 0) and now >= row.plan.made_at:
            await schedules.move(host.ledger.database, row, next_at)


async def _bot(host: Host, row: Stored) -> Bot:
    bot = await find_bot(host, row.bot)
    if row.plan.needs_manifest and not bot.digest:
        message = f"The schedule was made under a manifest for '{bot.name}', which is not here."
        raise bad_input("bot_not_found", message, "Add it, or give the worker its variables.")
    return bot


def _without_disabled(host: Host, run: e.RunStarted) -> e.RunStarted:
    """A plugin that was disabled since the schedule was made is off for it too."""
    if (settings := without_disabled(host, run.settings)) == run.settings:
        return run
    tools = tuple(each.spec.name for each in host.tools if each.spec.name in run.tools)
    return msgspec.structs.replace(run, settings=settings, tools=tools)


async def _last_output(host: Host, row: Stored) -> str:
    """So that a run can tell what has changed. One that failed hands on what it was given."""
    output = ""
    for event in await host.ledger.events(row.last_run or ""):
        match event.data:
            case e.ScheduleFired(output=str(text)) | e.RunEnded("completed", str(text)):
                output = text
            case e.RunEnded("completed", value):
                output = msgspec.json.encode(value).decode()
    most = row.plan.run.settings.limits.recall_chars
    return output if len(output) <= most else f"{output[: most - 1]}…"
