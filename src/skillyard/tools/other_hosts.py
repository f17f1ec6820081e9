"""Tells a skill that was written for another host what its tools are called here. No I/O."""

import re
from collections.abc import Collection, Iterable

_OURS = {
    "Read": "read_file",
    "Write": "write_file",
    "Edit": "edit_file",
    "MultiEdit": "edit_file",
    "NotebookEdit": "edit_file",
    "Glob": "list_files",
    "LS": "list_files",
    "Grep": "bash",
    "Bash": "bash",
    "BashOutput": "process",
    "KillShell": "process",
    "Skill": "skill_read_instructions",
    "Task": "delegate",
    "Agent": "delegate",
    "AskUserQuestion": "ask_user",
    "WebFetch": "web_fetch",
    "WebSearch": None,
    "TodoWrite": None,
    "mcp__*": "mcp_call",
}
_WORD = re.compile(r"(`?)\b([A-Z][A-Za-z]+)\b(`|\(|\** tool\b)?")
_IS_COMPOUND = re.compile(r".+[a-z][A-Z]")


def tool_names_note(text: str, allowed_tools: Iterable[str], offered: Collection[str]) -> str:
    """Return one line on the other hosts' tools that a skill names, or "" if it names none."""
    named = {tool.partition("(")[0] for tool in allowed_tools}
    for before, word, after in _WORD.findall(text):
        # `Read` and `Task` are also ordinary words, so they count only when written as a tool.
        if (before and after) or after.endswith("tool") or _IS_COMPOUND.match(word):
            named.add(word)
    if "mcp__" in text or any(name.startswith("mcp__") for name in named):
        named.add("mcp__*")
    foreign = {name: ours for name, ours in _OURS.items() if name in named and name not in offered}
    parts = []
    if known := [f"for {name} use {ours}" for name, ours in foreign.items() if ours in offered]:
        parts.append(", ".join(known))
    if lacking := [name for name, ours in foreign.items() if ours not in offered]:
        parts.append(f"this run has no {' or '.join(lacking)}")
    return f"Tools in Skillyard: {'; '.join(parts)}." if parts else ""
