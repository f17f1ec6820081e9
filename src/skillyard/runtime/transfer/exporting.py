"""Writes all that a bot has, a record at a time."""

import asyncio
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any

import msgspec

from skillyard.core import export_format as f
from skillyard.core.errors import bad_input
from skillyard.core.text import some_of
from skillyard.runtime.bots import find_bot, has_data, manifest_of
from skillyard.runtime.folders import bot_folder, session_folder
from skillyard.runtime.host import Host
from skillyard.runtime.inputs import PathLike
from skillyard.runtime.transfer import files
from skillyard.runtime.transfer.pacing import alone_with, scratch_for, work_through
from skillyard.runtime.transfer.references import blobs_of
from skillyard.runtime.transfer.report import Transferred, report
from skillyard.runtime.workspace_sync import files_of_bot
from skillyard.sandbox import saving
from skillyard.sandbox.beneath import Beneath
from skillyard.sandbox.loans import Loans
from skillyard.skills.snapshot import Snapshot, restore
from skillyard.storage import event_rows
from skillyard.storage.disk_set import DiskSet
from skillyard.storage.finishing import finishing
from skillyard.storage.ledger import Ledger
from skillyard.storage.schedules import ScheduleRows
from skillyard.storage.transfer import Outgoing, event_record


async def export(host: Host, bot: str, target: PathLike | IO[bytes]) -> Transferred:
    if not await has_data(host, bot):  # a removed bot's data is exported too
        await find_bot(host, bot)
    ledger, manifest = host.ledger, await manifest_of(host, bot)
    async with alone_with(ledger, bot):
        with _opened(target) as file, closing(DiskSet()) as seen:
            return await _Export(ledger, bot, file, seen).write(manifest)


class _Export:
    def __init__(self, ledger: Ledger, bot: str, file: IO[bytes], seen: DiskSet) -> None:
        self._ledger, self._bot, self._file, self._seen = ledger, bot, file, seen
        self._counts = Counter[str]()

    async def write(self, manifest: bytes | None) -> Transferred:
        ledger, bot = self._ledger, self._bot
        rows, unfinished = Outgoing(ledger.database, ledger.scope), set[str]()
        # Before the runs: a worker can queue one meanwhile, and a last run must be in the file.
        schedules = await ScheduleRows(ledger.database, ledger.scope).of(bot)
        await self._put([f.Header(f.FORMAT, f.VERSION, bot)])
        await self._put([] if manifest is None else [f.Manifest(manifest)])
        async for memories in rows.memories(bot):
            await self._put(memories)
        async for session, run in rows.runs(bot):
            self._seen.add(run.id)
            unfinished.update([session.id] if run.is_unfinished else [])
            await self._put([session, run] if self._seen.add(session.id) else [run])
            async for events in rows.events(run):
                await self._put(self._events(run.id, events))
        for row in schedules:
            last = row.last_run if (row.last_run or "") in self._seen else None  # or it is deleted
            await self._put([f.Schedule(*row._replace(last_run=last)[2:])])
        left_out: list[str] = []
        if ledger.blobs.is_shared:
            await self._put_saved(left_out)
        else:
            await self._put(self._workspace(unfinished, left_out))
        await self._put([f.End(dict(self._counts))])
        self._file.flush()
        warnings = [f"Left out of the workspace: {some_of(left_out)}."] if left_out else []
        return report(bot, self._counts, {}, warnings)

    def _events(self, run_id: str, rows: list[Any]) -> Iterator[f.Record]:
        """Each after the blobs that it needs."""
        blobs = self._ledger.blobs

        def snapshot(digest: str) -> Snapshot | None:
            return restore(digest, blobs) if self._seen.add(f"snapshot {digest}") else None

        for row in rows:
            event, fact = event_record(row), event_rows.decode(run_id, row, blobs).data
            for sha256 in (event.blob, *blobs_of(fact, snapshot)):
                if sha256 and self._seen.add(sha256):
                    yield from map(f.Chunk, blobs.chunks(sha256))
                    yield f.Blob(sha256)
            yield event

    def _workspace(self, unfinished: set[str], left_out: list[str]) -> Iterator[f.Record]:
        """Less the files that an unfinished run has on loan from its skills."""
        blobs = self._ledger.blobs
        workspace = Beneath(bot_folder(blobs, self._ledger.scope, self._bot) / "workspace")
        lent: set[str] = set()
        for folder in (session_folder(blobs, each) for each in unfinished):
            lent.update(Loans(Beneath(folder), Beneath(folder / "skills"), workspace).untouched())
        yield from files.records_of(workspace, lent, left_out)

    async def _put_saved(self, left_out: list[str]) -> None:
        """Restored apart: this machine's own copy may be old, or have files that no other has."""
        ledger, items = self._ledger, await files_of_bot(self._ledger, self._bot)
        async with scratch_for(ledger, self._bot) as scratch:
            workspace = Beneath(scratch / "workspace")
            await finishing(asyncio.to_thread(saving.restore, workspace, ledger.blobs, items))
            await self._put(files.records_of(workspace, (), left_out))

    async def _put(self, records: Iterable[f.Record]) -> None:
        await work_through(map(self._line, records))

    def _line(self, record: f.Record) -> int:
        self._counts[f.type_of(record)] += 1
        return self._file.write(msgspec.json.encode(record) + b"\n")


@contextmanager
def _opened(target: PathLike | IO[bytes]) -> Iterator[IO[bytes]]:
    if not isinstance(target, str | os.PathLike):
        yield target
        return
    path = Path(target).expanduser()
    try:
        # A pipe or a device is written to, where a file is replaced.
        is_special = path.exists() and not path.is_file()
        with path.open("wb") if is_special else _whole(path.resolve()) as file:
            yield file
    except OSError as error:
        message = f"Cannot write {target}: {error.strerror}."
        raise bad_input("file_unwritable", message, "Name another file.") from error


@contextmanager
def _whole(path: Path) -> Iterator[IO[bytes]]:
    descriptor, partial = tempfile.mkstemp(prefix=".skillyard-partial-", dir=path.parent)  # 0600
    try:
        with open(descriptor, "wb") as file:
            yield file
            os.fsync(descriptor)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)
