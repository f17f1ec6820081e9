"""Room that is kept on the ledger's disk, since SQLite needs some even to read or to delete."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from skillyard.core.limits import KIB, MIB

_LEAST, _MOST = 256 * KIB, 64 * MIB


class Reserve:
    """A file beside the ledger, of about its size: deleting a page first writes it to the log."""

    def __init__(self, ledger: Path) -> None:
        self._ledger, self._file = ledger, ledger.with_name("reserve")

    def fill(self) -> None:
        """As far as there is room. Random bytes take it on a disk that compresses, too."""
        with suppress(OSError):
            descriptor = os.open(self._file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            with open(descriptor, "ab") as file:
                file.write(os.urandom(max(0, self._wanted() - file.tell())))

    def release(self, size: int = _MOST) -> bool:
        """Free up to `size` bytes if the disk is short of room. Says whether it did."""
        with suppress(OSError):
            held = self._file.stat().st_size
            if held and shutil.disk_usage(self._file).free < self._wanted():
                os.truncate(self._file, max(0, held - size))
                return True
        return False

    def _wanted(self) -> int:
        return min(_LEAST + self._ledger.stat().st_size, _MOST)
