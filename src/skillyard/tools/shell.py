"""The `bash` tool: a command, and what a model is shown of it."""

import secrets
from typing import Annotated

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.events import CommandResult
from skillyard.core.limits import Limits
from skillyard.tools.commands import Commands
from skillyard.tools.paging import head_and_tail
from skillyard.tools.tool import Output

_MAX_COMMAND = 128 * 1024 - 1  # Linux's limit on one argument


class Shell:
    def __init__(self, commands: Commands, limits: Limits) -> None:
        self._commands, self._limits = commands, limits

    async def bash(
        self,
        command: str,
        skill_id: str | None = None,
        timeout_s: Annotated[float, msgspec.Meta(gt=0)] | None = None,
    ) -> Output:
        """Run a shell command in the sandbox, in the workspace. Each call is a new shell.

        $SKILL_DIR is the folder of skill_id, by default the skill loaded last.
        """
        if "\0" in command or len(command.encode()) > _MAX_COMMAND:
            fix = "Put it in a file with write_file, and run that."
            raise bad_input("command_invalid", "The command is too long, or is not text.", fix)
        skills, limits = self._commands.layout.skills, self._limits
        skill = (await skills.open_loaded(skill_id)).name if skill_id else skills.active
        seconds = (
            min(timeout_s, limits.command_max_seconds) if timeout_s else limits.command_seconds
        )
        result, facts = await self._commands.run(["bash", "-c", command], skill, seconds, {})
        return Output(self._describe(result, skill), result.exit_code != 0, facts=tuple(facts))

    def _describe(self, result: CommandResult, skill: str | None) -> str:
        workspace = self._commands.layout.workspace
        stderr = result.stderr and f"[stderr]\n{result.stderr.rstrip()}"
        printed = workspace.anonymous(
            "\n".join(filter(None, [result.stdout.rstrip(), stderr])), skill
        )
        ending = "".join(f"\n[{note}]" for note in [*result.notes, f"exit code {result.exit_code}"])
        room = self._limits.shown_bytes - len(ending.encode())
        if len(printed.encode()) > room:
            name = f"output-{secrets.token_hex(4)}.txt"
            rest = f"read_file has all of it at $TMPDIR/{name}"
            try:
                workspace.tmp.write(name, [printed.encode()])
            except OSError as error:  # the command has run, and its result must not be lost
                rest = f"It could not be saved: {error.strerror}."
            printed = head_and_tail(printed, room, rest)
        return (printed + ending).lstrip("\n")
