"""What people and bots share in making a schedule, and how one is shown.

When a timing is next due, what it missed, and how both are shown.
"""

from datetime import timedelta

import msgspec

from skillyard.bots.cron import Firings
from skillyard.bots.manifest import check_id
from skillyard.bots.zones import DAY_SECONDS, instant_of, local, wall_at, zone_named
from skillyard.core.clock import Cron, Every, Once, Timing
from skillyard.core.errors import bad_input, did_you_mean
from skillyard.core.events import RunStarted
from skillyard.core.limits import Limits
from skillyard.storage.schedules import ScheduleRows, Stored

EACH_RUN = "$RUN"
"""At the end of a plan's `out_dir`, it stands for each run's id."""
UNIT_SECONDS = {"w": 7 * DAY_SECONDS, "d": DAY_SECONDS, "h": 3600, "m": 60, "s": 1}
_HORIZON = 200 * 10**12  # past the year 8000, and short of where `datetime` ends


def out_dir_for(run: RunStarted, old: str, new: str) -> RunStarted:
    """With `new` as the last part of its output folder, if `old` is that."""
    if run.out_dir and run.out_dir.endswith(f"/{old}"):
        return msgspec.structs.replace(run, out_dir=run.out_dir.removesuffix(old) + new)
    return run


def check_prompt(prompt: str, limits: Limits) -> None:
    if not prompt.strip():
        raise bad_input("prompt_missing", "prompt: it is empty.", "Say what to do.")
    if len(prompt.encode()) > limits.remembered_bytes:
        raise limits.exceeded("remembered_bytes", "The prompt")


async def check_free(rows: ScheduleRows, bot: str, schedule_id: str) -> None:
    """The id of a schedule that has no time left may be used again."""
    check_id("id", schedule_id)
    if (taken := await rows.find(bot, schedule_id)) and taken.next_at is not None:
        message = f"id: there is a schedule '{schedule_id}' already."
        raise bad_input("schedule_exists", message, "Choose another id, or remove that one first.")


async def require(rows: ScheduleRows, bot: str, schedule_id: str, where_to_look: str) -> Stored:
    if row := await rows.find(bot, schedule_id):
        return row
    fix = did_you_mean(schedule_id, [each.schedule_id for each in await rows.of(bot)])
    message = f"The bot '{bot}' has no schedule '{schedule_id}'."
    raise bad_input("schedule_not_found", message, fix + where_to_look)


def next_after(timing: Timing, after: int) -> int | None:
    """The first due time that is strictly later, if there is one."""
    if after > _HORIZON:
        return None
    match timing:
        case Once():
            return timing.at if timing.at > after else None
        case Every():
            return _firing(timing, _fired_by(timing, after) + 1)
        case Cron():
            return Firings(timing).first_after(after)


def catch_up(timing: Timing, due: int, now: int) -> tuple[int, int | None]:
    """On firing for `due`: how many due times in (due, now] are skipped, and the next one."""
    following = next_after(timing, due)
    if following is None or following > now:
        return 0, following
    match timing:
        case Once():
            skipped = 1
        case Every():
            skipped = _fired_by(timing, now) - _fired_by(timing, due)
        case Cron():
            skipped = Firings(timing).count(due, now)
    return skipped, next_after(timing, now)


def shown(ms: int, zone: str) -> str:
    return local(ms, zone_named(zone)).isoformat(timespec="seconds")


def describe(timing: Timing) -> str:
    match timing:
        case Once():
            return f"once at {shown(timing.at, timing.zone)}"
        case Every() if timing.seconds % DAY_SECONDS:
            return f"every {_span(timing.seconds)}"
        case Every():
            wall = wall_at(timing.start, zone_named(timing.zone))
            return f"every {_span(timing.seconds)} at {wall:%H:%M} ({timing.zone})"
        case Cron():
            return f"cron {timing.expression} ({timing.zone})"


def _firing(every: Every, index: int) -> int:
    """The first has index 1. Whole days keep their time of day; other spans keep their length."""
    if every.seconds % DAY_SECONDS:
        return every.start + index * every.seconds * 1000
    zone = zone_named(every.zone)
    return instant_of(wall_at(every.start, zone) + timedelta(seconds=index * every.seconds), zone)


def _fired_by(every: Every, instant: int) -> int:
    """How many firings lie at or before `instant`."""
    # Clock changes move a firing by one interval at most, so this guess is never too high.
    count = max(0, (instant - every.start) // (every.seconds * 1000) - 1)
    while _firing(every, count + 1) <= instant:
        count += 1
    return count


def _span(seconds: int) -> str:
    text = ""
    for unit, size in UNIT_SECONDS.items():
        number, seconds = divmod(seconds, size)
        text += f"{number}{unit}" if number else ""
    return text
