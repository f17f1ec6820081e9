"""The `bash` tool: runs a command in the sandbox, records what happened, and formats the result."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated, TypeAlias

import msgspec
from msgspec.structs import astuple, replace

from skillyard.core.errors import bad_input
from skillyard.core.events import (
    CommandEnded,
    CommandPrinted,
    CommandResult,
    CommandStopped,
    NetworkDecided,
    ScriptRejected,
)
from skillyard.core.fs.faults import StorageFault, needing_room
from skillyard.core.limits import Limits, format_size
from skillyard.core.settings import Settings
from skillyard.core.text import some_of
from skillyard.packages.provision import Provision
from skillyard.sandbox.policy import Live, Outcome, Policy, Stream, StreamName
from skillyard.sandbox.readable import with_hidden_folders
from skillyard.storage.journal import Facts, Journal, begin_effect
from skillyard.tools import reports, sandbox_notes
from skillyard.tools.environment import exposed_to, policy_for, with_secrets
from skillyard.tools.function import ToolSet
from skillyard.tools.git import Git
from skillyard.tools.guarded_sandboxes import GuardedSandboxes
from skillyard.tools.output import Announcer, Unread, joined
from skillyard.tools.packages import Packages
from skillyard.tools.paging import head_and_tail
from skillyard.tools.programs import set_aside_unfinished_profile, time_zone
from skillyard.tools.reports import Invocation
from skillyard.tools.screen import last_frame
from skillyard.tools.tool import Output, Traits
from skillyard.tools.workspace_lock import WorkspaceLock

_MAX_COMMAND = 128 * 1024 - 1  # Linux's limit on one argument
_MOST_REFUSALS = 10
_NOT_KEPT = "not kept (stream_bytes)"

Timeout: TypeAlias = Annotated[float, msgspec.Meta(gt=0)] | None


class Command(msgspec.Struct, frozen=True):
    """A command that is ready to run."""

    argv: Sequence[str]
    policy: Policy
    invocation: Invocation
    time_limit: str = "command_seconds"
    """The name of the limit behind the policy's time-out."""
    lacking: Sequence[str] = ()
    """Notes on the packages that it needs and could not get."""


class Commands:
    """Runs the commands of a model, an `exec` or a workflow."""

    tools = ToolSet()

    def __init__(
        self,
        lock: WorkspaceLock,
        packages: Packages,
        sandboxes: GuardedSandboxes,
        journal: Journal,
        settings: Settings,
        *,
        for_model: bool,
        in_background: Collection[str],
    ) -> None:
        self.workspace, self.packages, self.limits = lock.workspace, packages, settings.limits
        self.lock, self._journal, self._settings = lock, journal, settings
        self.sandboxes = sandboxes
        self._can_install = for_model and "install_packages" not in settings.disable_tools
        self._in_background, self._zone = in_background, time_zone(journal.whole.fired)
        self._sandbox_reported = False
        self._git = Git(lock.workspace, settings, journal.scope, sandboxes.has_namespaces)

    @tools.add(Traits(begins_itself=True))
    async def bash(
        self, command: str, skill_id: str | None = None, timeout_s: Timeout = None
    ) -> Output:
        """Run a shell command in the sandbox, in the workspace. Each call is a new shell.

        $SKILL_DIR is the folder of skill_id, by default the skill loaded last.
        """
        argv, skill = await self.parse(command, skill_id)
        limits = self.limits
        seconds = (
            min(timeout_s, limits.command_max_seconds) if timeout_s else limits.command_seconds
        )
        result, facts = await self.run(argv, skill, seconds, {})
        notes = [*result.notes, f"exit code {result.exit_code}"]
        printed = self._plain(result.stdout, result.stderr)
        text = self._fitted(printed, notes)
        if not text.startswith(printed.lstrip("\n")):
            await self._record_whole(printed)
        return Output(text, result.exit_code != 0, facts=tuple(facts))

    async def parse(self, command: str, skill_id: str | None) -> tuple[list[str], str | None]:
        """Check a model's arguments, and return the command's `argv` and its skill."""
        if "\0" in command or len(command.encode()) > _MAX_COMMAND:
            fix = "Put it in a file with write_file, and run that."
            raise bad_input("command_invalid", "The command is too long, or is not text.", fix)
        skills = self.lock.skills
        skill = (await skills.open_loaded(skill_id)).name if skill_id else skills.active
        return ["bash", "-c", command], skill

    async def run(
        self,
        argv: Sequence[str],
        skill: str | None,
        seconds: float,
        variables: Mapping[str, str],
        live: Live | None = None,
        announced: Collection[StreamName] = ("stdout", "stderr"),
    ) -> tuple[CommandResult, Facts]:
        """Run `argv`, and return its result and the events to commit with that.

        Call it inside an effect that has not begun. It begins the effect just before the command
        starts.
        """
        live = live or Live()
        async with self.prepared(argv, skill, seconds, variables) as command:
            outcome = await self._follow(await begin_effect(), command, live, announced)
            restored = await self.lock.restore_skill_files()
            notes, facts = await self.conclude(command, outcome)
        if not live.on_output:  # or the caller has had every byte
            notes += _output_notes(outcome, self.limits)
        stdout, stderr = _text(outcome.stdout), _text(outcome.stderr)
        result = CommandResult(
            outcome.exit_code, stdout, stderr, outcome.limit, (*notes, *restored)
        )
        return self._journal.redactor.fact(result), facts

    @asynccontextmanager
    async def prepared(
        self, argv: Sequence[str], skill: str | None, seconds: float, variables: Mapping[str, str]
    ) -> AsyncIterator[Command]:
        """Lock the workspace, get the packages, and yield the command with its policy."""
        digest = self.lock.skills.disclosure.pinned[skill].digest if skill else None
        invocation = Invocation(f"inv_{secrets.token_hex(8)}", skill, digest)
        with needing_room(self.workspace.folder):
            async with self.lock.locked(skill) as workspace:
                await self.lock.refuse_shadowing(argv)
                event_file = workspace.tmp.root / f".{invocation.id}"
                variables = {**invocation.variables(event_file), **self._zone, **variables}
                if not self._in_background:
                    set_aside_unfinished_profile(workspace.home)
                if not self._sandbox_reported:
                    await self._report_sandbox()
                trust = self.lock.skills.trust
                settings = await trust.settings_for(skill)
                supply = await self.packages.provide(argv, skill, workspace)
                policy = policy_for(
                    workspace, skill, settings, seconds, supply.provision, variables
                )
                policy = with_secrets(policy, await trust.secrets.for_command(settings.secrets))
                policy = with_hidden_folders(policy, self._exposed)
                policy, warnings = await self._git.give(policy, workspace.guard.hidden)
                for warning in warnings:
                    await self._journal.warn(warning)
                yield Command(argv, policy, invocation, lacking=supply.lacking)

    async def conclude(self, command: Command, outcome: Outcome) -> tuple[list[str], Facts]:
        """Return the notes on how a command ended, and the events to record for it."""
        invocation, refusals = command.invocation, _refusals(outcome)
        refusals += await self.lock.skills.trust.note_refused(invocation.skill, outcome.connections)
        refusals += self.sandboxes.watch.take_notes()
        refusals += await self._git.keep_changes()
        for refusal in refusals:
            await self._journal.warn(refusal)
        missing = self.packages.hint(outcome, invocation.skill, self._can_install)
        lacking = command.lacking if outcome.exit_code else ()
        hints = self.sandboxes.hints(outcome) or [outcome.hint]
        notes = [*_notes(outcome, command), *hints, *lacking, missing, *refusals]
        decisions = (NetworkDecided(invocation.id, *astuple(each)) for each in outcome.connections)
        took, skill, digest = round(outcome.seconds, 3), invocation.skill, invocation.digest
        ended = CommandEnded(invocation.id, outcome.exit_code, took, skill, digest, outcome.limit)
        return list(filter(None, notes)), [*decisions, *self._script_reports(invocation), ended]

    def describe(self, stdout: str, stderr: str, notes: Sequence[str]) -> str:
        """Format output for the model. If it is long it is cut, and saved whole in $TMPDIR."""
        return self._fitted(self._plain(stdout, stderr), notes)

    def _plain(self, stdout: str, stderr: str) -> str:
        stdout, stderr = last_frame(stdout).rstrip(), last_frame(stderr).rstrip()
        printed = "\n".join(filter(None, [stdout, stderr and f"[stderr]\n{stderr}"]))
        return self._journal.redactor.text(printed)  # colour codes may have split a secret

    def _fitted(self, printed: str, notes: Sequence[str]) -> str:
        ending = "".join(f"\n[{note}]" for note in notes)
        room = self.limits.shown_bytes - len(ending.encode())
        if len(printed.encode()) > room:
            name = f"output-{secrets.token_hex(4)}.txt"
            rest = f"read_file has all of it at $TMPDIR/{name}"
            try:
                self.workspace.tmp.write(name, [printed.encode()])
            except OSError as error:  # the command has run, and its result must not be lost
                rest = f"It could not be saved: {error.strerror}."
            printed = head_and_tail(printed, room, rest)
        return (printed + ending).lstrip("\n")

    async def _record_whole(self, printed: str) -> None:
        """Store for people an output that was cut for the model. A command could alter $TMPDIR."""
        journal = self._journal
        with suppress(StorageFault):  # the command has run, and its result must not be lost
            async with journal.blobs.in_use():
                blob = await asyncio.to_thread(journal.blobs.put, printed.encode())
                await journal.append(CommandPrinted(await begin_effect(), blob.size, blob.sha256))

    async def _follow(
        self, key: str, command: Command, live: Live, announced: Collection[StreamName]
    ) -> Outcome:
        """Run a command to its end and announce its output. If it is cancelled, record that."""
        stdout, stderr = (Unread(self.limits.stream_bytes, _NOT_KEPT) for _ in range(2))

        async def on_output(name: StreamName, chunk: bytes) -> None:
            (stdout if name == "stdout" else stderr).add(chunk)
            if name in announced:
                announcer.add(name, chunk)
            if live.on_output:
                await live.on_output(name, chunk)

        try:
            with closing(Announcer(self._journal, key)) as announcer:
                followed = replace(live, on_output=on_output)
                return await self.sandboxes.run(command.argv, command.policy, followed)
        except asyncio.CancelledError:
            with suppress(StorageFault):
                for note in self.sandboxes.watch.take_notes():
                    await self._journal.warn(note)
            if stdout or stderr:
                out, err = (s.take(self._journal.redactor, is_last=True) for s in (stdout, stderr))
                stopped = CommandStopped(key, out, err, self.describe(out, err, ()))
                with suppress(StorageFault):  # the next append raises it again
                    await self._journal.append(stopped)
            raise

    @cached_property
    def _exposed(self) -> list[Path]:
        return exposed_to(self._journal.started)

    async def _report_sandbox(self) -> None:
        """Record what the sandbox enforces. Call it before installing packages, which may fail."""
        self._sandbox_reported = True
        policy = policy_for(self.workspace, None, self._settings, 0, Provision(), {})
        await sandbox_notes.report(self.sandboxes.backend, policy, self._journal)

    def _script_reports(self, invocation: Invocation) -> Facts:
        """Read and delete the file in which the command may have reported events."""
        tmp, name = self.workspace.tmp, f".{invocation.id}"
        try:
            with tmp.open(name) as file:
                data = file.read(reports.MOST_BYTES + 1)
        except FileNotFoundError:
            return []
        except OSError:
            return [ScriptRejected(invocation.id, 0, "unreadable")]
        with suppress(OSError):
            tmp.unlink(name)
        return list(reports.reports(data, invocation, self._journal.redactor))


def _refusals(outcome: Outcome) -> list[str]:
    reasons = dict.fromkeys(each.reason for each in outcome.connections if not each.allowed)
    return list(reasons)[:_MOST_REFUSALS]


def _notes(outcome: Outcome, command: Command) -> Iterator[str]:
    policy = command.policy
    if outcome.limit == "command_seconds":
        yield f"Timed out after {policy.timeout_s:g} s ({command.time_limit}), and was stopped."
    elif outcome.limit:
        yield str(policy.limits.exceeded(outcome.limit, "The command"))
    if outcome.ended:
        yield f"Left running, and so ended: {some_of(list(outcome.ended))}."


def _output_notes(outcome: Outcome, limits: Limits) -> Iterator[str]:
    if dropped := outcome.stdout.dropped + outcome.stderr.dropped:
        limit = limits.exceeded("stream_bytes", "The command's output")
        yield f"{limit} {format_size(dropped)} from its middle was not kept."
        return
    try:
        outcome.stdout.head.decode()
    except UnicodeDecodeError:
        yield "Some of its output is not UTF-8, and was replaced. Write that to a file."


def _text(stream: Stream) -> str:
    return joined(stream, _NOT_KEPT).decode(errors="replace")
