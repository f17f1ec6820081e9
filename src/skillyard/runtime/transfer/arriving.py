"""What an import stores of its own before it commits: skill bundles, and in a cluster files."""

import asyncio
from collections.abc import Iterable, Iterator

import msgspec
from msgspec.structs import replace

from skillyard.core import export_format as f
from skillyard.core.events import VERSION
from skillyard.runtime import workspace_sync
from skillyard.runtime.host import Host
from skillyard.runtime.repacking import Repacker
from skillyard.runtime.transfer.review import Review
from skillyard.runtime.transfer.staging import Staging
from skillyard.sandbox import saving
from skillyard.sandbox.beneath import Beneath
from skillyard.storage import event_rows, folders
from skillyard.storage.database import Connection
from skillyard.storage.finishing import finishing


class Arrival:
    def __init__(self, host: Host, review: Review) -> None:
        self._host, self._review, self._blobs = host, review, host.ledger.blobs
        self._repacker = Repacker(self._blobs, host.settings.limits, review.notes)
        self._starts: dict[str, tuple[str | None, str | None]] = {}
        self._files = self._under_way = ""

    async def store(self, staging: Staging) -> None:
        for roots in self._review.skill_roots:
            await finishing(asyncio.to_thread(self._repacker.of, roots))
        for run_id, started in self._review.starts.items():
            own = self._repacker.repacked(started)
            self._starts[run_id] = await event_rows.encode(own, self._blobs)
        for run_id, started in self._review.ended_starts.items():
            self._starts[run_id] = await event_rows.encode(started, self._blobs)
        if self._blobs.is_shared:
            await finishing(asyncio.to_thread(self._save, Beneath(staging.workspace)))

    def rows(self, staged: Iterable[f.Row]) -> Iterator[f.Row]:
        """An ended run keeps the skill bundle that it names: nothing reads that."""
        start = None
        for row in staged:
            match row:
                case f.Run():
                    start = self._starts.get(row.id)
                case f.Event(seq=1) if start:
                    data = msgspec.Raw(start[0]) if start[0] else f.NO_DATA
                    row = replace(row, v=VERSION, data=data, blob=start[1])
                case f.Schedule():
                    plan = self._review.plan(row.plan)
                    row = replace(row, plan=replace(plan, run=self._repacker.repacked(plan.run)))
            yield row

    def put_folders(self, db: Connection, bot: str) -> None:
        folders.put_bot(db, self._host.ledger.scope.key, bot, self._files)
        for session in self._review.under_way:
            folders.put_session(db, session, self._under_way)

    def _save(self, workspace: Beneath) -> None:
        blobs, limits, left_out = self._blobs, self._host.settings.limits, list[str]()
        items = saving.save(workspace, blobs, limits, (), left_out)
        self._files = workspace_sync.put_manifest(
            workspace_sync.Manifest(folders={"workspace": items}), blobs
        )
        self._under_way = workspace_sync.put_manifest(
            workspace_sync.Manifest(bot=self._files), blobs
        )
        if left_out:
            self._review.notes.append(workspace_sync.not_saved("The bot is", left_out, limits))
