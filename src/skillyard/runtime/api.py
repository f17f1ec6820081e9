"""The Python API. The command line is one of its callers."""

import asyncio
import copy
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self, Unpack, cast

import msgspec

from skillyard.core.clock import iso, now_ms
from skillyard.core.errors import bad_input
from skillyard.core.events import VERSION, Event
from skillyard.core.jobs import Exec, Job
from skillyard.core.judgement import HostJudge
from skillyard.core.results import ExecResult, RunResult
from skillyard.core.scope import Scope
from skillyard.core.settings import Settings, load_settings
from skillyard.core.text import well_formed
from skillyard.models.model import Model
from skillyard.runtime import starting
from skillyard.runtime.admission import turn_for
from skillyard.runtime.blocking import block_on, blocking
from skillyard.runtime.bots import Bots
from skillyard.runtime.cluster import Cluster
from skillyard.runtime.host import Host
from skillyard.runtime.inputs import PathLike, listed
from skillyard.runtime.installer import Installer
from skillyard.runtime.memories import Memories
from skillyard.runtime.options import ExecOptions, RunOptions, check_options
from skillyard.runtime.plugins import Plugins, plugin_tools
from skillyard.runtime.runs import Runs
from skillyard.runtime.schedules import Schedules
from skillyard.runtime.secrets import redactor_for
from skillyard.runtime.sessions import Sessions
from skillyard.runtime.skills import Skills
from skillyard.runtime.store import Store
from skillyard.runtime.sweep import GcResult, sweep
from skillyard.runtime.tokens import Tokens
from skillyard.runtime.toolbox import Toolbox
from skillyard.runtime.tracing import traced
from skillyard.runtime.workflows import Workflows
from skillyard.storage.ledger import new_id
from skillyard.tools.authorization import Authorize
from skillyard.tools.built_in import check_names
from skillyard.tools.function import tool
from skillyard.tools.submit import as_output_type
from skillyard.tools.tool import Tool

if TYPE_CHECKING:
    from skillyard.runtime.doctor import DoctorReport


class Skillyard:
    """Runs tasks with skills. One can serve many runs at once, from any thread or event loop.

    `settings` are those of docs/settings.md. What is not given comes from the environment and the
    settings files. Bad input raises `SkillyardError`; a run that fails is a result.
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
        **settings: Any,
    ) -> None:
        folders = None if skill_dirs is None else listed(skill_dirs)
        self._model = None if model is None or isinstance(model, str) else model
        self._authorize, self._judge = authorize, judge
        given = {
            "model": self._model.name if self._model else model,
            "skill_dirs": folders,
            **settings,
        }
        self.settings, self.warnings = load_settings(given)
        self._tools = [_as_tool(each) for each in tools]
        taken = [each.spec.name for each in self._tools]
        plugged, skipped = plugin_tools(self.settings, taken)
        self._tools += plugged
        self.warnings += skipped
        # With a plugin skipped, a name that is unknown may be one of its tools.
        mentioned = () if skipped else (*self.settings.disable_tools, *self.settings.ask)
        check_names(mentioned, [each.spec.name for each in self._tools])
        if not isinstance(scope, Scope | None):
            raise TypeError(f"scope must be a Scope, such as Scope(user='…'), not {scope!r}")
        self._scope, self._store = scope or Scope(), Store(self.settings)
        self._equip()

    def _equip(self) -> None:
        self.skills = Skills(self.settings)
        self.installer = Installer(self.settings)
        self.runs = Runs(self._host)
        self.sessions = Sessions(self._host)
        self.bots = Bots(self._host)
        self.memory = Memories(self._host)
        self.schedules = Schedules(self._host)
        self.plugins = Plugins(self.settings)
        self.tokens = Tokens(self._host)
        self.cluster = Cluster(self.settings, self._host)
        has_judge = self._judge is not None
        self.workflows = Workflows(self.settings, self._tools, has_judge, self._start, self._submit)

    async def arun(self, prompt: str, **options: Unpack[RunOptions]) -> RunResult:
        """Do a task. It returns when the run has ended, or waits for a person."""
        result = await self._start(turn_for(prompt, options), options)
        if result.status != "completed":
            return result
        return msgspec.structs.replace(
            result, output=as_output_type(result.output, options.get("schema"))
        )

    async def asubmit(
        self, prompt: str, *, idempotency_key: str | None = None, **options: Unpack[RunOptions]
    ) -> RunResult:
        """Queue a task for a worker, and return at once. A key that was used gives that run."""
        return await self._submit(turn_for(prompt, options), options, idempotency_key)

    async def aexec(
        self,
        skill: str,
        command: str | Sequence[str] = (),
        *,
        prompt: str = "",
        **options: Unpack[ExecOptions],
    ) -> ExecResult:
        """Run a shell line or an argument list with a skill loaded, and no model.

        With no command, the skill's `scripts/run-workflow.sh` gets `prompt`.
        """
        argv = ("bash", "-c", command) if isinstance(command, str) else tuple(listed(command))
        job = Exec(skill, tuple(map(well_formed, argv)), well_formed(prompt))
        if redactor_for(self.settings).fact(job) != job:
            message = "The command holds the value of a secret, and a run records its command."
            raise bad_input("secret_invalid", message, "Write '$NAME' in a shell line instead.")
        with_skill = cast(RunOptions, {**options, "skills": [skill]})
        return cast(ExecResult, await self._start(job, with_skill))

    run = blocking(arun)
    submit = blocking(asubmit)
    exec = blocking(aexec)

    async def stream(self, prompt: str, **options: Unpack[RunOptions]) -> AsyncIterator[Event]:
        """The run's events as they happen. The last has the type `result`, and the `RunResult`.

        Closing the stream early interrupts the run.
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
        result = run.result()
        yield Event(VERSION, result.run_id, None, iso(now_ms()), "result", result)

    def toolbox(self, **options: Unpack[ExecOptions]) -> Toolbox:
        """The skill tools, for an agent loop of your own."""
        if session_id := options.get("session"):
            block_on(self._host().ledger.require_session(session_id))
        return Toolbox(self._host, options)

    def doctor(self, skill: str | None = None) -> "DoctorReport":
        """What works on this machine, or what a skill lacks here."""
        from skillyard.runtime.doctor import examine

        return block_on(examine(self.settings, skill))

    def gc(self) -> GcResult:
        return block_on(sweep(self._host().ledger))

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    async def _start(self, job: Job, options: RunOptions) -> RunResult:
        host, session_id = self._host(), await self._session(options)
        with traced(options.get("on_event"), session_id) as watcher:
            return await starting.start(host, session_id, job, options | {"on_event": watcher})

    async def _submit(self, job: Job, options: RunOptions, key: str | None) -> RunResult:
        return await starting.submit(self._host(), await self._session(options), job, options, key)

    async def _session(self, options: RunOptions) -> str:
        check_options(options)
        if session_id := options.get("session"):
            await self._host().ledger.require_session(session_id)
        return session_id or new_id("ses")

    def _host(self) -> Host:
        return Host(
            self._store.ledger(self._scope),
            self.settings,
            self.warnings,
            self._tools,
            self._authorize,
            self._judge,
            self._model,
        )


def host_of(yard: Skillyard) -> Host:
    """For Skillyard's own front ends."""
    return yard._host()


def view_of(
    yard: Skillyard, scope: Scope | None = None, settings: Settings | None = None
) -> Skillyard:
    """For them too: the same Skillyard as one caller sees it. It is not to be closed."""
    view = copy.copy(yard)
    view._scope, view.settings = scope or yard._scope, settings or yard.settings
    view._equip()
    return view


def _as_tool(given: Any) -> Tool:
    result: Tool = given if hasattr(given, "needs_approval") else tool(given)
    return result
