"""`Skillyard`, the entry to the Python API. The command line and the servers call it too.

The module behind each attribute (`yard.runs`, `yard.skills` and so on) is imported at its first
use, to keep start-up fast.
"""

import asyncio
import io
import os
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from typing import IO, TYPE_CHECKING, Any, Self, Unpack, cast

from msgspec.structs import replace

from skillyard.api.toolbox import Toolbox
from skillyard.core.aio import block_on, blocking
from skillyard.core.clock import iso, now_ms
from skillyard.core.errors import bad_input
from skillyard.core.events import VERSION, Event
from skillyard.core.jobs import Exec
from skillyard.core.judgement import HostJudge
from skillyard.core.limits import Limits
from skillyard.core.results import ExecResult, OnProgress, RunResult
from skillyard.core.scope import Scope
from skillyard.core.settings import Restrictions, Settings, with_model
from skillyard.core.settings_sources import load_settings
from skillyard.core.text import well_formed
from skillyard.core.usage import By, UsageReport
from skillyard.models.model import Model
from skillyard.runtime import request, start
from skillyard.runtime.billing import read_usage
from skillyard.runtime.inputs import PathLike, listed
from skillyard.runtime.plugins import plugin_tools
from skillyard.runtime.preflight import redactor_for
from skillyard.runtime.request import (
    ExecOptions,
    RunOptions,
    TaskOptions,
    ToolboxOptions,
    check_options,
    turn_for,
)
from skillyard.runtime.result import typed
from skillyard.runtime.services import EphemeralStore, Services, Store
from skillyard.runtime.session import HeldSession
from skillyard.runtime.streams import Streams
from skillyard.tools.built_in import check_names
from skillyard.tools.function import tool
from skillyard.tools.run_secrets import GetSecret, ask
from skillyard.tools.tool import Tool
from skillyard.tools.toolbox import Authorize
from skillyard.tools.trust import AskTrust

if TYPE_CHECKING:
    from skillyard.admin.doctor.machine import DoctorReport
    from skillyard.admin.gc import GcResult
    from skillyard.api.bots import Bots
    from skillyard.api.cluster import Cluster
    from skillyard.api.config import Config
    from skillyard.api.evals import Evals
    from skillyard.api.installer import Installer
    from skillyard.api.mcp import McpServers
    from skillyard.api.memory import Memories
    from skillyard.api.plugins import Plugins
    from skillyard.api.runs import Runs
    from skillyard.api.schedules import Schedules
    from skillyard.api.sessions import Sessions
    from skillyard.api.skills import Skills
    from skillyard.api.tokens import Tokens
    from skillyard.api.trust import Trusts
    from skillyard.api.uploads import Uploads
    from skillyard.api.workflows import Workflows


class Skillyard:
    """Runs tasks with skills. One instance serves many runs at once, from any thread or event loop.

    It takes any setting by name. Those not given come from the environment and the settings files.
    `tools` are your own functions, for the model to call. `scope` says whose runs these are.
    `authorize` is asked before each tool call, `judge` answers a workflow's questions, `ask_trust`
    asks a person whether to trust a skill, and `get_secret` supplies a scope's secrets.

    Bad input raises `SkillyardError`. A run that fails does not raise: its result says why.
    """

    def __init__(
        self,
        model: str | Model | None = None,
        *,
        skill_dirs: Sequence[PathLike] | None = None,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        scope: Scope | None = None,
        authorize: Authorize | None = None,
        judge: HostJudge | None = None,
        ask_trust: AskTrust | None = None,
        get_secret: GetSecret | None = None,
        **settings: Any,
    ) -> None:
        folders = None if skill_dirs is None else listed(skill_dirs)
        self._model = None if model is None or isinstance(model, str) else model
        self._authorize, self._judge, self._ask_trust = authorize, judge, ask_trust
        if not (get_secret is None or callable(get_secret)):
            raise TypeError("get_secret must be a function of a scope and a name")
        self._get_secret = get_secret
        given = {
            "model": self._model.name if self._model else model,
            "skill_dirs": folders,
            **settings,
        }
        self._settings, self.warnings = load_settings(given)
        self._host_limits = self._settings.limits
        self._tools = [_as_tool(each) for each in tools]
        taken = [each.spec.name for each in self._tools]
        plugged, skipped = plugin_tools(self.settings, taken)
        self._tools += plugged
        self.warnings += skipped
        # An unknown tool may belong to a skipped plugin. Then only runs are refused, so that the
        # commands which fix the plugin still work.
        if not skipped:
            self._check_tool_names([*self.settings.disable_tools, *self.settings.ask])
        self._scope = Scope() if scope is None else _checked(scope)
        # They differ only in an ephemeral view, whose trust and usage must outlive it.
        self._store = self._durable = Store(self.settings)
        self._held: HeldSession | None = None

    @property
    def settings(self) -> Settings:
        """The settings in force. They are read-only."""
        return self._settings

    @property
    def scope(self) -> Scope:
        """Whose runs, sessions and bots this Skillyard sees."""
        return self._scope

    @property
    def is_ephemeral(self) -> bool:
        """Internal: whether this view came from `ephemeral`."""
        return isinstance(self._store, EphemeralStore)

    def ephemeral(self) -> "Skillyard":
        """Return a view whose runs and sessions are stored apart, and deleted when it is closed."""
        return _Ephemeral(self)

    def with_settings(self, settings: Settings) -> "Skillyard":
        """Internal: return a view with these settings. The database stays the same."""
        return _View(self, self.scope, settings)

    def with_scope(self, scope: Scope) -> "Skillyard":
        """Return a view for another scope. It shares the database, and is cheap to make."""
        return _View(self, _checked(scope), self.settings)

    def restricted(self, more: Restrictions, limits: Limits) -> "Skillyard":
        """Internal: return a view with more restrictions, and with these limits."""
        self._check_tool_names([*more.ask, *more.disable_tools])
        return _View(self, self.scope, replace(self.settings.restricted(more), limits=limits))

    def with_model(self, model: str) -> "Skillyard":
        """Internal: return a view with another model."""
        view = _View(self, self.scope, with_model(self.settings, model))
        view._model = self._model if model == self.settings.model else None
        return view

    def with_questions(self, on: bool) -> "Skillyard":
        """Return a view whose runs may, or may not, ask the user questions."""
        return _View(self, self.scope, replace(self.settings, questions=on))

    def with_open_session(self) -> "Skillyard":
        """Internal: return a view that keeps its sandbox and connections open between runs.

        It runs one task at a time.
        """
        return _View(self, self.scope, self.settings, self._store.hold_session())

    async def arun(self, prompt: str, **options: Unpack[RunOptions]) -> RunResult:
        """Do a task, and return its result when the run has ended or waits for a person."""
        check_options("run", options, RunOptions)
        job = await turn_for(prompt, options, self.settings.limits)
        return typed(await start.start(self._services(), job, options), options.get("schema"))

    async def asubmit(
        self, prompt: str, *, idempotency_key: str | None = None, **options: Unpack[TaskOptions]
    ) -> RunResult:
        """Queue a task for a worker, and return at once. A repeated key gives the same run."""
        check_options("submit", options, TaskOptions)
        job = await turn_for(prompt, options, self.settings.limits)
        return await start.submit(self._services(), job, options, idempotency_key)

    async def aexec(
        self,
        skill: str,
        command: str | Sequence[str] = (),
        *,
        prompt: str = "",
        stdin: bytes | str | IO[bytes] | None = None,
        stdout: IO[bytes] | None = None,
        stderr: IO[bytes] | None = None,
        **options: Unpack[ExecOptions],
    ) -> ExecResult:
        """Run a shell line or an argument list in the sandbox, with a skill's files and no model.

        With no command, it runs the skill's `scripts/run-workflow.sh` with `prompt`. The command
        reads `stdin`. Everything that it prints is also written to the binary files `stdout` and
        `stderr`, as it comes.
        """
        check_options("exec", options, ExecOptions)
        argv = ("bash", "-c", command) if isinstance(command, str) else tuple(listed(command))
        stdin = stdin.encode() if isinstance(stdin, str) else stdin
        streams = Streams(io.BytesIO(stdin) if isinstance(stdin, bytes) else stdin, stdout, stderr)
        job = Exec(skill, tuple(map(well_formed, argv)), well_formed(prompt), stdin is not None)
        if redactor_for(self.settings).fact(job) != job:
            message = "The command holds the value of a secret, and a run records its command."
            raise bad_input("secret_invalid", message, "Write '$NAME' in a shell line instead.")
        with_skill = cast(RunOptions, {**options, "skills": [skill]})
        services = replace(self._services(), streams=streams)
        return cast(ExecResult, await start.start(services, job, with_skill))

    async def stream(self, prompt: str, **options: Unpack[RunOptions]) -> AsyncIterator[Event]:
        """Do a task, and yield its events as they happen.

        The last event has the type `result`, and holds the `RunResult`. Closing the stream early
        interrupts the run.
        """
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        watcher, options["on_event"] = options.get("on_event"), events.put_nowait
        run = asyncio.create_task(self.arun(prompt, **options))
        run.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                if watcher:
                    watcher(event)
                yield event
        finally:
            if run.cancel():
                with suppress(asyncio.CancelledError):
                    await run
        yield result_event(run.result())

    def toolbox(self, **options: Unpack[ToolboxOptions]) -> Toolbox:
        """Return the skill tools, for an agent loop of your own."""
        check_options("toolbox", options, ToolboxOptions)
        return Toolbox(self.with_questions(False).with_open_session()._services, options)

    async def adoctor(
        self,
        skill: str | None = None,
        *,
        live: bool = False,
        on_progress: OnProgress = lambda _: None,
    ) -> "DoctorReport":
        """Report what works on this machine, or what a `skill` lacks here.

        With `live`, try the model with one real tool call.
        """
        from skillyard.admin.doctor.live import examine_live
        from skillyard.admin.doctor.machine import examine, report
        from skillyard.admin.doctor.schedules import examine_schedules

        trust, has_get_secret = self._durable.trust, self._get_secret is not None
        only_live = live and skill is None
        checks = [] if only_live else await examine(self.settings, trust, skill, has_get_secret)
        if skill is None and not live:
            checks += await examine_schedules(
                self.settings, lambda: self._services().ledger, checks
            )
        if live:
            checks += await examine_live(self.settings, self._model, on_progress)
        return report(checks)

    async def ausage(
        self, *, since: date | str | None = None, by: By = "day", only_own: bool = False
    ) -> UsageReport:
        """Add up the scope's model calls and their cost, from the day `since` (in UTC) on.

        A Skillyard with no scope reports on every scope, unless `only_own` is set.
        """
        scope = self.scope if only_own or self.scope != Scope() else None
        return await read_usage(self._durable.ledger(self.scope), scope, since, by)

    async def agc(
        self, *, older_than: str | None = None, all_scopes: bool = False, dry_run: bool = False
    ) -> "GcResult":
        """Remove what a crash left, and what nothing refers to, in every scope.

        With `older_than`, such as "30d", also delete the ended sessions that were last used that
        long ago: this scope's, or with `all_scopes` everyone's. A `dry_run` changes nothing.
        """
        from skillyard.admin.gc import sweep

        ledger = self._services().ledger
        return await sweep(ledger, older_than, all_scopes=all_scopes, dry_run=dry_run)

    async def aping(self) -> None:
        """Internal: raise unless the database and the blobs can be written to."""
        ledger = self._services().ledger
        await ledger.database.check()
        await asyncio.to_thread(ledger.blobs.check)

    async def asettings_for(self, **options: Unpack[TaskOptions]) -> Settings:
        """Internal: return the settings that a task would run with. Its bot may set the model."""
        return await request.settings_for(self._services(), options)

    def redact(self, text: str) -> str:
        """Internal: return `text` with the value of every secret and API key removed."""
        return redactor_for(self.settings).text(text)

    run = blocking(arun)
    submit = blocking(asubmit)
    exec = blocking(aexec)
    doctor = blocking(adoctor)
    usage = blocking(ausage)
    gc = blocking(agc)
    settings_for = blocking(asettings_for)

    @property
    def skills(self) -> "Skills":
        from skillyard.api.skills import Skills

        return Skills(self._settings, self._services, self._durable.trust, self._find_secret)

    @property
    def installer(self) -> "Installer":
        from skillyard.api.installer import Installer

        return Installer(self._settings, self._durable.trust)

    @property
    def trust(self) -> "Trusts":
        from skillyard.api.trust import Trusts

        return Trusts(self._settings, self._durable.trust)

    @property
    def mcp(self) -> "McpServers":
        from skillyard.api.mcp import McpServers

        return McpServers(self._settings, self._scope, self._get_secret, self._durable.trust)

    @property
    def runs(self) -> "Runs":
        from skillyard.api.runs import Runs

        return Runs(self._services)

    @property
    def sessions(self) -> "Sessions":
        from skillyard.api.sessions import Sessions

        return Sessions(self._services)

    @property
    def workflows(self) -> "Workflows":
        from skillyard.api.workflows import Workflows

        return Workflows(self._settings, self._tools, self._judge is not None, self._services)

    @property
    def evals(self) -> "Evals":
        from skillyard.api.evals import Evals

        return Evals(self._services)

    @property
    def bots(self) -> "Bots":
        from skillyard.api.bots import Bots

        return Bots(self._services)

    @property
    def memory(self) -> "Memories":
        from skillyard.api.memory import Memories

        return Memories(self._services)

    @property
    def schedules(self) -> "Schedules":
        from skillyard.api.schedules import Schedules

        return Schedules(self._services)

    @property
    def plugins(self) -> "Plugins":
        from skillyard.api.plugins import Plugins

        return Plugins(self._settings)

    @property
    def config(self) -> "Config":
        from skillyard.api.config import Config

        return Config()

    @property
    def tokens(self) -> "Tokens":
        from skillyard.api.tokens import Tokens

        return Tokens(self._services)

    @property
    def cluster(self) -> "Cluster":
        from skillyard.api.cluster import Cluster

        return Cluster(self._settings, self._services)

    @property
    def uploads(self) -> "Uploads":
        from skillyard.api.uploads import Uploads

        return Uploads(self._services)

    def close(self) -> None:
        """Close the database and any open connections. A `with` block does this at its end."""
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def _check_tool_names(self, names: Sequence[str]) -> None:
        check_names(names, [each.spec.name for each in self._tools])

    def _find_secret(self, name: str) -> str | None:
        """Return the value that a command of this scope would get for a secret."""
        if self._get_secret is None:
            return os.getenv(name)
        return block_on(ask(self._get_secret, self.scope, [name], self.settings.limits)).get(name)

    def _services(self) -> Services:
        return Services(
            self._store.ledger(self._scope),
            self.settings,
            self.warnings,
            self._tools,
            self._authorize,
            self._judge,
            self._model,
            self._durable.trust,
            self._host_limits,
            self._store.history,
            self._held,
            ask_trust=self._ask_trust,
            get_secret=self._get_secret,
            open_lasting=partial(self._durable.ledger, self.scope) if self.is_ephemeral else None,
        )


class _View(Skillyard):
    """A Skillyard with its own scope, settings and open session. It shares all the rest."""

    def __init__(
        self, base: Skillyard, scope: Scope, settings: Settings, held: HeldSession | None = None
    ) -> None:
        self._scope, self._settings, self._held = scope, settings, held
        self._store, self._durable = base._store, base._durable
        self._tools, self.warnings = base._tools, base.warnings
        self._model, self._judge, self._authorize = base._model, base._judge, base._authorize
        self._ask_trust, self._get_secret = base._ask_trust, base._get_secret
        self._host_limits = base._host_limits

    def close(self) -> None:
        """Close only this view's open session, since the database belongs to the original."""
        if self._held:
            self._held.close()


class _Ephemeral(_View):
    """A view with a temporary store of its own."""

    def __init__(self, base: Skillyard) -> None:
        super().__init__(base, base.scope, base.settings)
        self._store = EphemeralStore(base.settings)

    def close(self) -> None:
        self._store.close()


def services_of(yard: Skillyard) -> Services:
    """Return what the runtime needs from `yard`. Only `api` and `worker` may use it."""
    return yard._services()


def result_event(result: RunResult) -> Event:
    """Wrap a result as the last event of a stream."""
    return Event(VERSION, result.run_id, None, iso(now_ms()), "result", result)


def _checked(scope: Scope) -> Scope:
    if not isinstance(scope, Scope):
        raise TypeError(f"scope must be a Scope, such as Scope(user='…'), not {scope!r}")
    return scope


def _as_tool(given: Any) -> Tool:
    result: Tool = given if hasattr(given, "needs_approval") else tool(given)
    return result
