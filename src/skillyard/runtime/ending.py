"""Ends a run: what it made is delivered however it went, and no later error hides the first."""

import asyncio
from collections.abc import Sequence
from functools import reduce
from typing import Any

from skillyard.core import events as e
from skillyard.core.errors import Failure, SkillyardError
from skillyard.core.results import Artifact
from skillyard.core.text import counted, some_of
from skillyard.runtime.delivery import deliver, with_secrets_of
from skillyard.runtime.secrets import redactor_for
from skillyard.sandbox import artifacts, strays
from skillyard.sandbox.workspace import Workspace
from skillyard.skills.snapshot import restore
from skillyard.storage.faults import StorageFault, unless_damaged
from skillyard.storage.finishing import interruptible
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
    warnings: list[str] = []
    try:
        found = await interruptible(_collect, workspace, journal, earlier)
        warnings += found.warnings
        async for artifact in deliver(found.artifacts, journal, ledger, warnings):
            made.append(artifact)
        if lost := found.lost:
            message = f"Could not deliver {counted(len(lost), 'file')}: {some_of(lost)}."
            fix = "The run's warnings say why, and where they are."
            failure = failure or Failure("delivery_incomplete", message, fix)
    except (SkillyardError, OSError) as error:
        if isinstance(error, StorageFault) and not (failure is CANCELLED and is_local(error)):
            raise  # to be resumed; cancelling is the way out if the folder never has room
        code = error.code if isinstance(error, SkillyardError) else "delivery_incomplete"
        fix = f"The files that were not delivered are still in {workspace.files.root}."
        warnings += [f"{cause_of(error)} {fix}"] if failure else []
        failure = failure or Failure(code, cause_of(error), fix)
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


def is_local(error: SkillyardError | OSError) -> bool:
    """Whether the fault lies with a folder or a file, and not with the ledger or a server."""
    return not isinstance(error, StorageFault) or error.code in ("disk_full", "storage_unwritable")


def cause_of(error: SkillyardError | OSError) -> str:
    if isinstance(error, SkillyardError):
        return error.message
    return f"No files were delivered: {error.strerror}."


def _collect(
    workspace: Workspace, journal: Journal, earlier: Sequence[e.Event]
) -> artifacts.Collected:
    started, events, warnings = journal.started, [*earlier, *journal.events], list[str]()
    for pinned in Disclosure(events).pinned.values():
        with unless_damaged():
            workspace.skills.add(pinned.name, restore(pinned.digest, journal.blobs).files)
            continue
        warnings.append(f"The snapshot of {pinned.name} is lost, so its files count as the run's.")
    if all(step.repeatable for step in e.facts_of(journal.events, e.Prepared)):
        return artifacts.Collected([], [], [])
    # A file may have got its secret in an earlier turn.
    turns = (each.settings for each in e.facts_of(events, e.RunStarted))
    redactor = redactor_for(reduce(with_secrets_of, turns, started.settings))
    is_in_place = bool(started.workspace) and started.out_dir in (None, started.workspace)
    found = artifacts.collect(workspace, started.settings.limits, redactor, is_in_place=is_in_place)
    found.warnings.extend(warnings if found.artifacts else strays.warnings_about(workspace))
    return found
