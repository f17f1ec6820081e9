"""The job of `exec`: one command of a skill, with no model."""

import os
import re
import shlex

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import CommandResult
from skillyard.core.jobs import Exec
from skillyard.core.messages import ToolCall
from skillyard.core.text import some_of
from skillyard.runtime.turn import load_chosen
from skillyard.runtime.wiring import Run
from skillyard.storage.journal import Facts
from skillyard.storage.requests import effect_or_ask
from skillyard.tools.session_skills import Pinned

WORKFLOW_SCRIPT = "scripts/run-workflow.sh"
_INTERPRETERS = {
    ".py": "python",
    ".sh": "bash",
    ".bash": "bash",
    ".rb": "ruby",
    ".pl": "perl",
    **dict.fromkeys((".js", ".mjs", ".cjs", ".ts"), "node"),
}
_SCRIPTS = tuple(_INTERPRETERS)
_CANNOT_EXECUTE = 126


async def execute(run: Run, job: Exec) -> str:
    """What the command printed. A skill with nothing to run gives its instructions."""
    [(name, instructions)] = (await load_chosen(run)).items()
    skill = await run.skills.open(name)
    if not job.argv and WORKFLOW_SCRIPT not in skill.files:
        _require_no_scripts(skill)
        return instructions
    commands, limits = run.commands, run.started.settings.limits
    if commands is None:
        fix = "Turn off read_only, and take bash out of disable_tools."
        raise bad_input("commands_disabled", "The settings allow no commands.", fix)
    argv, variables = (
        (_resolved(run, skill, job.argv), {}) if job.argv else _workflow(run, skill, job)
    )

    async def act() -> tuple[CommandResult, Facts]:
        return await commands.run(argv, name, limits.command_seconds, variables)

    line = shlex.join(job.argv) or WORKFLOW_SCRIPT
    call = ToolCall(
        "exec", "bash", msgspec.json.encode({"command": line, "skill_id": name}).decode()
    )
    if not run.journal.has_begun("exec#1"):
        if refusal := await run.gate.refusal("exec", call):
            raise SkillyardError("denied", refusal)
        await commands.prepare(name)
    result = await effect_or_ask(run.journal, "exec", call, act, CommandResult)
    if result.limit == "command_seconds":
        raise SkillyardError("timeout", result.notes[0], "Allow it more with --timeout.")
    if result.limit:
        raise limits.exceeded(result.limit, "The command")
    if result.exit_code:
        message = f"The command ended with exit code {result.exit_code}."
        notes = [*result.notes, _hint(run, skill, argv, result.exit_code)]
        raise SkillyardError("command_failed", message, " ".join(filter(None, notes)))
    for note in result.notes:
        await run.journal.warn(note)
    return result.stdout


def _hint(run: Run, skill: Pinned, argv: list[str], exit_code: int) -> str:
    """Why a command that names one of the skill's files may have failed to start it."""
    folder, here = run.workspace.skills.root / skill.name, run.workspace.files
    line = " ".join(argv).replace(str(folder), "$SKILL_DIR")
    for word in re.findall(r"[^\s;&|<>()'\"=]+", line):
        path = re.sub(r"^(\.|\$SKILL_DIR|\$\{SKILL_DIR\})/", "", word)
        if path not in skill.files:
            continue
        if not (run.workspace.is_private or word.startswith("$") or here.stat(path)):
            return f"Under --workspace the skill's files are elsewhere: write $SKILL_DIR/{path}."
        program = _INTERPRETERS.get(os.path.splitext(path)[1])
        if exit_code == _CANNOT_EXECUTE and b"#!" not in skill.read(path)[:5]:
            return f"{path} has no #! line, so name what runs it: {program or 'PROGRAM'} {path}."
    return ""


def _require_no_scripts(skill: Pinned) -> None:
    scripts = [
        path for path in skill.files if path.startswith("scripts/") or path.endswith(_SCRIPTS)
    ]
    if scripts:
        raise SkillyardError(
            "entry_point_missing",
            f"Nothing ran, as there is no {WORKFLOW_SCRIPT}. The scripts: {some_of(scripts)}.",
            f"Name a command: skillyard exec {skill.name} -- COMMAND ARG...",
        )


def _resolved(run: Run, skill: Pinned, argv: tuple[str, ...]) -> list[str]:
    """In the user's own folder nothing is lent, so the skill's files are named in full."""
    if run.workspace.is_private:
        return list(argv)
    folder, here = run.workspace.skills.root / skill.name, run.workspace.files
    return [
        str(folder / word)
        if word.removeprefix("./") in skill.files and not here.stat(word)
        else word
        for word in argv
    ]


def _workflow(run: Run, skill: Pinned, job: Exec) -> tuple[list[str], dict[str, str]]:
    """The contract of skills that were written for ksadk."""
    folder, here = run.workspace.skills.root / skill.name, run.workspace.files.root
    variables = {
        "KSADK_WORKFLOW_PROMPT": job.prompt,
        "KSADK_SKILL_WORKDIR": str(here),
        "KSADK_SKILL_OUTPUT_DIR": str(here / "artifacts"),
        "KSADK_SKILL_ROOT_DIR": str(folder),
    }
    script = 'mkdir -p "$KSADK_SKILL_OUTPUT_DIR" && exec bash "$0"'
    return ["bash", "-c", script, str(folder / WORKFLOW_SCRIPT)], variables
