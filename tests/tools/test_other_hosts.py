"""A skill that names another host's tools."""

import pytest

from skillyard.tools.other_hosts import tool_names_note
from tests.support.rig import load

OFFERED = {"read_file", "bash", "delegate", "mcp_call", "Write"}


@pytest.mark.parametrize(
    ("text", "allowed", "note"),
    [
        ("Read the file. Task one: Edit it in Bash.", [], ""),
        (
            "Use `Read`, then the **Task** tool.",
            [],
            "for Read use read_file, for Task use delegate",
        ),
        ("", ["Bash(git:*)", "Write", "Other"], "for Bash use bash"),
        ("Call WebFetch or AskUserQuestion.", [], "this run has no AskUserQuestion or WebFetch"),
        ("Call mcp__db__query.", ["Edit"], "for mcp__* use mcp_call; this run has no Edit"),
    ],
)
def test_only_a_name_that_is_written_as_a_tool_is_translated(text, allowed, note):
    assert tool_names_note(text, allowed, OFFERED) == (note and f"Tools in Skillyard: {note}.")


def test_a_skill_is_told_as_it_loads_what_this_run_has(rig):
    rig.skill("ported", "Ask with AskUserQuestion.", front="allowed-tools: Read\n")
    rig.run(load("ported"))
    assert rig.texts[0].endswith("for Read use read_file; this run has no AskUserQuestion.")
    rig.run(load("ported"), settings={"questions": True})
    assert rig.texts[0].endswith("for Read use read_file, for AskUserQuestion use ask_user.")
