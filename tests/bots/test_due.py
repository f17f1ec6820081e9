"""When schedules are due, through clock changes and after an outage. The clock is an argument."""

import random
from datetime import date, datetime, timedelta
from itertools import islice, pairwise, takewhile
from zoneinfo import ZoneInfo, available_timezones

import pytest

from skillyard.bots.schedules import catch_up, next_after, shown
from skillyard.bots.times import parse_timing

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
YEAR = [date(2027, 1, 1) + timedelta(days) for days in range(365)]
# Changes at midnight, into the next day, by half an hour, by two hours, and none.
AWKWARD = [
    *("America/New_York", "Europe/Berlin", "Europe/Dublin", "America/Havana", "America/Santiago"),
    *("Africa/Cairo", "Asia/Beirut", "America/Nuuk", "Australia/Lord_Howe", "Antarctica/Troll"),
    *("Pacific/Chatham", "America/St_Johns", "Pacific/Kiritimati", "UTC"),
]
OTHERS = sorted(name for name in available_timezones() - {*AWKWARD} if "/" in name)
ZONES = AWKWARD + random.Random(7).sample(OTHERS, 45)


def ms(text, zone="UTC"):
    time = datetime.fromisoformat(text)
    return int(time.replace(tzinfo=time.tzinfo or ZoneInfo(zone)).timestamp()) * 1000


def wall(instant, zone):
    return datetime.fromtimestamp(instant // 1000, ZoneInfo(zone))


def timing(zone, now, **given):
    return parse_timing(**{"at": None, "every": None, "cron": None} | given, tz=zone, now=now)


def firings(parsed, after):
    while (after := next_after(parsed, after)) is not None:
        yield after


def between(parsed, after, until):
    return list(takewhile(lambda due: due <= until, firings(parsed, after)))


def upcoming(zone, start, count, **given):
    now = ms(start, zone)
    return [shown(due, zone)[5:] for due in islice(firings(timing(zone, now, **given), now), count)]


def changes(zone):
    """Each change of the year, as its instant and the wall time amid those it skips or repeats."""
    for day in range(ms("2027-01-01"), ms("2028-01-01"), DAY):
        before, after = wall(day, zone).utcoffset(), wall(day + DAY, zone).utcoffset()
        if before != after:
            quarters = range(day, day + DAY + 1, 15 * MINUTE)
            at = next(each for each in quarters if wall(each, zone).utcoffset() == after)
            yield at, (wall(at, "UTC") + (before + after) / 2).time()


@pytest.mark.parametrize("zone", ZONES)
def test_a_daily_job_fires_once_on_each_day_of_a_year_at_rising_times(zone):
    chance = random.Random(zone)
    anytime = datetime.min + timedelta(minutes=chance.randrange(24 * 60))
    moved_by_a_change = {time for _, time in changes(zone)}
    for time in {anytime.time(), *moved_by_a_change}:
        now = ms(f"2026-12-31 {time}", zone)
        for given in ({"cron": f"{time.minute} {time.hour} * * *"}, {"every": "1d"}):
            daily = timing(zone, now, **given)
            due = list(islice(firings(daily, now), len(YEAR)))
            assert all(earlier < later for earlier, later in pairwise([now, *due]))
            assert [wall(each, zone).date() for each in due] == YEAR
            for each in due:
                if wall(each, zone).time() != time:  # only where the clock jumps over it
                    assert wall(each - 1000, zone).utcoffset() < wall(each + 1000, zone).utcoffset()
            # A worker may ask at any moment, such as in the second showing of an hour.
            for at, _ in changes(zone):
                for asked in (at + chance.randrange(-2 * HOUR, 2 * HOUR) for _ in range(10)):
                    assert next_after(daily, asked) == next(each for each in due if each > asked)


@pytest.mark.parametrize("zone", AWKWARD[:-2])
def test_a_job_for_every_hour_fires_whenever_the_clock_shows_its_minute(zone):
    (one, _), *others = changes(zone)
    for at in (one, *(at for at, _ in others)):
        minutes = range(at - 4 * HOUR + MINUTE, at + 4 * HOUR + 1, MINUTE)
        for field, wanted in (("*/20", {0, 20, 40}), ("45", {45})):
            hourly = timing(zone, at, cron=f"{field} * * * *")
            expected = [each for each in minutes if wall(each, zone).minute in wanted]
            assert between(hourly, at - 4 * HOUR, at + 4 * HOUR) == expected


def test_a_skipped_time_fires_at_the_jump_and_a_repeated_one_the_first_time_round():
    assert upcoming("America/New_York", "2027-03-13 12:00", 2, cron="30 2 * * *") == [
        "03-14T03:00:00-04:00",
        "03-15T02:30:00-04:00",
    ]
    assert upcoming("America/New_York", "2027-11-06 12:00", 2, cron="30 1 * * *") == [
        "11-07T01:30:00-04:00",
        "11-08T01:30:00-05:00",
    ]


def test_an_interval_of_days_whose_first_firing_is_skipped_keeps_its_time_of_day():
    assert upcoming("Europe/Berlin", "2027-03-27 02:30", 2, every="1d") == [
        "03-28T03:00:00+02:00",
        "03-29T02:30:00+02:00",
    ]


def test_an_interval_of_hours_keeps_its_length_through_a_change():
    assert upcoming("Europe/Berlin", "2027-10-31 01:30", 3, every="1h") == [
        "10-31T02:30:00+02:00",
        "10-31T02:30:00+01:00",
        "10-31T03:30:00+01:00",
    ]


def test_an_interval_counts_from_when_it_was_made_however_late_a_firing_is():
    now = ms("2027-01-01")
    every = timing("UTC", now, every="10m")
    assert next_after(every, now - DAY) == now + 10 * MINUTE
    assert catch_up(every, now + 10 * MINUTE, now + 17 * MINUTE) == (0, now + 20 * MINUTE)


@pytest.mark.parametrize("given", [{"every": "3653d"}, {"cron": "0 0 29 2 *"}])
def test_firings_end_before_the_calendar_does(given):
    *_, last = firings(timing("UTC", ms("2027-01-01"), **given), ms("7900-01-01"))
    assert "8000" < shown(last, "UTC") < "9999"


@pytest.mark.parametrize(
    ("given", "skipped", "following"),
    [
        ({"at": "2027-01-01 09:00"}, 0, None),
        ({"cron": "0 9 * * *"}, 365, "2028-01-02 09:00"),
        ({"cron": "* * * * *"}, 365 * 1440 + 12 * 60 - 1, "2028-01-01 12:01"),
        ({"every": "1s"}, 365 * 86_400 + 12 * 3600 - 1, "2028-01-01 12:00:01"),
        ({"every": "1w"}, 51, "2028-01-07"),
    ],
)
def test_after_a_year_off_one_firing_catches_up_and_the_rest_are_counted(given, skipped, following):
    zone = "Europe/Berlin"
    made, back = ms("2027-01-01", zone), ms("2028-01-01 12:00", zone)
    parsed = timing(zone, made, **given)
    expected = (skipped, following and ms(following, zone))
    assert catch_up(parsed, next_after(parsed, made), back) == expected


@pytest.mark.parametrize("zone", AWKWARD[:-2])
def test_the_skips_of_an_outage_over_a_change_are_the_firings_that_it_missed(zone):
    chance = random.Random(zone)
    crons = ["15,45 * * * *", "0,30 0-3,23 * * *", "0 0 * * 0,6", "30 23 * * *"]
    for at, _ in changes(zone):
        for given in [*({"cron": each} for each in crons), {"every": "1d"}, {"every": "7h"}]:
            for reach in (2 * HOUR, 4 * DAY):
                made = at - DAY - chance.randrange(reach)
                parsed = timing(zone, made, **given)
                due = next_after(parsed, made)
                back = max(due, at + chance.randrange(reach))
                expected = (len(between(parsed, due, back)), next_after(parsed, back))
                assert catch_up(parsed, due, back) == expected
