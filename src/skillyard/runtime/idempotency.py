"""Tells whether a request that repeats an idempotency key is the one that first used it."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from skillyard.core import events as e
from skillyard.core.aio import interruptible
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.jobs import Job
from skillyard.core.metadata import checked_metadata
from skillyard.core.scope import Scope
from skillyard.core.settings import Settings
from skillyard.runtime.inputs import check_bytes
from skillyard.runtime.request import Files, TaskOptions, with_inputs, with_limits
from skillyard.runtime.services import Services

_HASHED_APART = ("schema", "metadata", "limits", "max_cost")


def id_for(kind: str, scope: Scope, key: str) -> str:
    """Derive an id from a key, so that two requests with that key cannot both make something."""
    return f"{kind}_{hash_of(scope, key)}"


def schedule_request(services: Services, job: Job, options: TaskOptions, *more: object) -> str:
    """Hash all that a schedule asks for. `more` is what a run's request would not have."""
    return hash_of(queued_for(services, job, options), more)


def queued_for(services: Services, job: Job, options: TaskOptions) -> e.RunQueued:
    """Return the fact that queues a request, with hashes of all that it asks for."""
    settings = with_limits(services.settings, options)
    asked: dict[str, Any] = {n: it for n, it in options.items() if n not in _HASHED_APART}
    if metadata := checked_metadata(options.get("metadata")):
        asked["metadata"] = metadata
    if isinstance(files := options.get("files"), Mapping):
        check_bytes(files, settings.limits)
        asked["files"] = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    return e.RunQueued(True, hash_of(job, asked), terms_of(services, settings))


def terms_of(services: Services, settings: Settings) -> str:
    """Hash a request's restrictions and limits."""
    # Only limits of its own count, so a retry is not refused because the host has changed one.
    hosts, limits = map(msgspec.structs.asdict, (services.host_limits, settings.limits))
    own_limits = {name: float(it or 0) for name, it in limits.items() if it != hosts[name]}
    lists = (settings.ask, settings.disable_tools, settings.only_skills)
    names = [None if each is None else sorted({*each}) for each in lists]
    return hash_of(settings.read_only, names, bool(settings.questions), own_limits)


async def require_same(
    services: Services, events: Sequence[e.Event], queued: e.RunQueued, files: Files
) -> None:
    """Refuse a request that is not the one which made the run of these events."""
    first = next(e.facts_of(events, e.RunQueued))
    if first.request != queued.request:
        raise conflict(events[0].run_id)
    if first.terms not in ("", queued.terms):
        raise conflict(events[0].run_id, ", with other restrictions or limits")
    if first.terms and await _have_changed(services, events[0].data, files):
        raise conflict(events[0].run_id, ", whose files had other contents")


async def _have_changed(services: Services, started: e.RunStarted, files: Files) -> bool:
    """Read files that were given by path again. One that has gone since counts as unchanged."""
    if started.workspace or isinstance(files, Mapping) or not files:  # a run changes its workspace
        return False
    blobs, without_out = services.ledger.blobs, msgspec.structs.replace(started, out_dir=None)
    try:
        async with blobs.in_use():
            now = await interruptible(with_inputs, without_out, files, blobs, [])
    except SkillyardError as error:
        if error.code != "file_not_found":
            raise
        return False
    return [each.sha256 for each in now.inputs] != [each.sha256 for each in started.inputs]


def conflict(made: str, how: str = "") -> SkillyardError:
    message = f"That idempotency key made {made}, from another request{how}."
    return bad_input("idempotency_conflict", message, "Give each request a key of its own.")


def hash_of(*parts: object) -> str:
    encoded = msgspec.json.encode(parts, enc_hook=str, order="sorted")
    return hashlib.sha256(encoded).hexdigest()[:24]
