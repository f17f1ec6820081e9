"""The job of `exec`: one command of a skill, with no model, and a hint if it fails."""

import os
import re
import shlex
import tempfile
from collections.abc import Iterable
from pathlib import Path

import msgspec

from skillyard.core.code import script_in
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import CommandResult
from skillyard.core.fs.tree import files_of
from skillyard.core.jobs import Exec
from skillyard.core.messages import ToolCall
from skillyard.core.text import some_of
from skillyard.runtime.context import RunContext
from skillyard.runtime.jobs.turn import load_chosen
from skillyard.runtime.streams import Relay, Streams
from skillyard.skills.agent_plugin import session_folders
from skillyard.skills.case_files import case_files
from skillyard.skills.index import Entry
from skillyard.storage.journal import Facts
from skillyard.tools.paging import head_and_tail
from skillyard.tools.session_skills import Pinned
from skillyard.tools.shadowing import Shadowing
from skillyard.tools.tool import Traits

WORKFLOW_SCRIPT = "scripts/run-workflow.sh"
_NAME_A_COMMAND = "Name a command: skillyard exec {} -- COMMAND ARG..."
_PASSED_ON = "All of it was passed on."
INTERPRETERS = {
    ".py": "python",
    ".sh": "bash",
    ".bash": "bash",
    ".rb": "ruby",
    ".pl": "perl",
    **dict.fromkeys((".js", ".mjs", ".cjs", ".ts"), "node"),
}
_CANNOT_EXECUTE, _NOT_FOUND = 126, 127


async def execute(run: RunContext, job: Exec) -> str:
    """Run the command and return its output. A skill with no scripts gives its instructions."""
    [(name, instructions)] = (await load_chosen(run)).items()
    skill = await run.skills.open(name)
    if not job.argv and WORKFLOW_SCRIPT not in skill.files:
        _require_no_scripts(skill)
        return instructions
    commands, limits = run.tools.commands, run.started.settings.limits
    if commands is None:
        fix = "Turn off read_only, and take bash out of disable_tools."
        raise bad_input("commands_disabled", "The settings allow no commands.", fix)
    if job.argv:
        argv, variables = _resolved(run, skill, job.argv), dict[str, str]()
    else:
        argv, variables = _workflow_script(run, skill, job)

    streams = run.services.streams
    relay = Relay(streams, run.journal.redactor)

    async def act() -> tuple[CommandResult, Facts]:
        if job.stdin and not streams.stdin:
            message = "The command's standard input was not stored, so it cannot be run from here."
            raise SkillyardError("stdin_not_stored", message, "Run exec again, with that input.")
        async with relay.connected() as live:
            result, facts = await commands.run(argv, name, limits.command_seconds, variables, live)
        return _for_the_ledger(result, streams, limits.shown_bytes), facts

    arguments = {"command": shlex.join(job.argv) or WORKFLOW_SCRIPT, "skill_id": name}
    piped = {"stdin": True} if job.stdin else {}  # whoever approves it must know: it may be code
    call = ToolCall("exec", "bash", msgspec.json.encode({**arguments, **piped}).decode())
    traits = Traits(begins_itself=True)
    result = await run.tools.gate.effect("exec", call, act, traits, manual_result=CommandResult)
    if relay.failure:
        raise relay.failure
    if result.limit == "command_seconds":
        fix = "Allow it more with --timeout, or the setting limits.command_seconds."
        raise SkillyardError("timeout", result.notes[0], fix)
    if result.limit:
        raise limits.exceeded(result.limit, "The command")
    if result.exit_code:
        message = f"The command ended with exit code {result.exit_code}."
        notes = [*result.notes, _hint_for(run, skill, argv, result)]
        raise SkillyardError("command_failed", message, " ".join(filter(None, notes)))
    for note in result.notes:
        await run.journal.warn(note)
    return result.stdout


def _for_the_ledger(result: CommandResult, streams: Streams, most: int) -> CommandResult:
    """Keep only the two ends of a stream that was passed on, or each pipe would fill the disk."""
    passed_on = (name for name in ("stdout", "stderr") if getattr(streams, name))
    ends = {name: head_and_tail(getattr(result, name), most, _PASSED_ON) for name in passed_on}
    return msgspec.structs.replace(result, **ends)


def check_command(job: Exec, skill: Entry) -> None:
    """Refuse an `exec` with nothing to run, before there is a run. Blocks on the disk."""
    if job.argv or job.prompt or os.path.isfile(os.path.join(skill.path, WORKFLOW_SCRIPT)):
        return
    files = dict(files_of(Path(skill.path), []))
    hidden = case_files(files, lambda name: files[name].read_bytes())
    if scripts := _scripts(sorted(files.keys() - hidden)):
        message = f"There is nothing to run. The scripts of {skill.name}: {some_of(scripts)}."
        raise bad_input("usage", message, _NAME_A_COMMAND.format(skill.name))


def _scripts(files: Iterable[str]) -> list[str]:
    endings = tuple(INTERPRETERS)
    return [path for path in files if path.startswith("scripts/") or path.endswith(endings)]


def _require_no_scripts(skill: Pinned) -> None:
    if scripts := _scripts(skill.files):
        raise SkillyardError(
            "entry_point_missing",
            f"Nothing ran, as there is no {WORKFLOW_SCRIPT}. The scripts: {some_of(scripts)}.",
            _NAME_A_COMMAND.format(skill.name),
        )


def _folder_of(run: RunContext, skill: Pinned) -> Path:
    return run.workspace.skills.root / session_folders(skill.name, skill.files)[1]


def _resolved(run: RunContext, skill: Pinned, argv: tuple[str, ...]) -> list[str]:
    """Give a skill's file its full path if the workspace lacks it, or has a namesake script."""
    workspace, script = run.workspace, script_in(argv)
    folder = _folder_of(run, skill)
    namesakes = Shadowing(skill, workspace).namesakes

    def resolved(index: int, word: str) -> str:
        path = os.path.normpath(word)
        is_absent = path in skill.files and not (workspace.is_private or workspace.files.stat(path))
        return str(folder / path) if is_absent or (index == script and path in namesakes) else word

    return [resolved(index, word) for index, word in enumerate(argv)]


def _workflow_script(run: RunContext, skill: Pinned, job: Exec) -> tuple[list[str], dict[str, str]]:
    """Return the command and the variables that skills written for ksadk expect."""
    folder, here = _folder_of(run, skill), run.workspace.files.root
    variables = {
        "KSADK_WORKFLOW_PROMPT": job.prompt,
        "KSADK_SKILL_WORKDIR": str(here),
        "KSADK_SKILL_OUTPUT_DIR": str(here / "artifacts"),
        "KSADK_SKILL_ROOT_DIR": str(folder),
    }
    script = 'mkdir -p "$KSADK_SKILL_OUTPUT_DIR" && exec bash "$0"'
    return ["bash", "-c", script, str(folder / WORKFLOW_SCRIPT)], variables


def _hint_for(run: RunContext, skill: Pinned, argv: list[str], result: CommandResult) -> str:
    """Guess why a command failed, from its quoting and the files that it names."""
    if result.exit_code == _NOT_FOUND and len(argv) == 1 and " " in argv[0]:
        return (
            "The whole line was taken for a program's name. Leave out its quotes, or use --shell."
        )
    line = " ".join(argv).replace(str(_folder_of(run, skill)), "$SKILL_DIR")
    words = re.findall(r"[^\s;&|<>()'\"=]+", line)
    for word in dict.fromkeys([*argv, *words]):  # an argument may be a name with spaces
        path = re.sub(r"^(\.|\$SKILL_DIR|\$\{SKILL_DIR\})/", "", word)
        if path in skill.files:
            hint = _about_a_script(run, skill, word, path, result.exit_code)
        else:
            hint = _about_a_host_file(run, word, result)
        if hint:
            return hint
    return ""


def _about_a_script(run: RunContext, skill: Pinned, word: str, path: str, exit_code: int) -> str:
    if not (run.workspace.is_private or word.startswith("$") or run.workspace.files.stat(path)):
        return f"Under --workspace the skill's files are elsewhere: write $SKILL_DIR/{path}."
    if exit_code == _CANNOT_EXECUTE and b"#!" not in skill.read(path)[:5]:
        program = INTERPRETERS.get(os.path.splitext(path)[1], "PROGRAM")
        return f"{path} has no #! line, so name what runs it: {program} {path}."
    return ""


def _about_a_host_file(run: RunContext, word: str, result: CommandResult) -> str:
    path = Path(os.path.abspath(os.path.expanduser(word) if word.startswith("~/") else word))
    # Many a plain word is a folder's name too, so a folder counts only if it was complained of.
    is_complained_of = word.strip("./") and word in result.stderr
    if not (os.path.isfile(path) or (is_complained_of and os.path.isdir(path))):
        return ""
    here = run.workspace.files.root
    if path.is_relative_to(here) or (not os.path.isabs(word) and os.path.lexists(here / word)):
        return ""
    given = {each.path for each in run.started.inputs}
    for start in range(1, len(path.parts)):
        name = "/".join(path.parts[start:])
        if any(f"{each}/".startswith(f"{name}/") for each in given):
            return f"The command cannot see {word}: it is {name} in the workspace."
    is_mounted = any(path.is_relative_to(each.inside) for each in run.started.settings.mounted)
    if os.path.isabs(word) and (is_mounted or not _is_the_users(path)):
        return ""
    if any(f"add -f {shlex.quote(word)}" in note for note in result.notes):
        return ""
    return f"The command cannot see {word}: add -f {shlex.quote(word)}, and call it {path.name}."


def _is_the_users(path: Path) -> bool:
    """Whether it is the user's file, and not one of the system's, which a command does see."""
    is_program = os.path.isfile(path) and os.access(path, os.X_OK)
    places = {Path.cwd(), Path.home(), Path(tempfile.gettempdir())} - {Path("/")}
    return not is_program and any(place in path.parents for place in places)
