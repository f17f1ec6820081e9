"""`Skillyard.cluster`: moving from one machine to the cluster that the settings name."""

import os
from collections.abc import Callable
from pathlib import Path

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.paths import data_dir
from skillyard.core.progress import OnProgress
from skillyard.core.settings import Settings
from skillyard.runtime.blocking import blocking
from skillyard.runtime.host import Host
from skillyard.runtime.inputs import PathLike


class CopiedTable(msgspec.Struct, frozen=True):
    rows: int
    digest: str


class Copied(msgspec.Struct, frozen=True):
    """All of it was read back from the cluster."""

    source: str
    already_there: bool
    """Whether an earlier copy had put these very rows there."""
    tables: dict[str, CopiedTable]
    blobs: int
    blob_bytes: int
    warnings: list[str]


class Cluster:
    def __init__(self, settings: Settings, host: Callable[[], Host]) -> None:
        self._settings, self._host = settings, host

    async def acopy(
        self, home: PathLike | None = None, *, on_progress: OnProgress | None = None
    ) -> Copied:
        """Copy every scope of an embedded home, by default this one. Read the `warnings`."""
        if not (self._settings.database or self._settings.blobs):
            fix = "Set `database` and `blobs`: see docs/deploy.md."
            raise bad_input("settings_invalid", "The settings name no cluster to copy to.", fix)
        host = self._host()  # first, since it says so if the extra is missing
        from skillyard.runtime.moving.copying import copy

        return await copy(host, _folder(home), on_progress or (lambda _: None))

    copy = blocking(acopy)


def _folder(home: PathLike | None) -> Path:
    return Path(os.path.realpath(os.path.expanduser(data_dir() if home is None else home)))
