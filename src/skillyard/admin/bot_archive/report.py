"""What an export or an import says about itself."""

from collections.abc import Mapping

import msgspec


class Transferred(msgspec.Struct, frozen=True):
    bot: str
    memories: int
    schedules: int
    sessions: int
    runs: int
    files: int
    paused: dict[str, list[str]]
    """The schedules that an import has paused, each with what it has beyond the host's settings."""
    warnings: list[str]


def report(
    bot: str, counts: Mapping[str, int], paused: dict[str, list[str]], warnings: list[str]
) -> Transferred:
    memories, schedules, sessions, runs, files, links = (
        counts.get(name, 0) for name in ("memory", "schedule", "session", "run", "file", "link")
    )
    return Transferred(bot, memories, schedules, sessions, runs, files + links, paused, warnings)
