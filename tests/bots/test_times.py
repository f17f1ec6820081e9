"""Times, spans, cron expressions and zones as people type them."""

import time
from datetime import datetime

import pytest

from skillyard import SkillyardError
from skillyard.bots.schedules import describe, next_after, shown
from skillyard.bots.times import parse_time, parse_timing

NOW = int(datetime.fromisoformat("2027-01-15T12:00:00Z").timestamp()) * 1000


def timing(*, now=NOW, **given):
    nothing = {"at": None, "every": None, "cron": None, "tz": "Europe/Berlin"}
    return parse_timing(**nothing | given, now=now)


def first(*, now=NOW, **given):
    parsed = timing(now=now, **given)
    return shown(next_after(parsed, now), parsed.zone)


def refusal(**given):
    with pytest.raises(SkillyardError) as caught:
        timing(**given)
    assert caught.value.bad_input
    return caught.value


@pytest.fixture
def set_tz():
    with pytest.MonkeyPatch.context() as patch:
        yield lambda value: (patch.setenv("TZ", value), time.tzset())
    time.tzset()


@pytest.mark.parametrize(
    ("text", "echo"),
    [
        ("2027-03-01 09:00", "2027-03-01T09:00:00+01:00"),
        ("2027-03-01T09:00", "2027-03-01T09:00:00+01:00"),
        (" 2027-03-01  9:00:30 ", "2027-03-01T09:00:30+01:00"),
        ("2027-03-01", "2027-03-01T00:00:00+01:00"),
        ("2027-03-01T09:00Z", "2027-03-01T10:00:00+01:00"),
        ("2027-03-01t09:00:00.000z", "2027-03-01T10:00:00+01:00"),
        ("2027-03-01 09:00 UTC", "2027-03-01T10:00:00+01:00"),
        ("2027-03-01T09:00:00+05:30", "2027-03-01T04:30:00+01:00"),
        ("2027-03-01 09:00 -0800", "2027-03-01T18:00:00+01:00"),
        ("in 10m", "2027-01-15T13:10:00+01:00"),
        ("in 1h30m", "2027-01-15T14:30:00+01:00"),
        ("In 2 days 5 mins", "2027-01-17T13:05:00+01:00"),
    ],
)
def test_a_time_is_understood_in_its_zone_and_echoed_back(text, echo):
    assert first(at=text) == echo
    assert describe(timing(at=text)) == f"once at {echo}"
    assert timing(at=echo) == timing(at=text)


def test_a_time_months_ahead_is_due_then_by_that_days_offset_and_never_again():
    once = timing(at="2027-08-01 09:00")
    due = next_after(once, NOW)
    assert shown(due, "UTC") == "2027-08-01T07:00:00+00:00"
    assert (next_after(once, due - 1), next_after(once, due)) == (due, None)


def test_a_skipped_time_means_the_jump_and_a_repeated_one_its_first_showing():
    assert first(at="2027-03-28 02:30") == "2027-03-28T03:00:00+02:00"
    assert first(at="2027-10-31 02:30") == "2027-10-31T02:30:00+02:00"
    assert first(at="2027-10-31 02:30+01:00") == "2027-10-31T02:30:00+01:00"


@pytest.mark.parametrize("given", [{"at": "in 10s"}, {"every": "10s"}])
def test_a_span_is_never_cut_short_by_rounding(given):
    assert first(now=NOW + 1, **given) == "2027-01-15T13:00:11+01:00"


@pytest.mark.parametrize("text", ["2027-01-15 12:59", "2027-01-15T12:00Z", "2020-01-01", "now"])
def test_a_time_in_the_past_is_refused_with_the_time_now(text):
    error = refusal(at=text)
    assert (error.code, error.message.endswith("is in the past.")) == ("time_invalid", True)
    assert "2027-01-15T13:00:00+01:00" in error.fix


def test_a_time_to_look_from_may_be_past_and_its_errors_name_its_own_field():
    assert parse_time("1970-01-01 01:00", "+01:00", NOW, "after") == 0
    with pytest.raises(SkillyardError, match=r"^after: 'soon'"):
        parse_time("soon", "UTC", NOW, "after")


@pytest.mark.parametrize("text", ["03/04/2027", "3/4/27 09:00", "03.04.2027", "03-04-2027", "3/4"])
def test_a_date_with_the_day_or_the_month_first_is_refused_as_ambiguous(text):
    error = refusal(at=text)
    assert error.message.startswith(f"at: '{text}' is ambiguous")
    assert "2027-03-01 09:00" in error.fix


@pytest.mark.parametrize(
    ("field", "code", "texts"),
    [
        ("at", "time_invalid", ["", "tomorrow", "09:00", "1800000000", "٢٠٢٧-٠٣-٠١", "x" * 9999]),
        ("at", "time_invalid", ["2027-02-30", "2027-03-01 25:00", "2027-03-01 09:00+99:00"]),
        ("at", "time_invalid", ["9999-12-31 23:59", "0001-01-01", "2027-03-01 09:00 PST"]),
        ("at", "span_invalid", ["in 0s", "in -5m", "in 10", "in a while"]),
        ("every", "span_invalid", ["", "0m", "10", "1.5h", "1M", "1y", "999w", "9" * 9999 + "s"]),
        ("cron", "cron_invalid", ["", "* * * *", "* * * * * *", "61 * * * *", "*/0 * * * *"]),
        ("cron", "cron_invalid", ["0 9 * * 8-1", "0 9 * * FRI-MON/0", "0 9 * * SAT-"]),
        ("cron", "cron_invalid", ["@reboot", "0 9 * * FUNDAY", "0 0 30 2 *", "9" * 9999]),
        ("cron", "cron_invalid", ["0 0 */31 * 1#2", "0 0 * * ²L", "0 0 L,1/2/3- * *"]),
    ],
)
def test_what_cannot_be_read_is_refused_in_a_line_that_names_the_field(field, code, texts):
    for text in texts:
        error = refusal(**{field: text})
        assert (error.code, error.message.split(":")[0]) == (code, field), text
        assert len(error.message) < 140


@pytest.mark.parametrize(
    ("days", "fires_on"),
    {
        "SAT-SUN": "Sat Sun",
        "mon-sun": "Mon Tue Wed Thu Fri Sat Sun",
        "FRI-MON": "Mon Fri Sat Sun",
        "6-0": "Sat Sun",
        "6-7": "Sat Sun",
        "7-2": "Mon Tue Sun",
        "SUN-SUN": "Sun",
        "WED,SAT-1": "Mon Wed Sat Sun",
        "THU-TUE/2": "Mon Thu Sat",
    }.items(),
)
def test_a_range_of_days_may_run_past_the_end_of_the_week(days, fires_on):
    week = (NOW + day * 86_400_000 for day in range(7))
    fired = {datetime.fromisoformat(first(now=now, cron=f"0 9 * * {days}")) for now in week}
    assert {f"{each:%a}" for each in fired} == set(fires_on.split())


def test_exactly_one_of_at_every_and_cron_is_needed():
    assert refusal().code == "timing_invalid"
    assert refusal(at="in 1h", cron="@daily").message == "at and cron do not go together."


@pytest.mark.parametrize(
    ("given", "described", "due"),
    [
        ({"every": "90 minutes"}, "every 1h30m", "2027-01-15T14:30"),
        ({"every": "24h"}, "every 1d at 13:00 (Europe/Berlin)", "2027-01-16T13:00"),
        ({"cron": "0  9 * * mon-fri"}, "cron 0 9 * * mon-fri (Europe/Berlin)", "2027-01-18T09:00"),
        ({"cron": "@monthly"}, "cron @monthly (Europe/Berlin)", "2027-02-01T00:00"),
        ({"cron": "0 0 29 2 *"}, "cron 0 0 29 2 * (Europe/Berlin)", "2028-02-29T00:00"),
        ({"cron": "0 0 20 * 0"}, "cron 0 0 20 * 0 (Europe/Berlin)", "2027-01-17T00:00"),
    ],
)
def test_a_repeating_time_is_described_and_first_due_as_asked(given, described, due):
    assert (describe(timing(**given)), first(**given)) == (described, f"{due}:00+01:00")


@pytest.mark.parametrize("given", [{"at": "in 1h"}, {"every": "1h"}, {"cron": "@daily"}])
def test_an_unknown_zone_is_refused(given):
    for name in ("", "Mars/Olympus", "Europe", "../UTC", "zone.tab", "+25:00", "A" * 9999):
        error = refusal(tz=name, **given)
        assert (error.code, error.message[:3]) == ("zone_invalid", "tz:"), name


@pytest.mark.parametrize("name", ["berlin", "Europe/Berln"])
def test_a_zone_that_is_nearly_right_gets_a_hint(name):
    assert "'Europe/Berlin'" in refusal(cron="@daily", tz=name).fix


@pytest.mark.parametrize(
    ("variable", "zone", "offset"),
    [
        ("Asia/Kathmandu", "Asia/Kathmandu", "+05:45"),
        (":America/New_York", "America/New_York", "-05:00"),
        ("", "UTC", "+00:00"),
        ("IST-5:30", "+05:30", "+05:30"),
        ("ABC3", "-03:00", "-03:00"),
    ],
)
def test_with_no_zone_the_local_one_is_used_and_kept_by_name(set_tz, variable, zone, offset):
    set_tz(variable)
    assert timing(cron="@daily", tz=None).zone == zone
    assert first(at="2027-03-01 09:00", tz=None) == f"2027-03-01T09:00:00{offset}"


def test_a_local_zone_with_clock_changes_and_no_name_asks_for_one(set_tz):
    set_tz("CET-1CEST,M3.5.0,M10.5.0/3")
    assert refusal(cron="@daily", tz=None).message == "tz: this machine's time zone has no name."
