"""Ends a run: what it made is delivered however it went, and no later error hides the first."""

import asyncio
from collections.abc import Sequence
from typing import Any

from skillyard.core import events as e
from skillyard.core.errors import Failure, SkillyardError
from skillyard.core.results import Artifact
from skillyard.runtime.delivery import deliver
from skillyard.sandbox import artifacts, strays
from skillyard.sandbox.workspace import Workspace
from skillyard.skills.snapshot import restore
from skillyard.storage.faults import StorageFault
from skillyard.storage.journal import Journal
from skillyard.storage.ledger import Ledger
from skillyard.tools.session_skills import Disclosure

CANCELLED = Failure("cancelled", "The run was cancelled.", "Start a new one.")


async def end(
    ledger: Ledger,
    journal: Journal,
    workspace: Workspace,
    earlier: Sequence[e.Event],
    output: Any,
    failure: Failure | None,
) -> None:
    """Safe to do again after a crash: nothing is recorded until all of it is done."""
    made: list[Artifact] = []
    found, warnings = await asyncio.to_thread(_collect, workspace, journal, earlier)
    try:
        async for artifact in deliver(found, journal, ledger, warnings):
            made.append(artifact)
    except SkillyardError as error:
        if isinstance(error, StorageFault) and failure is not CANCELLED:
            raise  # to be resumed; cancelling is the way out if the folder never has room
        fix = f"The files that were not delivered are still in {workspace.files.root}."
        warnings += [f"{error.message} {fix}"] if failure else []
        failure = failure or Failure(error.code, error.message, fix)
    try:
        await asyncio.to_thread(workspace.clean)
        cleaned = True
    except OSError as error:
        warnings.append(f"Could not clean up {workspace.folder}: {error.strerror}.")
        cleaned = False
    ended = e.RunEnded("failed" if failure else "completed", output, failure, cleaned)
    if failure is CANCELLED:
        ended = e.RunEnded("cancelled", cleaned=cleaned)
    facts = [*made, *map(e.Warned, [*journal.doubts(), *warnings]), ended]
    await journal.append(*facts, durable=True)
    artifacts.unmark(workspace)


def _collect(
    workspace: Workspace, journal: Journal, earlier: Sequence[e.Event]
) -> tuple[list[Artifact], list[str]]:
    settings = journal.started.settings
    for pinned in Disclosure([*earlier, *journal.events]).pinned.values():
        workspace.skills.add(pinned.name, restore(pinned.digest, journal.blobs).files)
    writes = (step for step in e.facts_of(journal.events, e.Prepared) if not step.repeatable)
    if not any(writes):
        return [], []
    found, warnings = artifacts.collect(workspace, journal.blobs, settings.limits)
    return found, warnings if found else [*warnings, *strays.warnings_about(workspace)]
