"""Runs a command in the sandbox, and the `bash` tool that shows a model what came of it."""

import asyncio
import secrets
from collections.abc import Sequence
from typing import Annotated

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.events import CommandEnded, SandboxApplied
from skillyard.core.limits import format_size
from skillyard.core.settings import Settings
from skillyard.core.text import some_of
from skillyard.sandbox.environment import policy_for
from skillyard.sandbox.policy import Outcome, Sandbox, Stream
from skillyard.storage.journal import Journal
from skillyard.tools.layout import Layout
from skillyard.tools.paging import head_and_tail
from skillyard.tools.tool import Output

_MAX_COMMAND = 128 * 1024 - 1  # Linux's limit on one argument


class Execution(msgspec.Struct, frozen=True):
    outcome: Outcome
    notes: list[str]
    """What happened around the command, that its own output does not say."""
    facts: tuple[msgspec.Struct, ...]


class Shell:
    def __init__(
        self, layout: Layout, sandbox: Sandbox, journal: Journal, settings: Settings
    ) -> None:
        self._layout, self._sandbox = layout, sandbox
        self._journal, self._settings = journal, settings
        self._reported = False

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
        skills, limits = self._layout.skills, self._settings.limits
        skill = (await skills.open_loaded(skill_id)).name if skill_id else skills.active
        seconds = min(timeout_s or limits.command_seconds, limits.command_max_seconds)
        done = await self.execute(["bash", "-c", command], skill, seconds)
        failed = done.outcome.exit_code != 0
        return Output(self._describe(done, skill), failed, facts=done.facts)

    async def execute(self, argv: Sequence[str], skill: str | None, seconds: float) -> Execution:
        async with self._layout.turn(skill) as workspace:
            policy = policy_for(workspace, skill, self._settings, seconds)
            if not self._reported:
                self._reported = True
                enforced = self._sandbox.enforcement(policy)
                backend = self._sandbox.name
                await self._journal.append(
                    SandboxApplied(backend, enforced.applied, enforced.unsupported)
                )
                for warning in enforced.warnings:
                    await self._journal.warn(warning)
            outcome = await self._sandbox.run(argv, policy)
            moved = await asyncio.to_thread(workspace.skills.restore) if skill else {}
        notes = [
            f"{path} is pinned, and was put back. The changed one is $SKILL_DIR/../{kept}."
            for path, kept in moved.items()
        ]
        if outcome.limit == "command_seconds":
            notes.append(f"Timed out after {seconds:g} s (command_seconds), and was stopped.")
        elif outcome.limit:
            notes.append(str(policy.limits.exceeded(outcome.limit, "The command")))
        if outcome.ended:
            notes.append(f"Left running, and so ended: {some_of(list(outcome.ended))}.")
        if outcome.hint:
            notes.append(outcome.hint)
        ended = CommandEnded(outcome.exit_code, round(outcome.seconds, 3), skill, outcome.limit)
        return Execution(outcome, notes, (ended,))

    def _describe(self, done: Execution, skill: str | None) -> str:
        workspace = self._layout.workspace
        stdout, stderr = text_of(done.outcome.stdout), text_of(done.outcome.stderr)
        printed = "\n".join(
            filter(None, [stdout.rstrip(), stderr and f"[stderr]\n{stderr.rstrip()}"])
        )
        printed = workspace.anonymous(printed, skill)
        ending = "".join(
            f"\n[{note}]" for note in [*done.notes[:20], f"exit code {done.outcome.exit_code}"]
        )
        room = self._settings.limits.shown_bytes - len(ending.encode())
        if len(printed.encode()) > room:
            name = f"output-{secrets.token_hex(4)}.txt"
            workspace.tmp.write(name, [printed.encode()])
            printed = head_and_tail(printed, room, f"read_file has all of it at $TMPDIR/{name}")
        return (printed + ending).lstrip("\n")


def text_of(stream: Stream) -> str:
    gap = f"\n[… {format_size(stream.dropped)} not kept (stream_bytes)]\n" if stream.dropped else ""
    return (stream.head + gap.encode() + stream.tail).decode(errors="replace")
