"""Guesses why the command of an `exec` failed, from the files that it names."""

import os
import re
import shlex
import tempfile
from pathlib import Path

from skillyard.core.events import CommandResult
from skillyard.runtime.wiring import Run
from skillyard.tools.session_skills import Pinned

INTERPRETERS = {
    ".py": "python",
    ".sh": "bash",
    ".bash": "bash",
    ".rb": "ruby",
    ".pl": "perl",
    **dict.fromkeys((".js", ".mjs", ".cjs", ".ts"), "node"),
}
_CANNOT_EXECUTE = 126


def hint_for(run: Run, skill: Pinned, argv: list[str], result: CommandResult) -> str:
    line = " ".join(argv).replace(str(run.workspace.skills.root / skill.name), "$SKILL_DIR")
    words = re.findall(r"[^\s;&|<>()'\"=]+", line)
    for word in dict.fromkeys([*argv, *words]):  # an argument may be a name with spaces
        path = re.sub(r"^(\.|\$SKILL_DIR|\$\{SKILL_DIR\})/", "", word)
        if path in skill.files:
            hint = _about_a_script(run, skill, word, path, result.exit_code)
        else:
            hint = _about_a_host_file(run, word, result.stderr)
        if hint:
            return hint
    return ""


def _about_a_script(run: Run, skill: Pinned, word: str, path: str, exit_code: int) -> str:
    if not (run.workspace.is_private or word.startswith("$") or run.workspace.files.stat(path)):
        return f"Under --workspace the skill's files are elsewhere: write $SKILL_DIR/{path}."
    if exit_code == _CANNOT_EXECUTE and b"#!" not in skill.read(path)[:5]:
        program = INTERPRETERS.get(os.path.splitext(path)[1], "PROGRAM")
        return f"{path} has no #! line, so name what runs it: {program} {path}."
    return ""


def _about_a_host_file(run: Run, word: str, stderr: str) -> str:
    path = Path(os.path.abspath(os.path.expanduser(word) if word.startswith("~/") else word))
    # Many a plain word is a folder's name too, so a folder counts only if it was complained of.
    if not (os.path.isfile(path) or (word.strip("./") and word in stderr and os.path.isdir(path))):
        return ""
    here = run.workspace.files.root
    if path.is_relative_to(here) or (not os.path.isabs(word) and os.path.lexists(here / word)):
        return ""
    given = {each.path for each in run.started.inputs}
    for start in range(1, len(path.parts)):
        name = "/".join(path.parts[start:])
        if any(f"{each}/".startswith(f"{name}/") for each in given):
            return f"The command cannot see {word}: it is {name} in the workspace."
    if os.path.isabs(word) and not _is_the_users(path):
        return ""
    return f"The command cannot see {word}: add -f {shlex.quote(word)}, and call it {path.name}."


def _is_the_users(path: Path) -> bool:
    """As against the system's files and programs, which a command does see."""
    is_program = os.path.isfile(path) and os.access(path, os.X_OK)
    places = {Path.cwd(), Path.home(), Path(tempfile.gettempdir())} - {Path("/")}
    return not is_program and any(place in path.parents for place in places)
