"""Tells from an attempt's events whether its model loaded a skill."""

import re
from collections.abc import Collection, Sequence

from skillyard.core.events import Event, Prepared, Settled, SkillLoaded, SkillPinned, facts_of
from skillyard.core.messages import ToolCall, ToolResult

_READERS = ("bash", "read_file")


def triggered(events: Sequence[Event], names: Collection[str]) -> bool:
    """Whether one of these skills was loaded, by the agent or a subagent, and however it ended.

    A skill that a loaded one names is within reach of commands, so its SKILL.md can also be read
    as a plain file.
    """
    if any(each.name in names for each in facts_of(events, SkillLoaded)):
        return True
    pinned = [each for each in facts_of(events, SkillPinned) if each.name in names]
    folders = {re.escape(name) for each in pinned for name in (each.name, each.folder_name)}
    skill_file = re.compile(rf"/({'|'.join(folders)})/SKILL\.md", re.IGNORECASE)
    reads = {
        each.key
        for each in facts_of(events, Prepared)
        if isinstance(call := each.action, ToolCall) and call.name in _READERS
        if folders and skill_file.search(call.arguments)
    }
    return any(
        each.key in reads and isinstance(each.result, ToolResult) and not each.result.is_error
        for each in facts_of(events, Settled)
    )
