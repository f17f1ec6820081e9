"""Runs one command in the sandbox, with what it was granted, and gathers the evidence."""

import asyncio
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec

from skillyard.core.events import CommandResult
from skillyard.core.evidence import CommandEnded, NetworkDecided, SandboxApplied, ScriptRejected
from skillyard.core.limits import format_size
from skillyard.core.settings import Settings
from skillyard.core.text import some_of
from skillyard.sandbox.environment import policy_for
from skillyard.sandbox.policy import Outcome, Policy, Sandbox, Stream
from skillyard.storage.journal import Facts, Journal
from skillyard.tools import reports
from skillyard.tools.layout import Layout
from skillyard.tools.packages import Packages
from skillyard.tools.reports import Invocation


class Commands:
    def __init__(
        self,
        layout: Layout,
        packages: Packages,
        sandbox: Sandbox,
        journal: Journal,
        settings: Settings,
    ) -> None:
        self.layout, self.limits = layout, settings.limits
        self._packages, self._sandbox = packages, sandbox
        self._journal, self._settings = journal, settings
        self._reported = False

    async def run(
        self, argv: Sequence[str], skill: str | None, seconds: float, variables: Mapping[str, str]
    ) -> tuple[CommandResult, Facts]:
        """Whoever calls this is inside an effect, and commits the facts with its result."""
        digest = self.layout.skills.disclosure.pinned[skill].digest if skill else None
        invocation = Invocation(f"inv_{secrets.token_hex(8)}", skill, digest)
        async with self.layout.turn(skill) as workspace:
            variables = {
                "SKILL_EVENT_FILE": str(workspace.tmp.root / f".{invocation.id}"),
                "SKILL_INVOCATION_ID": invocation.id,
                "SKILL_DIGEST": digest or "",
                **variables,
            }
            provision = await self._packages.provide(skill)
            policy = policy_for(workspace, skill, self._settings, seconds, provision, variables)
            await self._report(policy)
            outcome = await self._sandbox.run(argv, policy)
            moved = await asyncio.to_thread(workspace.skills.restore) if skill else {}
            reported = self._reports(invocation)

        refusals = list(
            dict.fromkeys(each.reason for each in outcome.connections if not each.allowed)
        )
        for refusal in refusals[:10]:
            await self._journal.warn(refusal)
        notes = [*self._notes(outcome, policy), *refusals[:10]]
        notes += [
            f"{path} is pinned, and was put back. The changed one is $SKILL_DIR/../{kept}."
            for path, kept in list(moved.items())[:10]
        ]
        if dropped := outcome.stdout.dropped + outcome.stderr.dropped:
            limit = policy.limits.exceeded("stream_bytes", "The command's output")
            notes.append(f"{limit} {format_size(dropped)} from its middle was not kept.")
        stdout, stderr = _text(outcome.stdout), _text(outcome.stderr)
        if stdout.count("\ufffd") > (outcome.stdout.head + outcome.stdout.tail).count(
            "\ufffd".encode()
        ):
            notes.append("Some of its output is not UTF-8, and was replaced. Write that to a file.")
        result = CommandResult(outcome.exit_code, stdout, stderr, outcome.limit, tuple(notes))
        took = round(outcome.seconds, 3)
        return self._journal.redactor.fact(result), [
            *(
                NetworkDecided(invocation.id, *msgspec.structs.astuple(c))
                for c in outcome.connections
            ),
            *reported,
            CommandEnded(invocation.id, outcome.exit_code, took, skill, digest, outcome.limit),
        ]

    async def _report(self, policy: Policy) -> None:
        if not self._reported:
            self._reported = True
            holds = self._sandbox.enforcement(policy)
            await self._journal.append(
                SandboxApplied(self._sandbox.name, holds.applied, holds.unsupported)
            )
            for warning in holds.warnings:
                await self._journal.warn(warning)

    def _notes(self, outcome: Outcome, policy: Policy) -> list[str]:
        """What happened around the command, that its own output does not say."""
        notes = []
        if outcome.limit == "command_seconds":
            notes.append(
                f"Timed out after {policy.timeout_s:g} s (command_seconds), and was stopped."
            )
        elif outcome.limit:
            notes.append(str(policy.limits.exceeded(outcome.limit, "The command")))
        if outcome.ended:
            notes.append(f"Left running, and so ended: {some_of(list(outcome.ended))}.")
        return [*notes, *filter(None, [outcome.hint, self._packages.hint(outcome)])]

    def _reports(self, invocation: Invocation) -> Facts:
        tmp, name = self.layout.workspace.tmp, f".{invocation.id}"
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


def _text(stream: Stream) -> str:
    gap = f"\n[… {format_size(stream.dropped)} not kept (stream_bytes)]\n" if stream.dropped else ""
    return (stream.head + gap.encode() + stream.tail).decode(errors="replace")
