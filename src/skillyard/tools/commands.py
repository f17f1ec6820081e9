"""Runs one command in the sandbox, with what it was granted, and gathers the evidence."""

import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec

from skillyard.core.events import CommandResult
from skillyard.core.evidence import CommandEnded, NetworkDecided, SandboxApplied, ScriptRejected
from skillyard.core.settings import Settings
from skillyard.sandbox.environment import granted_variables, policy_for
from skillyard.sandbox.hidden import hiding
from skillyard.sandbox.packages.provision import Provision
from skillyard.sandbox.policy import Sandbox
from skillyard.sandbox.workspace import Workspace
from skillyard.storage.faults import needing_room
from skillyard.storage.journal import Facts, Journal, begin_effect
from skillyard.tools import reports
from skillyard.tools.layout import Layout
from skillyard.tools.outcomes import refusals, result_of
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
        *,
        for_model: bool,
    ) -> None:
        self.layout, self.limits = layout, settings.limits
        self._packages, self._sandbox = packages, sandbox
        self._journal, self._settings = journal, settings
        self._can_install = for_model and "install_packages" not in settings.disable_tools
        self._reported = False
        started = journal.started
        self._folders = [started.project, started.out_dir or "", *started.skill_roots]

    async def run(
        self, argv: Sequence[str], skill: str | None, seconds: float, variables: Mapping[str, str]
    ) -> tuple[CommandResult, Facts]:
        """Call it inside a `deferred` effect, and commit the facts with its result."""
        with needing_room(self.layout.workspace.folder):
            return await self._run(argv, skill, seconds, variables)

    async def _run(
        self, argv: Sequence[str], skill: str | None, seconds: float, variables: Mapping[str, str]
    ) -> tuple[CommandResult, Facts]:
        digest = self.layout.skills.disclosure.pinned[skill].digest if skill else None
        invocation = Invocation(f"inv_{secrets.token_hex(8)}", skill, digest)
        async with self.layout.locked(skill) as workspace:
            await self.layout.check(argv)
            variables = {
                "SKILL_EVENT_FILE": str(workspace.tmp.root / f".{invocation.id}"),
                "SKILL_INVOCATION_ID": invocation.id,
                "SKILL_DIGEST": digest or "",
                **variables,
            }
            if not self._reported:
                await self._report(workspace)
            granted_variables(self._settings.grants_for(skill))  # before a long install
            provision = await self._packages.provide(skill)
            policy = policy_for(workspace, skill, self._settings, seconds, provision, variables)
            policy = hiding(policy, self._folders)
            await begin_effect()
            outcome = await self._sandbox.run(argv, policy)
            restored = await self.layout.restore()
            reported = self._reports(invocation)

        for refusal in refusals(outcome):
            await self._journal.warn(refusal)
        hint = self._packages.hint(outcome, self._can_install)
        result = result_of(outcome, policy, restored, hint)
        took = round(outcome.seconds, 3)
        return self._journal.redactor.fact(result), [
            *(
                NetworkDecided(invocation.id, *msgspec.structs.astuple(c))
                for c in outcome.connections
            ),
            *reported,
            CommandEnded(invocation.id, outcome.exit_code, took, skill, digest, outcome.limit),
        ]

    async def _report(self, workspace: Workspace) -> None:
        """Before any package is installed, so that a failure there has a report to be part of."""
        self._reported = True
        holds = self._sandbox.enforcement(
            policy_for(workspace, None, self._settings, 0, Provision(), {})
        )
        await self._journal.append(
            SandboxApplied(self._sandbox.name, holds.applied, holds.unsupported)
        )
        for warning in holds.warnings:
            await self._journal.warn(warning)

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
