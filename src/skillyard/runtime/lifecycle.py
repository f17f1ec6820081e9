"""Takes a run from its start to its end: stage, do the job, deliver, clean up."""

import asyncio
from typing import Any

from skillyard.core.errors import Failure, SkillyardError, bad_input
from skillyard.core.events import InputStaged, RunEnded, Turn, Warned
from skillyard.core.results import Artifact, RunResult
from skillyard.models.connect import check
from skillyard.runtime.admission import admit
from skillyard.runtime.delivery import deliver
from skillyard.runtime.options import Host, RunOptions
from skillyard.runtime.summary import summarize
from skillyard.runtime.turn import model_choice, take_turn
from skillyard.runtime.wiring import Run, runs_commands, wire
from skillyard.sandbox import artifacts
from skillyard.sandbox.select import select_sandbox
from skillyard.skills.catalog import scan
from skillyard.storage.faults import StorageFault
from skillyard.storage.journal import Journal
from skillyard.storage.ledger import new_id


async def start(host: Host, job: Turn, options: RunOptions) -> RunResult:
    """Raises if the run cannot begin. Once it has, a failure is in its result."""
    settings, run_id = host.settings, new_id("run")
    if not job.prompt.strip():
        raise bad_input("prompt_missing", "There is no task.", "Say what to do.")
    check(model_choice(settings))
    catalog = await asyncio.to_thread(scan, settings.skill_dirs, settings.limits)
    facts = await asyncio.to_thread(admit, host, run_id, job, catalog, options)
    sandbox = await select_sandbox(settings.sandbox) if runs_commands(settings) else None
    async with host.ledger.lease(new_id("ses")) as lease:
        journal = Journal(lease, run_id)
        if watcher := options.get("on_event"):
            journal.watch(watcher)
        await journal.append(*facts)
        await _advance(host, wire(host, journal, catalog, sandbox))
    return summarize(run_id, journal.session_id, "interrupted", journal.events)


async def _advance(host: Host, run: Run) -> None:
    """A cancellation or a fault of storage passes through, and leaves the run to be resumed."""
    if not any(isinstance(event.data, InputStaged) for event in run.journal.events):
        await asyncio.to_thread(run.workspace.stage, run.started.inputs)
        await asyncio.to_thread(artifacts.mark, run.workspace)
        await run.journal.append(InputStaged())
    try:
        output, failure = await take_turn(run), None
    except StorageFault:
        raise
    except SkillyardError as error:
        output, failure = None, error.failure
    await _finish(host, run, output, failure)


async def _finish(host: Host, run: Run, output: Any, failure: Failure | None) -> None:
    """What the run made is delivered even if it failed. A later error never hides the first."""
    made: list[Artifact] = []
    warnings: list[str] = []
    if not run.started.settings.read_only:
        limits = run.started.settings.limits
        made, warnings = await asyncio.to_thread(
            artifacts.collect, run.workspace, run.journal.blobs, limits
        )
    try:
        made = await deliver(made, run.started, host.ledger, warnings)
    except SkillyardError as error:
        made, fix = [], f"The files are still in {run.workspace.files.root}."
        warnings += [f"{error} {fix}"] if failure else []
        failure = failure or Failure(error.code, error.message, fix)
    try:
        await asyncio.to_thread(run.workspace.clean)
        cleaned = True
    except OSError as error:
        warnings.append(f"Could not clean up {run.workspace.folder}: {error.strerror}.")
        cleaned = False
    end = RunEnded("failed" if failure else "completed", output, failure, cleaned)
    await run.journal.append(*made, *map(Warned, warnings), end, durable=True)
