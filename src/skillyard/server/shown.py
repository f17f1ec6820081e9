"""Removes the host's settings and folders from the events that clients see."""

from typing import Any

import msgspec
from msgspec.structs import replace

from skillyard.core import events as e
from skillyard.core.jobs import Job
from skillyard.core.metadata import Metadata


class ShownStart(msgspec.Struct):
    job: Job
    inputs: tuple[e.Input, ...]
    skills: tuple[str, ...]
    bot: str | None
    model: str
    metadata: Metadata


class ShownChange(msgspec.Struct):
    model: str


class ShownTrust(msgspec.Struct):
    name: str
    digest: str | None


class ShownSchedule(msgspec.Struct):
    schedule_id: str
    next_at: int


_IN_PLACE_OF: dict[type, type] = {
    e.RunStarted: ShownStart,
    e.RunChanged: ShownChange,
    e.SkillTrusted: ShownTrust,
    e.ScheduleCreated: ShownSchedule,
}
DATA = {name: _IN_PLACE_OF.get(kind, kind) for name, kind in (e.STORED | e.LIVE).items()}
"""The type of the `data` that `shown` gives, for each type of event."""


def shown(event: e.Event) -> e.Event:
    data: Any
    match event.data:
        case e.RunStarted() as run:
            bot, model = run.bot.name if run.bot else None, run.settings.model
            data = ShownStart(run.job, run.inputs, run.skills, bot, model, run.metadata)
        case e.RunChanged(settings=settings):
            data = ShownChange(settings.model)
        case e.SkillTrusted(trust=trust):
            data = ShownTrust(trust.name, trust.digest)
        case e.ScheduleCreated(schedule_id=schedule_id, next_at=next_at):
            data = ShownSchedule(schedule_id, next_at)
        case e.ScheduleFired():
            data = replace(event.data, webhook=None)
        case _:
            return event
    return replace(event, data=data)
