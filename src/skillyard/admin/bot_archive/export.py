"""Writes all that a bot has, a record at a time."""

import asyncio
import errno
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import msgspec

from skillyard.admin.bot_archive import files
from skillyard.admin.bot_archive.exclusive import alone_with, scratch_for, work_through
from skillyard.admin.bot_archive.report import Transferred, report
from skillyard.admin.skill_bundles import blobs_of
from skillyard.core import export_format as f
from skillyard.core.aio import uncancellable
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import Input, RunStarted
from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.results import Artifact
from skillyard.core.text import some_of
from skillyard.runtime.bot_lookup import find_bot, has_data, manifest_of
from skillyard.runtime.deliver import with_secrets_of
from skillyard.runtime.inputs import PathLike
from skillyard.runtime.preflight import redactor_for
from skillyard.runtime.services import Services
from skillyard.skills.snapshot import Snapshot, restore
from skillyard.storage import event_rows
from skillyard.storage.schedules import ScheduleRows
from skillyard.storage.transfer import DiskSet, Outgoing, event_record
from skillyard.workspace import snapshot as saving
from skillyard.workspace.folders import bot_folder, session_folder
from skillyard.workspace.skill_links import LinkedSkillFiles
from skillyard.workspace.store import files_of_bot


async def export(services: Services, bot: str, target: PathLike | IO[bytes]) -> Transferred:
    if not await has_data(services, bot):  # a removed bot's data is exported too
        await find_bot(services, bot)
    ledger, manifest = services.ledger, await manifest_of(services, bot)
    async with alone_with(ledger, bot):
        with _opened(target, bot) as file, closing(DiskSet()) as seen:
            return await _Export(services, bot, file, seen).write(manifest)


class _Export:
    def __init__(self, services: Services, bot: str, file: IO[bytes], seen: DiskSet) -> None:
        self._ledger, self._bot, self._file, self._seen = services.ledger, bot, file, seen
        self._settings, self._redactor = services.settings, redactor_for(services.settings)
        """With the secrets of every run so far."""
        self._had_secret: set[str] = set()
        """The files that held a secret's value when a run last changed them."""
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
        notes = files.Notes([], [])
        if ledger.blobs.is_shared:
            await self._put_saved(notes)
        else:
            await self._put(self._workspace(unfinished, notes))
        await self._put([f.End(dict(self._counts))])
        self._file.flush()
        unset = [name for name in self._settings.secrets if not os.environ.get(name)]
        said = {
            "Left out of the workspace": notes.left_out,
            "A secret's value is redacted in": notes.redacted,
            "Files could not be searched for these secrets, which are not set here": unset,
        }
        warnings = [f"{what}: {some_of(names)}." for what, names in said.items() if names]
        return report(bot, self._counts, {}, warnings)

    def _events(self, run_id: str, rows: list[Any]) -> Iterator[f.Record]:
        """Each after the blobs that it needs."""
        blobs = self._ledger.blobs

        def snapshot(digest: str) -> Snapshot | None:
            return restore(digest, blobs) if self._seen.add(f"snapshot {digest}") else None

        for row in rows:
            event, fact = event_record(row), event_rows.decode(run_id, row, blobs).data
            self._check_secrets(run_id, fact)
            for sha256 in (event.blob, *blobs_of(fact, snapshot)):
                if sha256 and self._seen.add(sha256):
                    yield from map(f.Chunk, blobs.chunks(sha256))
                    yield f.Blob(sha256)
            yield event

    def _check_secrets(self, run_id: str, fact: object) -> None:
        """An event names its files by their hashes, so they cannot be redacted."""
        named: Sequence[Input | Artifact] = ()
        if isinstance(fact, RunStarted):
            if (settings := with_secrets_of(self._settings, fact.settings)) != self._settings:
                self._settings, self._redactor = settings, redactor_for(settings)
            named = fact.inputs
        elif isinstance(fact, Artifact):
            (self._had_secret.add if fact.redacted else self._had_secret.discard)(fact.path)
            named = () if fact.redacted else [fact]
        for each in named:
            if not each.sha256 or each.sha256 in self._seen:
                continue
            if secret := self._redactor.found_in(self._ledger.blobs.chunks(each.sha256)):
                message = f"The file {each.path} of {run_id} holds the value of {secret}."
                fix = f"Delete its session, which `skillyard runs show {run_id}` names."
                raise SkillyardError("export_failed", message, fix)

    def _workspace(self, unfinished: set[str], notes: files.Notes) -> Iterator[f.Record]:
        """Less the files that an unfinished run has on loan from its skills."""
        blobs = self._ledger.blobs
        workspace = SafeDir(bot_folder(blobs, self._ledger.scope, self._bot) / "workspace")
        lent: set[str] = set()
        for folder in (session_folder(blobs, each) for each in unfinished):
            lent.update(
                LinkedSkillFiles(SafeDir(folder), SafeDir(folder / "skills"), workspace).untouched()
            )
        yield from files.records_of(workspace, lent, self._redactor, self._had_secret, notes)

    async def _put_saved(self, notes: files.Notes) -> None:
        """Restored apart: this machine's own copy may be old, or have files that no other has."""
        ledger, items = self._ledger, await files_of_bot(self._ledger, self._bot)
        async with scratch_for(ledger, self._bot) as scratch:
            workspace = SafeDir(scratch / "workspace")
            await uncancellable(asyncio.to_thread(saving.restore, workspace, ledger.blobs, items))
            records = files.records_of(workspace, (), self._redactor, self._had_secret, notes)
            await self._put(records)

    async def _put(self, records: Iterable[f.Record]) -> None:
        await work_through(map(self._line, records))

    def _line(self, record: f.Record) -> int:
        self._counts[f.type_of(record)] += 1
        return self._file.write(msgspec.json.encode(record) + b"\n")


@contextmanager
def _opened(target: PathLike | IO[bytes], bot: str) -> Iterator[IO[bytes]]:
    if not isinstance(target, str | os.PathLike):
        yield target
        return
    path = Path(target).expanduser()
    try:
        # A pipe or a device is written to, where a file is replaced.
        is_special = path.exists() and not path.is_file()
        if path.is_file() and not _may_replace(path, bot):
            raise FileExistsError(errno.EEXIST, f"it exists, and is no export of '{bot}'")
        with path.open("wb") if is_special else _whole(path.resolve()) as file:
            yield file
    except OSError as error:
        message = f"Cannot write {target}: {error.strerror}."
        raise bad_input("file_unwritable", message, "Name another file.") from error


def _may_replace(path: Path, bot: str) -> bool:
    with path.open("rb") as file, suppress(msgspec.DecodeError, UnicodeDecodeError):
        line = file.readline(1024)
        return not line or msgspec.json.decode(line, type=f.Header).bot == bot
    return False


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
