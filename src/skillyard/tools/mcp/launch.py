"""Starts a local server in a sandbox of its own, with its packages and only what it is given."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from pathlib import Path

import msgspec
from mcp.client.stdio import get_default_environment
from msgspec.structs import replace

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.mcp import Server
from skillyard.core.settings import Settings
from skillyard.core.text import shorten
from skillyard.sandbox.backends.unconfined import Unconfined
from skillyard.sandbox.policy import Live, Outcome, Policy, Sandbox, StaysOpen
from skillyard.sandbox.readable import identity, is_within, with_hidden_folders
from skillyard.sandbox.select import select_sandbox
from skillyard.skills.agent_plugin import DATA_VARIABLES
from skillyard.storage.journal import Journal
from skillyard.tools.environment import base_policy, exposed_to, joined, with_folders
from skillyard.tools.git import Git
from skillyard.tools.guarded_sandboxes import GuardedSandboxes, refuse_unhidden
from skillyard.tools.mcp.link import failed
from skillyard.tools.mcp.program import (
    WORKSPACE_VARIABLES,
    Program,
    python_path,
    skills_program,
    start_of,
    users_program,
)
from skillyard.tools.packages import provision_for
from skillyard.tools.workspace_lock import WorkspaceLock
from skillyard.workspace.guard import Guard, guards_for

Run = Callable[[Live], Awaitable[SkillyardError]]
"""Runs a server to its end, and says how it ended."""

_LIFE_S = 24 * 3600
_KEPT_BYTES = 8_000
_RIGHTS = "In its sandbox it has only the allow_hosts, mounts and packages that it is given."


class Launcher(msgspec.Struct, frozen=True):
    """Starts one local server. `settings` are the run's, with the server's grants and mounts."""

    server: Server
    settings: Settings
    lock: WorkspaceLock
    journal: Journal
    commands: GuardedSandboxes | None
    """The sandboxes of the session's commands. The server shares only their `watch`."""

    def terms(self) -> object:
        """Identify the guarded files. If one is replaced, the server needs a new sandbox."""
        guard = self.lock.workspace.guard
        return [identity(guard.root / path) for path in (*guard.hidden, *guard.read_only)]

    async def prepare(self, values: dict[str, str]) -> Run:
        """While locked, install the server's packages, and return the function that runs it.

        `values` fill in the server's variables.
        """
        server, workspace = self.server, self.lock.workspace
        own = workspace.folder / "mcp" / server.name  # which no command can reach
        for part in ("home", "tmp", "modules"):
            (own / part).mkdir(0o700, parents=True, exist_ok=True)
        named = WORKSPACE_VARIABLES if server.workspace else ()
        folders = dict.fromkeys(named, workspace.files.root)
        if server.skill:
            folders |= workspace.skills.variables(server.skill)
            folders |= dict.fromkeys(DATA_VARIABLES, own / "home")
        variables = {name: str(folder) for name, folder in folders.items()}
        server = server.expanded(values | variables)
        writable = [*workspace.writable, *(guard.root for guard in workspace.guards)]
        base = folders.get("PLUGIN_ROOT") or Path(self.journal.started.project)
        start = start_of(server, base, writable)
        program = await self._program(server, start, folders, writable)
        for_python = python_path(program, own / "modules", writable)
        if not server.sandbox:  # a runner such as npx looks for code where it starts
            cwd = start if server.cwd or not is_within(start, writable) else own / "home"
            return self._unconfined(program, cwd, own, joined(for_python, server.env))

        backend = await self._backend()
        sandboxes = GuardedSandboxes(backend)
        sandboxes.guards = await self._guards(backend)
        if self.commands:  # two watches would each put back what the other allows
            sandboxes.watch = self.commands.watch
        cwd = start if server.cwd or server.skill else folders.get("WORKSPACE", own / "home")
        policy = await self._policy(program, cwd, own, variables | joined(for_python, server.env))
        policy = with_hidden_folders(
            with_folders(policy, self.settings.mounted, sandboxes.guards),
            exposed_to(self.journal.started),
        )
        if server.workspace:
            git, hidden = self._git(sandboxes.has_namespaces), workspace.guard.hidden
            policy, warnings = await git.give(policy, hidden)
            for warning in warnings:
                await self.journal.warn(warning)
        return _runner(sandboxes, program.argv, policy, _RIGHTS)

    async def conclude(self) -> list[str]:
        """After a call, keep the server's commits. Return notes on that, and on restored paths."""
        notes = await self._git(has_namespaces=True).keep_changes()
        return notes + (self.commands.watch.take_notes() if self.commands else [])

    async def _policy(
        self, program: Program, cwd: Path, own: Path, variables: dict[str, str]
    ) -> Policy:
        """Turn a command's policy into one with the server's own home, files and variables."""
        skill, workspace = self.server.skill, self.lock.workspace
        pins = (await self.lock.skills.open(skill)).versions if skill else ()
        approved = self.lock.skills.trust.approved
        provision = await provision_for(
            program.needs, program.python, pins, approved, self.settings, self.journal
        )
        policy = base_policy(workspace, skill, self.settings, _LIFE_S, provision, {})
        shared = [workspace.files.root] if self.server.workspace else []
        given = [*program.files, workspace.skills.root, *([] if skill else [cwd])]
        given.append(own / "modules")
        inside = (*policy.readable, *shared, own / "home", Path("/usr"))
        environment = dict.fromkeys(("PWD", "WORKSPACE"), str(cwd)) | {"HOME": str(own / "home")}
        # What a command left in the workspace must not stand in for the server's packages.
        environment["SKILLYARD_SERVER"] = "1"
        return replace(
            policy,
            cwd=cwd,
            readable=(*policy.readable, *(each for each in given if not is_within(each, inside))),
            writable=(*shared, own / "home"),
            tmp=own / "tmp",
            environment=joined(policy.environment, environment, variables),
            limits=replace(policy.limits, stream_bytes=_KEPT_BYTES),
        )

    def _git(self, has_namespaces: bool) -> Git:
        """Return the run's git, whose copy of the repository the server shares with commands."""
        settings = self.journal.started.settings
        return Git(self.lock.workspace, settings, self.journal.scope, has_namespaces)

    def _unconfined(self, program: Program, cwd: Path, own: Path, variables: dict[str, str]) -> Run:
        """Run a server with no sandbox, in the user's environment. It still ends with Skillyard."""
        policy = Policy(
            cwd=cwd,
            readable=(),
            writable=(),
            tmp=own / "tmp",
            environment=get_default_environment() | variables,
            timeout_s=_LIFE_S,
            limits=replace(self.settings.limits, stream_bytes=_KEPT_BYTES),
        )
        return _runner(GuardedSandboxes(Unconfined()), program.argv, policy, "")

    async def _backend(self) -> Sandbox:
        backend = await select_sandbox(self.settings.sandbox, self.settings.plugins)
        if not isinstance(backend, StaysOpen):
            message = f"The sandbox '{backend.name}' cannot give a server standard input."
            raise bad_input("stdin_unsupported", message, "Choose another with --sandbox.")
        return backend

    async def _guards(self, backend: Sandbox) -> list[Guard]:
        workspace, roots = self.lock.workspace, self.journal.started.skill_roots
        guards = await asyncio.to_thread(guards_for, None, self.settings, roots)
        if self.server.workspace and not workspace.is_private:
            guards.append(workspace.guard)
            await asyncio.to_thread(refuse_unhidden, workspace.guard, backend)
        return guards

    async def _program(
        self, server: Server, start: Path, folders: dict[str, Path], writable: Sequence[Path]
    ) -> Program:
        if server.skill:
            pinned = await self.lock.skills.open(server.skill)
            analysis = await asyncio.to_thread(lambda: pinned.analysis)
            return skills_program(server, analysis, folders["SKILL_DIR"], folders["PLUGIN_ROOT"])
        return await asyncio.to_thread(users_program, server, start, writable)


def _runner(sandboxes: GuardedSandboxes, argv: Sequence[str], policy: Policy, fix: str) -> Run:
    async def run(live: Live) -> SkillyardError:
        async with aclosing(sandboxes):
            return failed(_ending(await sandboxes.run(argv, policy, live), policy), fix)

    return run


def _ending(outcome: Outcome, policy: Policy) -> str:
    how = f"It ended with exit code {outcome.exit_code}."
    if outcome.limit == "command_seconds":
        how = "It was ended after a day, and starts again at the next call."
    elif outcome.limit:
        how = str(policy.limits.exceeded(outcome.limit, "It"))
    refused = [each.host for each in outcome.connections if not each.allowed]
    notes = [how, f"It was refused {shorten(', '.join(refused), 300)}." if refused else ""]
    printed = " ".join(outcome.stderr.last_text().split())
    return " ".join(filter(None, [*notes, printed and f'It printed "{printed}".']))
