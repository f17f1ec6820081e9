"""The instants at which a cron expression fires.

cronsim is asked for wall times only. Given a zone, it answers with a time in the past from inside
a repeated hour, and its steps of an hour lose their place when a clock moves by half of one.
"""

from collections.abc import Iterator
from datetime import datetime, time, timedelta
from typing import TYPE_CHECKING

from skillyard.bots.zones import DAY_SECONDS, instant_of, showings, wall_at, zone_named
from skillyard.core.clock import Cron
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.text import shorten

if TYPE_CHECKING:
    from cronsim import CronSim

_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_LONGEST = 500
_DAY = timedelta(days=1)


class Firings:
    def __init__(self, cron: Cron) -> None:
        from cronsim import CronSimError

        self._zone = zone_named(cron.zone)
        self._fields = _NAMED.get(cron.expression.lower(), cron.expression).split()
        if len(cron.expression) > _LONGEST:
            raise cron_invalid(cron, f"is over {_LONGEST} characters long")
        if len(self._fields) != 5:
            raise cron_invalid(cron, "does not have five fields")
        try:
            parsed = _walls(self._fields, datetime.min)
        except CronSimError as error:
            raise cron_invalid(cron, f"has a {str(error).lower()}") from None
        self._hours, self._minutes = parsed.hours, parsed.minutes

    def first_after(self, after: int) -> int | None:
        wall = wall_at(after, self._zone)
        # Inside an hour that will be repeated, earlier wall times are still to come.
        wall -= timedelta(milliseconds=showings(wall, self._zone)[-1] - after)
        later: list[int] = []
        for match in _walls(self._fields, wall):
            instants = self._instants(match)
            later += (instant for instant in instants if instant > after)
            if instants and instants[0] > after:
                break
        return min(later, default=None)

    def count(self, after: int, until: int) -> int:
        """How many lie in (after, until]. An ordinary whole day is counted without listing it."""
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
        for day in _walls(["0", "0", *self._fields[2:]], wall_at(after, self._zone) - _DAY):
            if instant_of(day, self._zone) > until:
                return
            yield day

    def _instants(self, wall: datetime) -> tuple[int, ...]:
        """A job for every hour keeps its pace through a change. Any other keeps its count."""
        if len(self._hours) == 24:
            return showings(wall, self._zone)
        return (instant_of(wall, self._zone),)


def cron_invalid(cron: Cron, problem: str) -> SkillyardError:
    return bad_input(
        "cron_invalid",
        f"cron: {shorten(cron.expression, 60)!r} {problem}.",
        "Give minute, hour, day of month, month and day of week, as in '0 9 * * MON-FRI', "
        "or @hourly, @daily, @weekly, @monthly or @yearly.",
    )


def _walls(fields: list[str], after: datetime) -> "CronSim":
    from cronsim import CronSim

    return CronSim(" ".join(fields), after)
