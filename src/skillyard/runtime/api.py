"""The Python API. The command line is one of its callers."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, Self, Unpack

from skillyard.core.clock import iso, now_ms
from skillyard.core.events import VERSION, Event, Turn
from skillyard.core.paths import data_dir
from skillyard.core.results import RunResult
from skillyard.core.scope import Scope
from skillyard.core.settings import load_settings
from skillyard.core.text import well_formed
from skillyard.runtime import lifecycle
from skillyard.runtime.blocking import block_on
from skillyard.runtime.inputs import PathLike, listed
from skillyard.runtime.installer import Installer
from skillyard.runtime.options import Host, RunOptions
from skillyard.runtime.runs import Runs
from skillyard.runtime.skills import Skills
from skillyard.runtime.wiring import check_tools
from skillyard.storage.blobs import Blobs
from skillyard.storage.database import Database
from skillyard.storage.ledger import Ledger
from skillyard.storage.sqlite import SqliteDatabase
from skillyard.tools.tool import Tool, tool


class Skillyard:
    """Runs tasks with skills. One can serve many runs at once, from any thread or event loop.

    `settings` are those of docs/settings.md. What is not given comes from the environment and the
    settings files. Bad input raises `SkillyardError`; a run that fails is a result.
    """

    def __init__(
        self,
        model: str | None = None,
        *,
        skill_dirs: Sequence[PathLike] | None = None,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        scope: Scope | None = None,
        **settings: Any,
    ) -> None:
        folders = None if skill_dirs is None else listed(skill_dirs)
        given = {"model": model, "skill_dirs": folders, **settings}
        self.settings, self.warnings = load_settings(given)
        self._tools = [_as_tool(each) for each in tools]
        check_tools(self.settings, self._tools)
        self._scope = scope or Scope()
        self._database: Database | None = None
        self._opening = threading.Lock()
        self.skills = Skills(self.settings)
        self.installer = Installer(self.settings)
        self.runs = Runs(self._host)

    def run(self, prompt: str, **options: Unpack[RunOptions]) -> RunResult:
        return block_on(self.arun(prompt, **options))

    async def arun(self, prompt: str, **options: Unpack[RunOptions]) -> RunResult:
        if unknown := options.keys() - RunOptions.__annotations__.keys():
            raise TypeError(f"run() got an unexpected keyword argument {min(unknown)!r}")
        job = Turn(well_formed(prompt), tuple(listed(options.get("skills", ()))))
        return await lifecycle.start(self._host(), job, options)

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

    def close(self) -> None:
        with self._opening:
            if self._database:
                self._database.close()
                self._database = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def _host(self) -> Host:
        """The ledger is opened at its first use: listing skills needs none."""
        with self._opening:
            self._database = self._database or SqliteDatabase(data_dir())
            ledger = Ledger(self._database, Blobs(data_dir() / "blobs"), self._scope)
        return Host(ledger, self.settings, self.warnings, self._tools)


def _as_tool(given: Any) -> Tool:
    result: Tool = given if hasattr(given, "spec") else tool(given)
    return result
