"""`Skillyard.schedules`: tasks that a worker runs later."""

import asyncio
import builtins
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Unpack, cast

import msgspec

from skillyard.bots import schedules
from skillyard.bots.manifest import check_id
from skillyard.bots.notices import Notice
from skillyard.bots.webhook import WEBHOOK_SECRET, check_webhook
from skillyard.core.aio import blocking
from skillyard.core.clock import now_ms
from skillyard.core.errors import Failure, SkillyardError, bad_input, check_count, did_you_mean
from skillyard.core.events import VERSION, Plan, Webhook
from skillyard.core.metadata import Metadata
from skillyard.core.results import Status
from skillyard.core.states import state_of
from skillyard.core.text import some_of
from skillyard.runtime import idempotency
from skillyard.runtime.bot_lookup import bot_of_schedule, find_bot, managed_bot
from skillyard.runtime.inputs import listed
from skillyard.runtime.pin_skills import bind_skills
from skillyard.runtime.preflight import redactor_for, with_trusted_secrets
from skillyard.runtime.request import TaskOptions, admit, check_options, given_session, turn_for
from skillyard.runtime.schedule_notices import read_notices
from skillyard.runtime.services import Services
from skillyard.storage import deliveries, queue
from skillyard.storage.ledger import new_id
from skillyard.storage.schedules import ScheduleRows, Stored

_ONLY_NAMES = (
    "A schedule stores no header's value, so its worker needs {} in its own `headers` setting,"
    " beside the same model and base URL."
)


class LastRun(msgspec.Struct, frozen=True):
    run_id: str
    status: Status
    at: str
    error: Failure | None
    webhook: str | None
    """The outcome of posting its result to the schedule's webhook."""


class Schedule(msgspec.Struct, frozen=True):
    schedule_id: str
    bot: str
    prompt: str
    when: str
    """Its timing, in words."""
    next_run_at: str | None
    """None if it will not fire again."""
    paused: str | None
    """Why it is paused: `by_user`, `failing`, `bot_removed` or `imported`. None if it is not."""
    last_run: LastRun | None
    skipped: int
    """How many times it was due, and no run was started."""
    notices: list[Notice]
    """Problems that keep it from doing its job. Empty if all is well."""
    metadata: Metadata
    timing: dict[str, str]
    """The options that give its timing: one of `at`, `every` and `cron`, and `tz`."""
    model: str | None
    """The model of its next run. None if its bot was removed."""
    keeps_model: bool
    """Whether the schedule names that model itself, and so does not follow its bot's."""
    skills: list[str]


class AddedSchedule(Schedule, frozen=True):
    warnings: list[str]
    """The warnings that a run with its options would have now."""


class Schedules:
    """Manages tasks that a worker runs later, once or repeatedly.

    Each schedule belongs to a bot. With no `bot`, an id is looked up in the default bot, and then
    in all the others.
    """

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
        replace: bool = False,
        idempotency_key: str | None = None,
        webhook: str | None = None,
        webhook_secret: str = WEBHOOK_SECRET,
        **options: Unpack[TaskOptions],
    ) -> AddedSchedule:
        """Schedule a task. Give one of `at`, `every` and `cron`.

        Each run gets this Skillyard's settings as they are now, and reads its `files` when it
        starts. `webhook_secret` names the variable that holds the webhook's signing secret.
        `replace` replaces the bot's schedule with this id, and keeps its last run and whether it is
        paused. A repeated `idempotency_key` gives the same schedule.
        """
        from skillyard.bots.times import parse_timing

        services, now = self._services(), now_ms()
        if replace and schedule_id is None:
            fix = "Name it with --id (in Python, schedule_id)."
            raise bad_input("usage", "There is no id of a schedule to replace.", fix)
        if schedule_id is None and idempotency_key is not None:
            schedule_id = idempotency.id_for("sch", services.ledger.scope, idempotency_key)
        schedule_id = new_id("sch") if schedule_id is None else schedule_id
        check_id("id", schedule_id)
        check_options("schedules.add", options, TaskOptions)
        if isinstance(options.get("files"), Mapping):
            message = "A schedule reads its files each time that it fires, so they cannot be bytes."
            raise bad_input("file_invalid", message, "Give their paths.")
        job = await turn_for(prompt, options, services.settings.limits)
        schedules.check_prompt(job.prompt, services.settings.limits)
        request = ""
        if idempotency_key is not None:
            asked = idempotency_key, at, every, cron, tz, webhook, webhook_secret
            request = idempotency.schedule_request(services, job, options, *asked)
        if made := await _made_by(services, idempotency_key, schedule_id, request):
            return made
        timing = parse_timing(at=at, every=every, cron=cron, tz=tz, now=now)
        redactor = redactor_for(await with_trusted_secrets(services))
        if webhook is not None:
            check_webhook(webhook, webhook_secret)
            if redactor.text(webhook) != webhook:
                message = "The webhook's URL holds the value of a secret, and a schedule stores it."
                raise bad_input("secret_invalid", message, "Rely on the post's signature instead.")
        session = await given_session(services, options)
        about = await services.ledger.sessions.find(session) if session else None
        if about and not about.bot:
            message = f"A schedule is a bot's, and session {session} belongs to none."
            raise bad_input("bot_mismatch", message, "Name a session that was begun with --bot.")
        found = await find_bot(services, options.get("bot") or (about.bot if about else None))
        bot = found.name
        # Check it as a run is checked, to refuse now what would fail later.
        async with services.ledger.blobs.in_use():
            run = await admit(
                services,
                session,
                schedules.EACH_RUN,
                job,
                options | {"bot": bot},
                inherits_out=False,
            )
            await asyncio.to_thread(
                bind_skills, run.started, run.catalog, (), services.ledger.blobs
            )
        if run.started.workspace and any(given.sha256 for given in run.started.inputs):
            message = "Each run would add another copy of the -f files to the workspace."
            raise bad_input("workspace_invalid", message, "Move them into it, or drop --workspace.")
        plan = Plan(
            VERSION,
            now,
            timing,
            redactor.fact(run.asked),
            tuple(map(_absolute, listed(cast(Any, options.get("files", ()))))),
            session or None,
            bool(options.get("model")),
            Webhook(webhook, webhook_secret) if webhook else None,
            needs_manifest=found.digest is not None,
            request=request,
        )
        row = Stored(
            services.ledger.scope.key, bot, schedule_id, plan, schedules.next_after(timing, now)
        )
        if not await _rows(services).add(row, replacing=replace):
            if made := await _made_by(services, idempotency_key, schedule_id, request):
                return made  # by the same request, sent twice at once
            raise schedules.id_taken(schedule_id)
        fields = msgspec.structs.asdict(await _as_stored(services, row))
        headers = ", ".join(run.started.settings.headers)
        warnings = [*run.warnings, _ONLY_NAMES.format(headers)] if headers else run.warnings
        return AddedSchedule(**fields, warnings=warnings)

    async def aedit(
        self,
        schedule_id: str,
        *,
        bot: str | None = None,
        prompt: str | None = None,
        at: str | None = None,
        every: str | None = None,
        cron: str | None = None,
        tz: str | None = None,
        model: str | None = None,
    ) -> Schedule:
        """Change a schedule's task, time or model, and keep everything else.

        With `model=""`, it uses its bot's model, or else this Skillyard's.
        """
        from skillyard.runtime import schedule_edits

        services, row, now = self._services(), await self._find(schedule_id, bot), now_ms()
        given = {"at": at, "every": every, "cron": cron, "tz": tz}
        timing = {name: text for name, text in given.items() if text is not None}
        plan = schedule_edits.with_timing(row.plan, timing, now)
        next_at = None if plan is row.plan else schedules.next_after(plan.timing, now)
        if prompt is not None:
            plan = await schedule_edits.with_prompt(services, plan, prompt)
        if model is not None:
            owner = await bot_of_schedule(services, row)
            plan = await schedule_edits.with_model(services, plan, owner, model)
        await _rows(services).edit(row, plan, next_at)
        return await _as_stored(services, row)

    async def ashow(self, schedule_id: str, *, bot: str | None = None) -> Schedule:
        """Return a schedule, with its next time, its last run and its notices."""
        return await _as_stored(self._services(), await self._find(schedule_id, bot))

    async def ahas_more_rights(self, schedule_id: str, *, bot: str | None = None) -> bool:
        """Whether a schedule's runs have rights that this Skillyard's own runs lack.

        For a schedule that will not fire again, its files and webhook count as such rights, since
        an edit would bring them back into use.
        """
        from skillyard.admin import rights

        services, row = self._services(), await self._find(schedule_id, bot)
        plan = row.plan
        if row.next_at is not None:
            plan = msgspec.structs.replace(plan, files=(), webhook=None)
        own = rights.within_host(services, plan.run).settings
        named = rights.named_by(plan.run.settings) - rights.named_by(own)
        return bool(named or rights.rights_of_plan(services, plan, own.model))

    async def alist(self, *, bot: str | None = None, all: bool = False) -> builtins.list[Schedule]:
        """List one bot's schedules, or with `all` those of every bot."""
        services = self._services()
        rows = await _rows(services).of(None if all else await _owner(services, bot))
        notices = await read_notices(services.ledger)
        return [await _summary(services, row, notices) for row in rows]

    async def anotices(self) -> builtins.list[Notice]:
        """List the problems that keep any bot's schedules from doing their job."""
        return await read_notices(self._services().ledger)

    async def anext(
        self, schedule_id: str, *, bot: str | None = None, after: str | None = None, count: int = 5
    ) -> builtins.list[str]:
        """List the next times at which a schedule fires, from now or from `after`."""
        from skillyard.bots.times import parse_time

        check_count("count", count, most=10_000)
        timing = (await self._find(schedule_id, bot)).plan.timing
        at = now_ms() if after is None else parse_time(after, timing.zone, now_ms(), "after")
        times: builtins.list[str] = []
        while len(times) < count and (at := schedules.next_after(timing, at) or 0):
            times.append(schedules.shown(at, timing.zone))
        return times

    async def aremove(self, schedule_id: str, *, bot: str | None = None) -> None:
        """Delete a schedule. A run that it has already started continues."""
        await _rows(self._services()).remove((await self._find(schedule_id, bot)).bot, schedule_id)

    async def apause(self, schedule_id: str, *, bot: str | None = None) -> Schedule:
        """Stop a schedule from firing, and keep it."""
        services, row = self._services(), await self._find(schedule_id, bot)
        await _rows(services).pause(row.bot, schedule_id)
        return await _as_stored(services, row)

    async def aresume(self, schedule_id: str, *, bot: str | None = None) -> Schedule:
        """Let a paused schedule fire again, and forget its failures.

        If it is overdue, it runs once to catch up.
        """
        services, row = self._services(), await self._find(schedule_id, bot)
        await bot_of_schedule(services, row)
        await _rows(services).resume(row.bot, schedule_id)
        return await _as_stored(services, row)

    async def ahas_worker(self) -> bool:
        """Whether a worker is running. Without one, no schedule fires."""
        return await self._services().ledger.database.is_held(queue.WORKER)

    async def _find(self, schedule_id: str, bot: str | None) -> Stored:
        """Find a schedule by id. Other bots are searched too, unless a bot is named or managed."""
        services = self._services()
        rows, name = _rows(services), await _owner(services, bot)
        if row := await rows.find(name, schedule_id):
            return row
        if bot or managed_bot():
            listing = f"`skillyard schedule list --bot {name}` shows them."
            return await schedules.require(rows, name, schedule_id, listing)
        of_every_bot = await rows.of(None)
        found = [row for row in of_every_bot if row.schedule_id == schedule_id]
        if len(found) > 1:
            bots = some_of(sorted(row.bot for row in found))
            message = f"Several bots have a schedule '{schedule_id}': {bots}."
            raise bad_input("schedule_ambiguous", message, "Name one with --bot (in Python, bot).")
        if not found:
            hint = did_you_mean(schedule_id, [row.schedule_id for row in of_every_bot])
            fix = f"{hint}`skillyard schedule list --all` shows them."
            raise bad_input("schedule_not_found", f"There is no schedule '{schedule_id}'.", fix)
        return found[0]

    add = blocking(aadd)
    edit = blocking(aedit)
    show = blocking(ashow)
    list = blocking(alist)
    notices = blocking(anotices)
    next = blocking(anext)
    remove = blocking(aremove)
    pause = blocking(apause)
    resume = blocking(aresume)
    has_more_rights = blocking(ahas_more_rights)
    has_worker = blocking(ahas_worker)


async def _owner(services: Services, bot: str | None) -> str:
    """Resolve a bot's name. A removed bot counts, for as long as it has schedules."""
    return bot if bot and await _rows(services).of(bot) else (await find_bot(services, bot)).name


async def _made_by(
    services: Services, key: str | None, schedule_id: str, request: str
) -> AddedSchedule | None:
    """Find the schedule that an identical request made. Raise if the key was used for another."""
    if key is None:
        return None
    for row in await _rows(services).of(None):
        if (row.schedule_id, row.plan.request) == (schedule_id, request):
            fields = msgspec.structs.asdict(await _as_stored(services, row))
            return AddedSchedule(**fields, warnings=[])
        if row.schedule_id == idempotency.id_for("sch", services.ledger.scope, key):
            raise idempotency.conflict(row.schedule_id)
    return None


async def _as_stored(services: Services, row: Stored) -> Schedule:
    """Describe a schedule as it is stored now."""
    row = await _rows(services).find(row.bot, row.schedule_id) or row
    return await _summary(services, row, await read_notices(services.ledger))


async def _summary(services: Services, row: Stored, notices: list[Notice]) -> Schedule:
    ledger, timing, last = services.ledger, row.plan.timing, None
    if row.last_run and (events := await ledger.events(row.last_run)):  # unless it was deleted
        info, state = await ledger.run(row.last_run), state_of(events)
        posted = await deliveries.outcome_of(ledger.database, info.run_id)
        error = state.retry.error if state.retry else state.error
        last = LastRun(info.run_id, info.status, info.created_at, error, posted)
    return Schedule(
        schedule_id=row.schedule_id,
        bot=row.bot,
        prompt=row.plan.run.job.title,
        when=schedules.describe(timing),
        next_run_at=None if row.next_at is None else schedules.shown(row.next_at, timing.zone),
        paused=row.paused or None,
        last_run=last,
        skipped=row.skipped,
        notices=[n for n in notices if (n.bot, n.schedule_id) == (row.bot, row.schedule_id)],
        metadata=row.plan.run.metadata,
        timing=schedules.as_options(timing),
        model=await _model_of(services, row),
        keeps_model=row.plan.keeps_model,
        skills=list(row.plan.run.skills),
    )


async def _model_of(services: Services, row: Stored) -> str | None:
    with suppress(SkillyardError):
        bot, run = await bot_of_schedule(services, row), row.plan.run
        return (None if row.plan.keeps_model or run.own_model else bot.model) or run.settings.model
    return None


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _rows(services: Services) -> ScheduleRows:
    return ScheduleRows(services.ledger.database, services.ledger.scope)
