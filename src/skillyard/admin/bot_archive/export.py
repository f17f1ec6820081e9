"""Writes everything that a bot has to a file, one record at a time."""

import errno
import hashlib
import os
import stat
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import msgspec

from skillyard.admin.bot_archive.transfer import Transferred, bot_locked, report, work_through
from skillyard.admin.used_blobs import blobs_of
from skillyard.core import export_format as f
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import CommandPrinted, Input, RunStarted, SkillPinned
from skillyard.core.fs.safe_dir import NotEntered, SafeDir
from skillyard.core.fs.write import replacing
from skillyard.core.results import Artifact
from skillyard.core.text import shorten, some_of
from skillyard.runtime.bot_lookup import copies_of, find_bot, has_data, manifest_of
from skillyard.runtime.inputs import PathLike
from skillyard.runtime.preflight import (
    redactor_for,
    scope_secrets,
    with_secrets_of,
    with_trusted_secrets,
)
from skillyard.runtime.services import Services
from skillyard.skills.snapshot import Snapshot, restore
from skillyard.storage import event_rows
from skillyard.storage.schedules import ScheduleRows
from skillyard.storage.transfer import DiskSet, ExportRows, event_record
from skillyard.workspace.artifacts import HoldsSecret, without_secrets
from skillyard.workspace.snapshot import Item, list_items
from skillyard.workspace.store import workspace_store


async def export(services: Services, bot: str, target: PathLike | IO[bytes]) -> Transferred:
    if not await has_data(services, bot):  # a removed bot's data is exported too
        await find_bot(services, bot)
    ledger, manifest = services.ledger, await manifest_of(services, bot)
    copies = await copies_of(services, bot)
    services = msgspec.structs.replace(services, settings=await with_trusted_secrets(services))
    secrets = await scope_secrets(services, ())
    async with bot_locked(ledger, bot):
        with _opened(target, bot) as file, closing(DiskSet()) as seen:
            return await _Export(services, bot, file, seen, secrets).write(manifest, copies)


class _Export:
    def __init__(
        self, services: Services, bot: str, file: IO[bytes], seen: DiskSet, secrets: dict[str, str]
    ) -> None:
        self._ledger, self._bot, self._file, self._seen = services.ledger, bot, file, seen
        self._settings, self._redactor = services.settings, redactor_for(services.settings)
        """The secrets of each run are added to it when that run is written."""
        self._redactor.add(secrets)
        self._known = os.environ | secrets
        self._had_secret: set[str] = set()
        """The files that held a secret's value when a run last changed them."""
        self._counts = Counter[str]()
        self._left_out, self._redacted = list[str](), list[str]()

    async def write(self, manifest: bytes | None, copies: list[str]) -> Transferred:
        ledger, bot = self._ledger, self._bot
        rows, unfinished = ExportRows(ledger.database, ledger.scope), set[str]()
        # Before the runs: a worker can queue one meanwhile, and a last run must be in the file.
        schedules = await ScheduleRows(ledger.database, ledger.scope).of(bot)
        await self._put([f.Header(f.FORMAT, f.VERSION, bot)])
        await self._put([] if manifest is None else [f.BotManifest(manifest)])
        async for memories in rows.memories(bot):
            await self._put(memories)
        async for session, run in rows.runs(bot):
            self._seen.add(run.id)
            unfinished.update([session.id] if run.is_unfinished else [])
            await self._put([session, run] if self._seen.add(session.id) else [run])
            async for events in rows.events(run):
                await self._put(self._events(run.id, events))
        async for session in rows.sessions(bot):  # those with no run
            await self._put([session] if self._seen.add(session.id) else [])
        async for messages in rows.messages(bot):  # but for those of a session made just now
            await self._put(each for each in messages if each.session in self._seen)
        for row in schedules:
            last = row.last_run if (row.last_run or "") in self._seen else None  # or it is deleted
            await self._put([f.Schedule(*row._replace(last_run=last)[2:])])
        async with workspace_store(ledger).read_bot(bot, unfinished) as (files, linked):
            await self._put(self._workspace(files, linked))
        await self._put([f.End(dict(self._counts))])
        self._file.flush()
        unset = [name for name in self._settings.secrets if not self._known.get(name)]
        said = {
            "Its users' copies are left out, and each is exported by its own name": copies,
            "Left out of the workspace": self._left_out,
            "A secret's value is redacted in": self._redacted,
            "Files could not be searched for these secrets, which are not set here": unset,
        }
        warnings = [f"{what}: {some_of(names)}." for what, names in said.items() if names]
        return report(bot, self._counts, {}, warnings)

    def _events(self, run_id: str, rows: list[Any]) -> Iterator[f.Record]:
        """Yield each event after the blobs that it needs."""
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
        """Refuse a file that holds a secret. It cannot be redacted: its event names it by hash."""
        named: Sequence[Input | Artifact] = ()
        if isinstance(fact, RunStarted):
            if (settings := with_secrets_of(self._settings, fact)) != self._settings:
                self._settings = settings
                self._redactor.include(redactor_for(settings))
            named = fact.inputs
        elif isinstance(fact, Artifact):
            (self._had_secret.add if fact.redacted else self._had_secret.discard)(fact.path)
            named = () if fact.redacted else [fact]
        elif isinstance(fact, CommandPrinted):
            named = [Input(f"with the output of step {fact.key}", fact.size, fact.sha256)]
        elif isinstance(fact, SkillPinned) and fact.is_own:
            files = restore(fact.digest, self._ledger.blobs).files.items()
            named = [Input(f"{path} in the skill {fact.name}", 0, sha256) for path, sha256 in files]
        for each in named:
            if not each.sha256 or each.sha256 in self._seen:
                continue
            if secret := self._redactor.found_in(self._ledger.blobs.chunks(each.sha256)):
                message = f"The file {each.path} of {run_id} holds the value of {secret}."
                fix = f"Delete its session, which `skillyard runs show {run_id}` names."
                raise SkillyardError("export_failed", message, fix)

    def _workspace(self, files: SafeDir, linked: set[str]) -> Iterator[f.Record]:
        """Yield the workspace's records. What cannot be exported is left out with its contents."""
        unreadable, failed = NotEntered(), b"\0"
        for item in list_items(files, linked, unreadable):
            if item.path.startswith(failed):
                continue
            try:
                records = self._records(files, item, unreadable.get(os.fsdecode(item.path)))
            except (HoldsSecret, OSError) as error:
                why = (
                    error.strerror
                    if isinstance(error, OSError)
                    else f"it holds the value of {error}"
                )
                self._left_out.append(f"{self._shown(item)} ({why})")
                failed = item.path + b"/"
            else:
                yield from records

    def _records(self, files: SafeDir, item: Item, error: OSError | None) -> Iterable[f.Record]:
        if len(item.path) > f.PATH_BYTES:
            raise OSError(errno.ENAMETOOLONG, "Its path is too long")
        if secret := self._redactor.found_in([item.path + b"\0" + item.target]):
            raise HoldsSecret(secret)
        if error:
            raise error
        if stat.S_ISDIR(item.mode):
            return [f.Folder(quote(item.path), item.mode & 0o777)]
        if item.target:
            return [f.Link(quote(item.path), quote(item.target))]
        files.open(path := os.fsdecode(item.path)).close()  # fail now, not between its records
        chunks, secret = without_secrets(partial(files.chunks, path), self._redactor)
        if secret:
            self._redacted.append(self._shown(item))
        elif path in self._had_secret:  # the variable may be unset here, or have a new value
            raise HoldsSecret("a secret")
        return _file_records(item, chunks)

    def _shown(self, item: Item) -> str:
        return shorten(quote(os.fsencode(self._redactor.text(os.fsdecode(item.path)))), 80)

    async def _put(self, records: Iterable[f.Record]) -> None:
        await work_through(map(self._line, records))

    def _line(self, record: f.Record) -> int:
        self._counts[f.type_of(record)] += 1
        return self._file.write(msgspec.json.encode(record) + b"\n")


def _file_records(item: Item, chunks: Iterable[bytes]) -> Iterator[f.Record]:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
        yield f.Chunk(chunk)
    modified_at = min(max(item.mtime_ns // 10**6, 0), f.LAST_TIME)
    yield f.File(quote(item.path), item.mode & 0o777, modified_at, digest.hexdigest())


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
        with (
            path.open("wb")
            if is_special
            else replacing(path.resolve(), 0o600, durable=True) as file
        ):
            yield file
    except OSError as error:
        message = f"Cannot write {target}: {error.strerror}."
        raise bad_input("file_unwritable", message, "Name another file.") from error


def _may_replace(path: Path, bot: str) -> bool:
    with path.open("rb") as file, suppress(msgspec.DecodeError, UnicodeDecodeError):
        line = file.readline(1024)
        return not line or msgspec.json.decode(line, type=f.Header).bot == bot
    return False
