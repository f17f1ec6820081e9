"""The `bash` tool. Runs one command in the sandbox, records its evidence, and words its result."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from typing import Annotated

import msgspec
from msgspec.structs import astuple, replace

from skillyard.core.errors import bad_input
from skillyard.core.events import (
    CommandEnded,
    CommandResult,
    NetworkDecided,
    SandboxApplied,
    ScriptRejected,
)
from skillyard.core.fs.faults import needing_room
from skillyard.core.limits import format_size
from skillyard.core.settings import Settings
from skillyard.core.text import some_of
from skillyard.packages.provision import Provision
from skillyard.sandbox.policy import Live, Outcome, Policy, Stream, StreamName
from skillyard.sandbox.pool import Sandboxes
from skillyard.sandbox.readable import with_hidden_folders
from skillyard.storage.journal import Facts, Journal, begin_effect
from skillyard.tools import reports
from skillyard.tools.environment import granted_variables, policy_for
from skillyard.tools.function import ToolSet
from skillyard.tools.output import Announcer, joined
from skillyard.tools.packages import Packages
from skillyard.tools.paging import head_and_tail
from skillyard.tools.reports import Invocation
from skillyard.tools.tool import Output, Traits
from skillyard.tools.workspace_lock import WorkspaceLock

_MAX_COMMAND = 128 * 1024 - 1  # Linux's limit on one argument
_MOST_REFUSALS = 10


class Commands:
    """Runs the commands of a model, an `exec` or a workflow."""

    tools = ToolSet()

    def __init__(
        self,
        lock: WorkspaceLock,
        packages: Packages,
        sandboxes: Sandboxes,
        journal: Journal,
        settings: Settings,
        *,
        for_model: bool,
    ) -> None:
        self.workspace, self.packages, self.limits = lock.workspace, packages, settings.limits
        self._lock, self._journal, self._settings = lock, journal, settings
        self._sandboxes = sandboxes
        self._can_install = for_model and "install_packages" not in settings.disable_tools
        self._sandbox_reported = False
        started = journal.started
        self._folders = [started.project, started.out_dir or "", *started.skill_roots]

    @tools.add(Traits(begins_itself=True))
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
        skills, limits = self._lock.skills, self.limits
        skill = (await skills.open_loaded(skill_id)).name if skill_id else skills.active
        seconds = (
            min(timeout_s, limits.command_max_seconds) if timeout_s else limits.command_seconds
        )
        result, facts = await self.run(["bash", "-c", command], skill, seconds, {})
        return Output(self._describe(result, skill), result.exit_code != 0, facts=tuple(facts))

    async def run(
        self,
        argv: Sequence[str],
        skill: str | None,
        seconds: float,
        variables: Mapping[str, str],
        live: Live | None = None,
    ) -> tuple[CommandResult, Facts]:
        """Run `argv`, inside an effect that has not begun. Commit the facts with its result."""
        with needing_room(self.workspace.folder):
            return await self._run(argv, skill, seconds, variables, live or Live())

    async def _run(
        self,
        argv: Sequence[str],
        skill: str | None,
        seconds: float,
        variables: Mapping[str, str],
        live: Live,
    ) -> tuple[CommandResult, Facts]:
        digest = self._lock.skills.disclosure.pinned[skill].digest if skill else None
        invocation = Invocation(f"inv_{secrets.token_hex(8)}", skill, digest)
        async with self._lock.locked(skill) as workspace:
            await self._lock.refuse_shadowing(argv)
            variables = {
                "SKILL_EVENT_FILE": str(workspace.tmp.root / f".{invocation.id}"),
                "SKILL_INVOCATION_ID": invocation.id,
                "SKILL_DIGEST": digest or "",
                **variables,
            }
            if not self._sandbox_reported:
                await self._report_sandbox()
            granted_variables(self._settings.grants_for(skill))  # so that a bad one fails early
            provision = await self.packages.provide(skill)
            policy = policy_for(workspace, skill, self._settings, seconds, provision, variables)
            policy = with_hidden_folders(policy, self._folders)
            outcome = await self._follow(await begin_effect(), argv, policy, live)
            restored = await self._lock.restore_skill_files()
            reported = self._script_reports(invocation)

        refusals = _refusals(outcome)
        for refusal in refusals:
            await self._journal.warn(refusal)
        missing = self.packages.hint(outcome, self._can_install)
        notes = [*_notes(outcome, policy), outcome.hint, missing, *refusals, *restored]
        stdout, stderr = _text(outcome.stdout), _text(outcome.stderr)
        result = CommandResult(
            outcome.exit_code, stdout, stderr, outcome.limit, tuple(filter(None, notes))
        )
        decisions = (NetworkDecided(invocation.id, *astuple(each)) for each in outcome.connections)
        took = round(outcome.seconds, 3)
        ended = CommandEnded(invocation.id, outcome.exit_code, took, skill, digest, outcome.limit)
        return self._journal.redactor.fact(result), [*decisions, *reported, ended]

    async def _follow(self, key: str, argv: Sequence[str], policy: Policy, live: Live) -> Outcome:
        """Run a command to its end, and announce its output as it comes."""

        async def on_output(name: StreamName, chunk: bytes) -> None:
            announcer.add(name, chunk)
            if live.on_output:
                await live.on_output(name, chunk)

        with closing(Announcer(self._journal, key)) as announcer:
            return await self._sandboxes.run(argv, policy, replace(live, on_output=on_output))

    async def _report_sandbox(self) -> None:
        """Record what the sandbox enforces. It comes before any install, which may fail."""
        self._sandbox_reported = True
        policy = policy_for(self.workspace, None, self._settings, 0, Provision(), {})
        enforced = self._sandboxes.backend.enforcement(policy)
        applied = SandboxApplied(
            self._sandboxes.backend.name, enforced.applied, enforced.unsupported
        )
        await self._journal.append(applied)
        for warning in enforced.warnings:
            await self._journal.warn(warning)

    def _script_reports(self, invocation: Invocation) -> Facts:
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

    def _describe(self, result: CommandResult, skill: str | None) -> str:
        """Word a result for the model. Long output is cut, and saved whole in $TMPDIR."""
        stderr = result.stderr and f"[stderr]\n{result.stderr.rstrip()}"
        printed = "\n".join(filter(None, [result.stdout.rstrip(), stderr]))
        printed = self.workspace.anonymous(printed, skill)
        ending = "".join(f"\n[{note}]" for note in [*result.notes, f"exit code {result.exit_code}"])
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


def _refusals(outcome: Outcome) -> list[str]:
    reasons = dict.fromkeys(each.reason for each in outcome.connections if not each.allowed)
    return list(reasons)[:_MOST_REFUSALS]


def _notes(outcome: Outcome, policy: Policy) -> Iterator[str]:
    if outcome.limit == "command_seconds":
        yield f"Timed out after {policy.timeout_s:g} s (command_seconds), and was stopped."
    elif outcome.limit:
        yield str(policy.limits.exceeded(outcome.limit, "The command"))
    if outcome.ended:
        yield f"Left running, and so ended: {some_of(list(outcome.ended))}."
    if dropped := outcome.stdout.dropped + outcome.stderr.dropped:
        limit = policy.limits.exceeded("stream_bytes", "The command's output")
        yield f"{limit} {format_size(dropped)} from its middle was not kept."
        return
    try:
        outcome.stdout.head.decode()
    except UnicodeDecodeError:
        yield "Some of its output is not UTF-8, and was replaced. Write that to a file."


def _text(stream: Stream) -> str:
    return joined(stream, "not kept (stream_bytes)").decode(errors="replace")
