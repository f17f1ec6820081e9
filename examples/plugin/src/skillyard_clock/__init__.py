"""An example plugin: a tool for time zones, whose rules a model only half remembers."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from skillyard.plugin import Plugin, tool


@tool(read_only=True)
def convert_time(time: str, from_zone: str, to_zone: str) -> list[str]:
    """Convert a local time, such as 2026-03-09T09:00, between zones such as Europe/Berlin.

    There are two answers for a time in the hour that repeats when the clocks go back.
    """
    local, source, target = datetime.fromisoformat(time), ZoneInfo(from_zone), ZoneInfo(to_zone)
    if local.tzinfo:
        raise ValueError("give the time without an offset, since from_zone sets it")
    moments = sorted({local.replace(tzinfo=source, fold=fold).astimezone(UTC) for fold in (0, 1)})
    if moments[0].astimezone(source).replace(tzinfo=None) != local:
        raise ValueError(f"the clocks in {from_zone} skip {time}")
    return [moment.astimezone(target).isoformat() for moment in moments]


plugin = Plugin(tools=[convert_time])
