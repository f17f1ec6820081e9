"""Converts an event to a row and back. A large one keeps its data in a blob."""

import asyncio
from collections.abc import Sequence
from typing import Any

import msgspec

from skillyard.core import upgrade
from skillyard.core.clock import iso
from skillyard.core.events import STORED, VERSION, Event
from skillyard.core.fs.faults import StorageFault, damaged
from skillyard.storage.blobs import Blobs

_INLINE_BYTES = 16 * 1024

COLUMNS = "seq, at, v, type, step, data, blob"


async def encode(fact: msgspec.Struct, blobs: Blobs) -> tuple[str | None, str | None]:
    """Return the `data` and `blob` columns."""
    data = msgspec.json.encode(fact)
    if len(data) <= _INLINE_BYTES:
        return data.decode(), None
    return None, (await asyncio.to_thread(blobs.put, data)).sha256


def decode(run_id: str, row: Sequence[Any], blobs: Blobs) -> Event:
    """Decode a row, or raise: going on without an event could repeat the effect it recorded."""
    seq, at, version, kind, step, data, blob = row
    if version > VERSION or kind not in STORED:
        raise StorageFault(
            "database_too_new",
            f"Event {seq} of {run_id} was written by a newer Skillyard.",
            "Upgrade Skillyard.",
        )
    try:
        fact = upgrade.read(version, kind, data if blob is None else blobs.get(blob))
    except (msgspec.DecodeError, TypeError) as error:
        raise damaged(f"Event {seq} of {run_id}", error) from error
    return Event(version, run_id, seq, iso(at), kind, fact, step)
