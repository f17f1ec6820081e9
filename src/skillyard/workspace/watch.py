"""Watches the read-only paths while commands run, with a record that outlasts a crash."""

import json
import secrets
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from skillyard.core.fs.locks import locked, try_lock
from skillyard.workspace.guard import Guard
from skillyard.workspace.hidden import records_of
from skillyard.workspace.put_back import Before, note_before, put_back

_GRACE_S = 10  # for a command to start, and to be ended


class _Record(msgspec.Struct, frozen=True):
    before: Before
    until: float
    """When its commands must have ended."""


class Watch:
    """Looks only while a command runs, so what the user changes between commands stays."""

    def __init__(self, has_mounts: bool) -> None:
        self._has_mounts, self._running, self._until = has_mounts, 0, 0.0
        self._before: dict[Path, Before] = {}
        self._notes: list[str] = []
        self._records, self._turn = ExitStack(), threading.Lock()

    def begin(self, guards: Sequence[Guard], seconds: float) -> None:
        """Call it before a command starts, and `end` once that has ended. Both block."""
        with self._turn:
            self._put_back()
            last = self._before
            now = {g.root: note_before(g, self._has_mounts, last.get(g.root)) for g in guards}
            self._before, self._until = now, max(self._until, time.time() + seconds + _GRACE_S)
            with ExitStack() as records:
                for before in now.values():
                    _keep(_Record(before, self._until), records)
                self._records.close()
                self._records = records.pop_all()
            self._running += 1

    def end(self) -> None:
        with self._turn:
            self._put_back()
            self._running -= 1
            if not self._running:
                self._records.close()
                self._until = 0

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, []
        return notes

    def _put_back(self) -> None:
        for before in self._before.values() if self._running else ():
            self._notes += put_back(before)


def recover(roots: Iterable[Path]) -> list[str]:
    """Put back what the commands of a killed run changed in these folders, and return the notes."""
    notes = []
    for root in roots:
        records = records_of(root)
        for file in sorted(records.root.glob("*.before")):
            if not (lock := try_lock(file)):  # its run is alive
                continue
            with lock:
                with suppress(ValueError, FileNotFoundError):  # it was written before any command
                    record = msgspec.convert(
                        json.loads(file.read_bytes()), _Record, dec_hook=lambda kind, it: kind(it)
                    )
                    notes += put_back(record.before, record.until)
                file.unlink(missing_ok=True)
    return notes


def _keep(record: _Record, stack: ExitStack) -> None:
    """Write a record, and hold its lock, until `stack` closes. JSON takes any file's name."""
    file = records_of(record.before.guard.root).root / f"{secrets.token_hex(8)}.before"
    stack.enter_context(locked(file))
    stack.callback(file.unlink, missing_ok=True)
    file.write_text(json.dumps(record, default=_plain))


def _plain(value: object) -> object:
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    return msgspec.to_builtins(value, enc_hook=str)
