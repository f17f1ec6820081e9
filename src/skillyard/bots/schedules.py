"""Works out when a schedule is due and what it missed, and checks a new one."""

import re
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from typing import TYPE_CHECKING

import msgspec

from skillyard.bots.manifest import check_id
from skillyard.bots.zones import DAY_SECONDS, instant_of, local, showings, wall_at, zone_named
from skillyard.core.clock import Cron, Every, Once, Timing
from skillyard.core.errors import SkillyardError, bad_input, did_you_mean
from skillyard.core.events import RunStarted
from skillyard.core.limits import Limits
from skillyard.core.text import shorten
from skillyard.storage.schedules import ScheduleRows, Stored

if TYPE_CHECKING:
    from cronsim import CronSim

EACH_RUN = "$RUN"
"""At the end of a plan's `out_dir`, it stands for each run's id."""
UNIT_SECONDS = {"w": 7 * DAY_SECONDS, "d": DAY_SECONDS, "h": 3600, "m": 60, "s": 1}
_HORIZON = 200 * 10**12  # past the year 8000, and short of where `datetime` ends
_CRON_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_LONGEST_CRON = 500
_DAY = timedelta(days=1)
_DAY_NUMBERS = {name: n for n, name in enumerate(("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"))}
_DAY_NUMBERS |= {str(n): n for n in range(8)}


def next_after(timing: Timing, after: int) -> int | None:
    """Return the first due time that is strictly later, if there is one."""
    if after > _HORIZON:
        return None
    match timing:
        case Once():
            return timing.at if timing.at > after else None
        case Every():
            return _firing(timing, _fired_by(timing, after) + 1)
        case Cron():
            return _CronTimes(timing).first_after(after)


def catch_up(timing: Timing, due: int, now: int) -> tuple[int, int | None]:
    """Return how many due times in (due, now] are skipped, and the first one after them."""
    following = next_after(timing, due)
    if following is None or following > now:
        return 0, following
    match timing:
        case Once():
            skipped = 1
        case Every():
            skipped = _fired_by(timing, now) - _fired_by(timing, due)
        case Cron():
            skipped = _CronTimes(timing).count(due, now)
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


def as_options(timing: Timing) -> dict[str, str]:
    """Write a timing as it is given: one of `at`, `every` and `cron`, and then `tz`."""
    match timing:
        case Once():
            when = {"at": str(wall_at(timing.at, zone_named(timing.zone)))}
        case Every():
            when = {"every": _span(timing.seconds)}
        case Cron():
            when = {"cron": timing.expression}
    return when | {"tz": timing.zone}


def _firing(every: Every, index: int) -> int:
    """Return firing number `index`, from 1. Whole days keep their time across a clock change."""
    if every.seconds % DAY_SECONDS:
        return every.start + index * every.seconds * 1000
    zone = zone_named(every.zone)
    return instant_of(wall_at(every.start, zone) + timedelta(seconds=index * every.seconds), zone)


def _fired_by(every: Every, instant: int) -> int:
    """Count the firings at or before `instant`."""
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


class _CronTimes:
    """The instants at which a cron expression fires.

    cronsim is asked for wall times only. Given a zone, it answers with a past time from inside a
    repeated hour, and its hourly steps go wrong when a clock moves by half an hour.
    """

    def __init__(self, cron: Cron) -> None:
        from cronsim import CronSimError

        self._zone = zone_named(cron.zone)
        self._fields = _CRON_ALIASES.get(cron.expression.lower(), cron.expression).split()
        if len(cron.expression) > _LONGEST_CRON:
            raise cron_invalid(cron, f"is over {_LONGEST_CRON} characters long")
        if len(self._fields) != 5:
            raise cron_invalid(cron, "does not have five fields")
        self._fields[4] = ",".join(map(_unwrapped, self._fields[4].split(",")))
        try:
            parsed = _cron_walls(self._fields, datetime.min)
        except CronSimError as error:
            raise cron_invalid(cron, f"has a {str(error).lower()}") from None
        self._hours, self._minutes = parsed.hours, parsed.minutes

    def first_after(self, after: int) -> int | None:
        wall = wall_at(after, self._zone)
        # Inside an hour that will be repeated, earlier wall times are still to come.
        wall -= timedelta(milliseconds=showings(wall, self._zone)[-1] - after)
        later: list[int] = []
        for match in _cron_walls(self._fields, wall):
            instants = self._instants(match)
            later += (instant for instant in instants if instant > after)
            if instants and instants[0] > after:
                break
        return min(later, default=None)

    def count(self, after: int, until: int) -> int:
        """Count the firings in (after, until], without listing those of an ordinary whole day."""
        times = [time(hour, minute) for hour in self._hours for minute in self._minutes]
        total = 0
        for day in self._days(after, until):
            start, end = instant_of(day, self._zone), instant_of(day + _DAY, self._zone)
            if after < start and end <= until and end - start == DAY_SECONDS * 1000:
                total += len(times)
            else:
                walls = (datetime.combine(day, each) for each in times)
                total += len({t for w in walls for t in self._instants(w) if after < t <= until})
        return total

    def _days(self, after: int, until: int) -> Iterator[datetime]:
        for day in _cron_walls(["0", "0", *self._fields[2:]], wall_at(after, self._zone) - _DAY):
            if instant_of(day, self._zone) > until:
                return
            yield day

    def _instants(self, wall: datetime) -> tuple[int, ...]:
        """Return when `wall` fires: at each showing if the job is hourly, or else exactly once."""
        if len(self._hours) == 24:
            return showings(wall, self._zone)
        return (instant_of(wall, self._zone),)


def _unwrapped(days: str) -> str:
    """Spell out a range that runs past the week's end, such as FRI-MON, which cronsim refuses."""
    parts = re.fullmatch(r"(\w+)-(\w+)(?:/([1-9]))?", days.upper())
    if not parts or not {parts[1], parts[2]} <= _DAY_NUMBERS.keys():
        return days
    first, last = _DAY_NUMBERS[parts[1]], _DAY_NUMBERS[parts[2]]
    if first <= last:
        return days
    return ",".join(str(day % 7) for day in range(first, last + 8, int(parts[3] or 1)))


def cron_invalid(cron: Cron, problem: str) -> SkillyardError:
    return bad_input(
        "cron_invalid",
        f"cron: {shorten(cron.expression, 60)!r} {problem}.",
        "Give minute, hour, day of month, month and day of week, as in '0 9 * * MON-FRI', "
        "or @hourly, @daily, @weekly, @monthly or @yearly.",
    )


def _cron_walls(fields: list[str], after: datetime) -> "CronSim":
    from cronsim import CronSim

    return CronSim(" ".join(fields), after)


def out_dir_for(run: RunStarted, run_id: str) -> RunStarted:
    """If the output folder is named for a run, or for each, name it for this one."""
    above, _, name = (run.out_dir or "").rpartition("/")
    if name == EACH_RUN or re.fullmatch(r"run_[0-9a-f]{16,}", name):
        return msgspec.structs.replace(run, out_dir=f"{above}/{run_id}")
    return run


def check_prompt(prompt: str, limits: Limits) -> None:
    if not prompt.strip():
        raise bad_input("prompt_missing", "prompt: it is empty.", "Say what to do.")
    if len(prompt.encode()) > limits.remembered_bytes:
        raise limits.exceeded("remembered_bytes", "The prompt")


async def check_free(rows: ScheduleRows, bot: str, schedule_id: str) -> None:
    """Raise if the id is invalid or taken. That of a finished schedule may be used again."""
    check_id("id", schedule_id)
    if (taken := await rows.find(bot, schedule_id)) and taken.next_at is not None:
        raise id_taken(schedule_id)


def id_taken(schedule_id: str) -> SkillyardError:
    message = f"id: there is a schedule '{schedule_id}' already."
    return bad_input(
        "schedule_exists", message, "Choose another id, or replace or remove that one."
    )


async def require(rows: ScheduleRows, bot: str, schedule_id: str, where_to_look: str) -> Stored:
    if row := await rows.find(bot, schedule_id):
        return row
    fix = did_you_mean(schedule_id, [each.schedule_id for each in await rows.of(bot)])
    message = f"The bot '{bot}' has no schedule '{schedule_id}'."
    raise bad_input("schedule_not_found", message, fix + where_to_look)
