"""Reads times, spans and cron expressions as people type them."""

import re
from datetime import datetime

from skillyard.bots.schedules import UNIT_SECONDS, cron_invalid, next_after, shown
from skillyard.bots.zones import DAY_SECONDS, instant_of, local_zone, zone_named
from skillyard.core.clock import Cron, Every, Once, Timing
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.text import shorten

_LONGEST_SPAN_SECONDS = 3653 * DAY_SECONDS
_YEARS = range(1970, 3000)

# Units are in lower case only: to many people 1M is a month.
_PART = r"([0-9]{1,20}) ?(w(?:eeks?)?|d(?:ays?)?|h(?:ours?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)"
_ISO = re.compile(
    r"(?P<date>\d{4}-\d\d-\d\d)"
    r"(?:[T ](?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d{1,9})?)?)"
    r" ?(?P<offset>Z|UTC|[+-]\d\d(?::?[0-5]\d)?)?)?",
    re.ASCII,
)
_DAY_OR_MONTH_FIRST = re.compile(r"\d\d?([/.-])\d\d?(\1\d{2,4})?(?![\d:])")
_TIME_FIX = "Write it as '2027-03-01 09:00', '2027-03-01T09:00:00+01:00' or 'in 10m'."


def parse_timing(
    *, at: str | None, every: str | None, cron: str | None, tz: str | None, now: int
) -> Timing:
    choices = {"at": at, "every": every, "cron": cron}
    given = {field: text for field, text in choices.items() if text is not None}
    if len(given) != 1:
        problem = f"{' and '.join(given)} do not go together" if given else "No time was given"
        raise bad_input("timing_invalid", f"{problem}.", "Give exactly one of at, every and cron.")
    [(field, text)] = given.items()
    zone = local_zone(now) if tz is None else tz.strip()
    if field == "at":
        if (due := parse_time(text, zone, now, "at")) <= now:
            fix = f"It is now {shown(now, zone)}. Give a later time, or one such as 'in 10m'."
            raise bad_input("time_invalid", f"at: {shown(due, zone)} is in the past.", fix)
        return Once(due, zone)
    if field == "every":
        zone_named(zone)
        # Counted from now, not from the first firing, whose time of day a clock change may move.
        return Every(parse_span(text, "every"), _whole_second(now), zone)
    timing = Cron(" ".join(text.split()), zone)
    if next_after(timing, now) is None:
        raise cron_invalid(timing, "never fires")
    return timing


def parse_time(text: str, zone: str, now: int, field: str) -> int:
    """Parse an instant, which may be past. `zone` applies to a time that has no offset."""
    clock, words = zone_named(zone), " ".join(text.split())
    if words.lower() == "now":
        return now
    if words.lower().startswith("in "):
        return _whole_second(now) + parse_span(words[3:], field) * 1000
    if _DAY_OR_MONTH_FIRST.match(words):
        raise _time_invalid(field, text, "is ambiguous: the day or the month could be first")
    if not (parts := _ISO.fullmatch(words.upper())):
        raise _time_invalid(field, text, "is not a date and time")
    hour, rest, offset = parts["hour"] or "0", parts["rest"] or ":00", parts["offset"] or ""
    try:
        time = datetime.fromisoformat(
            f"{parts['date']}T{hour:0>2}{rest}{offset}".replace("UTC", "Z")
        )
    except ValueError:
        raise _time_invalid(field, text, "is not on the calendar or the clock") from None
    if time.year not in _YEARS:
        raise _time_invalid(field, text, f"is not in the years {_YEARS[0]} to {_YEARS[-1]}")
    return instant_of(time.replace(tzinfo=None), time.tzinfo or clock)


def parse_span(text: str, field: str) -> int:
    """Parse a span such as 30d or 1h30m into seconds. `field` names it in an error."""
    words = " ".join(text.split())
    if re.fullmatch(rf"(?:{_PART} ?)+", words):
        seconds = sum(int(n) * UNIT_SECONDS[unit[0]] for n, unit in re.findall(_PART, words))
        if 1 <= seconds <= _LONGEST_SPAN_SECONDS:
            return seconds
        problem = "is not between 1 second and 10 years"
    else:
        problem = "is not a span of time"
    fix = "Use whole numbers with s, m, h, d or w, as in 30s, 10m or 1h30m."
    raise bad_input("span_invalid", f"{field}: {shorten(text, 60)!r} {problem}.", fix)


def _whole_second(ms: int) -> int:
    """Round up, so that a due time is exactly what is shown, and never early."""
    return ms + -ms % 1000


def _time_invalid(field: str, text: str, problem: str) -> SkillyardError:
    return bad_input("time_invalid", f"{field}: {shorten(text, 60)!r} {problem}.", _TIME_FIX)
