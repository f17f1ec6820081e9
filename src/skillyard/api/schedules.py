"""`Skillyard.schedules`: tasks for later. A worker is what runs them."""

import asyncio
import builtins
import os
from collections.abc import Callable
from typing import Any, Unpack, cast

import msgspec

from skillyard.bots import schedules
from skillyard.bots.webhook import WEBHOOK_SECRET
from skillyard.core.aio import blocking
from skillyard.core.clock import now_ms
from skillyard.core.errors import Failure, bad_input, check_count, did_you_mean
from skillyard.core.events import VERSION, Plan, RunEnded, Webhook, facts_of
from skillyard.core.results import Status
from skillyard.core.text import some_of
from skillyard.runtime.bot_lookup import find_bot, managed_bot
from skillyard.runtime.inputs import listed
from skillyard.runtime.pin_skills import bind_skills
from skillyard.runtime.preflight import check_and_select_sandbox, redactor_for
from skillyard.runtime.request import TaskOptions, admit, check_options, given_session, turn_for
from skillyard.runtime.services import Services
from skillyard.storage import queue
from skillyard.storage.ledger import new_id
from skillyard.storage.schedules import Pause, ScheduleRows, Stored, delivery_outcome


class LastRun(msgspec.Struct, frozen=True):
    run_id: str
    status: Status
    at: str
    error: Failure | None
    webhook: str | None
    """What became of posting its result."""


class Schedule(msgspec.Struct, frozen=True):
    schedule_id: str
    bot: str
    prompt: str
    when: str
    next_run_at: str | None
    """None once it has no time left."""
    paused: str | None
    """Why: `by_user`, `bot_removed` or `imported`."""
    last_run: LastRun | None
    skipped: int
    """How many of its times have passed with no run of their own."""


class AddedSchedule(Schedule, frozen=True):
    warnings: list[str]
    """Those that a run with its options would have now."""


class Schedules:
    """With no `bot`, each means the default one, or else the only one that has such an id."""

    def __init__(self, services: Callable[[], Services]) -> None:
        self._services = services

    async def aadd(
        self,
        prompt: str,
        *,
        at: str | None = None,
        every: str | None = None,
        cron: str | None = None,
        tz: str | None = None,
        schedule_id: str | None = None,
        webhook: str | None = None,
        webhook_secret: str = WEBHOOK_SECRET,
        **options: Unpack[TaskOptions],
    ) -> AddedSchedule:
        """Each run has this Skillyard's settings as they are now, and its `files` as they are then.

        `webhook_secret` is the name of the variable that holds it.
        """
        from skillyard.bots.schedules import next_after
        from skillyard.bots.times import parse_timing
        from skillyard.bots.webhook import check_webhook

        services, now = self._services(), now_ms()
        schedule_id = new_id("sch") if schedule_id is None else schedule_id
        check_options("schedules.add", options, TaskOptions)
        job = await turn_for(prompt, options, services.settings.limits)
        schedules.check_prompt(job.prompt, services.settings.limits)
        timing = parse_timing(at=at, every=every, cron=cron, tz=tz, now=now)
        if webhook is not None:
            check_webhook(webhook, webhook_secret)
            if redactor_for(services.settings).text(webhook) != webhook:
                message = "The webhook's URL holds the value of a secret, and a schedule stores it."
                raise bad_input("secret_invalid", message, "Rely on the post's signature instead.")
        session = await given_session(services, options)
        last = await services.ledger.last_run(session) if session else None
        if last and not last.bot:
            message = f"A schedule is a bot's, and session {session} belongs to none."
            raise bad_input("bot_mismatch", message, "Name a session that was begun with --bot.")
        found = await find_bot(services, options.get("bot") or (last.bot if last else None))
        bot = found.name
        await schedules.check_free(_rows(services), bot, schedule_id)
        async with (
            services.ledger.blobs.in_use()
        ):  # as for a run: what would fail then is refused now
            run = await admit(services, session, schedules.EACH_RUN, job, options | {"bot": bot})
            await asyncio.to_thread(
                bind_skills, run.started, run.catalog, (), services.ledger.blobs
            )
        await check_and_select_sandbox(services, run.started)
        if run.started.workspace and any(given.sha256 for given in run.started.inputs):
            message = "Each run would add another copy of the -f files to the workspace."
            raise bad_input("workspace_invalid", message, "Move them into it, or drop --workspace.")
        plan = Plan(
            VERSION,
            now,
            timing,
            redactor_for(services.settings).fact(run.asked),
            tuple(map(_absolute, listed(cast(Any, options.get("files", ()))))),
            session or None,
            bool(options.get("model")),
            Webhook(webhook, webhook_secret) if webhook else None,
            needs_manifest=found.digest is not None,
        )
        row = Stored(services.ledger.scope.key, bot, schedule_id, plan, next_after(timing, now))
        await _rows(services).put(row)
        fields = msgspec.structs.asdict(await _shown(services, row))
        return AddedSchedule(**fields, warnings=run.warnings)

    async def alist(self, *, bot: str | None = None, all: bool = False) -> builtins.list[Schedule]:
        """With `all`, those of every bot."""
        services = self._services()
        rows = await _rows(services).of(None if all else await _owner(services, bot))
        return [await _shown(services, row) for row in rows]

    async def anext(
        self, schedule_id: str, *, bot: str | None = None, after: str | None = None, count: int = 5
    ) -> builtins.list[str]:
        """Its times after now, or `after` that one."""
        from skillyard.bots.schedules import next_after, shown
        from skillyard.bots.times import parse_time

        check_count("count", count, most=10_000)
        timing = (await self._find(schedule_id, bot)).plan.timing
        at = now_ms() if after is None else parse_time(after, timing.zone, now_ms(), "after")
        times: builtins.list[str] = []
        while len(times) < count and (at := next_after(timing, at) or 0):
            times.append(shown(at, timing.zone))
        return times

    async def aremove(self, schedule_id: str, *, bot: str | None = None) -> None:
        """A run that it has made goes on."""
        await _rows(self._services()).remove((await self._find(schedule_id, bot)).bot, schedule_id)

    async def apause(self, schedule_id: str, *, bot: str | None = None) -> Schedule:
        return await self._pause(schedule_id, bot, "by_user")

    async def aresume(self, schedule_id: str, *, bot: str | None = None) -> Schedule:
        """If a time passed while it was paused, it catches up with one run."""
        return await self._pause(schedule_id, bot, "")

    async def ahas_worker(self) -> bool:
        return await self._services().ledger.database.is_held(queue.WORKER)

    async def _pause(self, schedule_id: str, bot: str | None, reason: Pause) -> Schedule:
        services, row = self._services(), await self._find(schedule_id, bot)
        await _rows(services).pause(row.bot, schedule_id, reason)
        return await _shown(services, row._replace(paused=reason))

    async def _find(self, schedule_id: str, bot: str | None) -> Stored:
        return await find_schedule(self._services(), schedule_id, bot)

    add = blocking(aadd)
    list = blocking(alist)
    next = blocking(anext)
    remove = blocking(aremove)
    pause = blocking(apause)
    resume = blocking(aresume)
    has_worker = blocking(ahas_worker)


async def find_schedule(services: Services, schedule_id: str, bot: str | None) -> Stored:
    """A deployment that manages a bot means that one, and never another by accident."""
    rows, name = _rows(services), await _owner(services, bot)
    if row := await rows.find(name, schedule_id):
        return row
    if bot or managed_bot():
        listing = f"`skillyard schedule list --bot {name}` shows them."
        return await schedules.require(rows, name, schedule_id, listing)
    everyones = await rows.of(None)
    found = [row for row in everyones if row.schedule_id == schedule_id]
    if len(found) > 1:
        bots = some_of(sorted(row.bot for row in found))
        message = f"Several bots have a schedule '{schedule_id}': {bots}."
        raise bad_input("schedule_ambiguous", message, "Name one with --bot (in Python, bot).")
    if not found:
        hint = did_you_mean(schedule_id, [row.schedule_id for row in everyones])
        fix = f"{hint}`skillyard schedule list --all` shows them."
        raise bad_input("schedule_not_found", f"There is no schedule '{schedule_id}'.", fix)
    return found[0]


async def _owner(services: Services, bot: str | None) -> str:
    """A bot that was removed still has its schedules."""
    return bot if bot and await _rows(services).of(bot) else (await find_bot(services, bot)).name


async def _shown(services: Services, row: Stored) -> Schedule:
    from skillyard.bots.schedules import describe, shown

    ledger, timing, last = services.ledger, row.plan.timing, None
    if row.last_run and (events := await ledger.events(row.last_run)):  # unless it was deleted
        info, ended = await ledger.run(row.last_run), next(facts_of(events, RunEnded), None)
        posted = await delivery_outcome(ledger.database, info.run_id)
        error = ended.error if ended else None
        last = LastRun(info.run_id, info.status, info.created_at, error, posted)
    return Schedule(
        schedule_id=row.schedule_id,
        bot=row.bot,
        prompt=row.plan.run.job.title,
        when=describe(timing),
        next_run_at=None if row.next_at is None else shown(row.next_at, timing.zone),
        paused=row.paused or None,
        last_run=last,
        skipped=row.skipped,
    )


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _rows(services: Services) -> ScheduleRows:
    return ScheduleRows(services.ledger.database, services.ledger.scope)
