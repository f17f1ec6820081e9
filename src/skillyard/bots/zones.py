"""Finds time zones, and converts between wall-clock times and instants."""

import os
import re
import time
from bisect import bisect_left
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from skillyard.core.errors import SkillyardError, bad_input, did_you_mean
from skillyard.core.text import shorten

DAY_SECONDS = 86_400

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MS = timedelta(milliseconds=1)
_FIX = "Give tz an IANA name, such as Europe/Berlin or UTC."


def zone_named(name: str) -> tzinfo:
    """Find a zone by its IANA name, or by a fixed offset such as `+05:30`."""
    if offset := re.fullmatch(r"([+-])([01][0-9]):([0-5][0-9])", name):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        return timezone(-size if offset[1] == "-" else size)
    if re.fullmatch(r"[\w+-]{1,40}(/[\w+-]{1,40}){0,3}", name, re.ASCII):
        # The lookup reads a file or imports a package, and passes on the faults of both.
        with suppress(KeyError, ValueError, OSError, TypeError):
            return ZoneInfo(name)
    name, known = shorten(name, 60), sorted(available_timezones())
    alike = [each for each in known if f"/{each}".lower().endswith(f"/{name}".lower())]
    hint = did_you_mean(alike[0] if alike else name, known)
    raise bad_input("zone_invalid", f"tz: there is no time zone {name!r}.", hint + _FIX)


def local_zone(now: int) -> str:
    """Name this machine's zone, in a way that means the same to a worker on any machine."""
    with suppress(SkillyardError, KeyError, ValueError, OSError):
        name = _local_name()
        zone_named(name)
        return name
    # A zone with no name can be stored only as a fixed offset, so its clock must never change.
    weeks = (now // 1000 + week * 7 * DAY_SECONDS for week in range(53))
    offset, *others = {time.localtime(week).tm_gmtoff for week in weeks}
    if others:
        raise bad_input("zone_invalid", "tz: this machine's time zone has no name.", _FIX)
    hours, minutes = divmod(abs(offset) // 60, 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}" if offset else "UTC"


def _local_name() -> str:
    # tzlocal reads TZ once, and takes the system's zone when it does not know the value.
    if "TZ" not in os.environ:
        import tzlocal

        return tzlocal.get_localzone_name() or ""
    name = os.environ["TZ"].removeprefix(":")
    if os.path.isabs(name):
        return re.sub(r".*/zoneinfo[^/]*/", "", os.path.realpath(name))
    return name or "UTC"


def local(ms: int, zone: tzinfo) -> datetime:
    return (_EPOCH + ms * _MS).astimezone(zone)


def wall_at(ms: int, zone: tzinfo) -> datetime:
    return local(ms, zone).replace(tzinfo=None, fold=0)


def showings(wall: datetime, zone: tzinfo) -> tuple[int, ...]:
    """Return when the clock shows `wall`: usually once, but twice or never around a change."""
    first, second = _readings(wall, zone)
    if first == second:
        return (first,)
    return (first, second) if first < second else ()


def instant_of(wall: datetime, zone: tzinfo) -> int:
    """Return one instant for `wall`. A later wall time never gives an earlier one.

    A repeated time counts the first time round, and a skipped one as the clock jumps over it.
    """
    first, second = _readings(wall, zone)
    if first <= second:
        return first
    seconds = range(second // 1000, first // 1000 + 1)
    jump = 1000 * seconds[bisect_left(seconds, wall, key=lambda s: wall_at(s * 1000, zone))]
    # Greenland jumps from 23:00 into the next day, which has a firing of its own.
    return jump if wall_at(jump, zone).date() == wall.date() else jump - 1000


def _readings(wall: datetime, zone: tzinfo) -> tuple[int, int]:
    """Return `wall` as an instant, by the offset before a clock change and by the one after."""
    before, after = wall.replace(tzinfo=zone, fold=0), wall.replace(tzinfo=zone, fold=1)
    return (before - _EPOCH) // _MS, (after - _EPOCH) // _MS
