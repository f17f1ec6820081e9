"""/v1/schedules. With no `bot`, an id is looked up in the default bot, and then in the others."""

from typing import Annotated

import msgspec
from litestar import delete, get, patch, post, put
from litestar.params import FromPath, FromQuery, JSONBody, QueryParameter

from skillyard.api.schedules import AddedSchedule, Schedule
from skillyard.api.yard import Skillyard
from skillyard.server import policy
from skillyard.server.context import Cursor, Limit, Yard, page
from skillyard.server.routes.runs import Key, Task


class ScheduledTask(Task, frozen=True, kw_only=True):
    """Give one of `at`, `every` and `cron`. There is no webhook: a request cannot name a URL."""

    at: str | None = None
    every: str | None = None
    cron: str | None = None
    tz: str | None = None


class NewSchedule(ScheduledTask, frozen=True, kw_only=True):
    id: str | None = None


class ScheduleEdit(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Fields that are left out do not change. A `model` of "" means the bot's or the server's."""

    prompt: str | None = None
    at: str | None = None
    every: str | None = None
    cron: str | None = None
    tz: str | None = None
    model: policy.Name | None = None


class SchedulePage(msgspec.Struct):
    schedules: list[Schedule]
    next_cursor: str | None


class Times(msgspec.Struct):
    times: list[str]


@get("/schedules")
async def list_schedules(
    yard: Yard, bot: FromQuery[str | None] = None, limit: Limit = 50, cursor: Cursor = "0"
) -> SchedulePage:
    """List the schedules of every bot, or of one `bot`."""
    schedules = await yard.schedules.alist(bot=bot, all=bot is None)
    return SchedulePage(*page(schedules, limit, cursor))


@post("/schedules")
async def add_schedule(yard: Yard, data: JSONBody[NewSchedule], key: Key = None) -> AddedSchedule:
    """Schedule a task. Give one of `at`, `every` and `cron`."""
    return await _save(yard, data, data.id, replace=False, key=key)


@put("/schedules/{schedule_id:str}")
async def replace_schedule(
    yard: Yard, schedule_id: FromPath[str], data: JSONBody[ScheduledTask]
) -> AddedSchedule:
    """Add a schedule with this id, or replace it and keep its last run and whether it is paused."""
    return await _save(yard, data, schedule_id, replace=True)


@get("/schedules/{schedule_id:str}")
async def get_schedule(
    yard: Yard, schedule_id: FromPath[str], bot: FromQuery[str | None] = None
) -> Schedule:
    """Get a schedule, with its last run and its notices."""
    return await yard.schedules.ashow(schedule_id, bot=bot)


@patch("/schedules/{schedule_id:str}")
async def edit_schedule(
    yard: Yard,
    schedule_id: FromPath[str],
    data: JSONBody[ScheduleEdit],
    bot: FromQuery[str | None] = None,
) -> Schedule:
    """Change a schedule's task, time or model. One with more rights than the server is refused."""
    old = await yard.schedules.ashow(schedule_id, bot=bot)
    if await yard.schedules.ahas_more_rights(schedule_id, bot=bot):
        message = "That schedule has more rights than this server gives."
        raise policy.forbidden(message, "On the server, `skillyard schedule edit` can change it.")
    policy.check_prompt(yard, data.prompt or "")
    if data.model and data.model != old.model:
        policy.check_model(yard, data.model)
    await _check_room(yard, (old.bot, schedule_id))
    return await yard.schedules.aedit(schedule_id, bot=bot, **msgspec.structs.asdict(data))


@get("/schedules/{schedule_id:str}/next")
async def next_times(
    yard: Yard,
    schedule_id: FromPath[str],
    bot: FromQuery[str | None] = None,
    after: FromQuery[str | None] = None,
    count: Annotated[int, QueryParameter(ge=1, le=100)] = 5,
) -> Times:
    """List the next times at which a schedule fires."""
    return Times(await yard.schedules.anext(schedule_id, bot=bot, after=after, count=count))


@post("/schedules/{schedule_id:str}/pause", status_code=200)
async def pause_schedule(
    yard: Yard, schedule_id: FromPath[str], bot: FromQuery[str | None] = None
) -> Schedule:
    """Stop a schedule from firing, and keep it."""
    await _check_not_imported(yard, schedule_id, bot)
    return await yard.schedules.apause(schedule_id, bot=bot)


@post("/schedules/{schedule_id:str}/resume", status_code=200)
async def resume_schedule(
    yard: Yard, schedule_id: FromPath[str], bot: FromQuery[str | None] = None
) -> Schedule:
    """Let a paused schedule fire again, and forget its failures."""
    await _check_not_imported(yard, schedule_id, bot)
    return await yard.schedules.aresume(schedule_id, bot=bot)


@delete("/schedules/{schedule_id:str}")
async def remove_schedule(
    yard: Yard, schedule_id: FromPath[str], bot: FromQuery[str | None] = None
) -> None:
    """Delete a schedule. Its runs stay."""
    await yard.schedules.aremove(schedule_id, bot=bot)


async def _save(
    yard: Yard,
    data: ScheduledTask,
    schedule_id: str | None,
    *,
    replace: bool,
    key: str | None = None,
) -> AddedSchedule:
    options = data.options(yard)
    replaced = (data.bot or (await yard.bots.ashow()).name, schedule_id) if replace else None
    await _check_room(yard, replaced)
    return await (await policy.narrowed(yard, data, questions=False)).schedules.aadd(
        data.prompt,
        at=data.at,
        every=data.every,
        cron=data.cron,
        tz=data.tz,
        schedule_id=schedule_id,
        replace=replace,
        idempotency_key=key,
        **options,
    )


async def _check_room(yard: Skillyard, replaced: tuple[str, str | None] | None) -> None:
    """Limit the schedules to `queued_runs`, since each could have a run in the queue."""
    others = [
        each
        for each in await yard.schedules.alist(all=True)
        if each.next_run_at and (each.bot, each.schedule_id) != replaced
    ]
    if len(others) >= yard.settings.limits.queued_runs:
        raise yard.settings.limits.exceeded("queued_runs", "The number of schedules")


async def _check_not_imported(yard: Yard, schedule_id: str, bot: str | None) -> None:
    if (await yard.schedules.ashow(schedule_id, bot=bot)).paused == "imported":
        message = "That schedule was imported with more rights than this host gives."
        raise policy.forbidden(message, "Only `skillyard schedule resume` can start it.")
