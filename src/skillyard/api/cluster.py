"""`Skillyard.cluster`: copies one machine's data to the cluster that the settings name."""

import os
from collections.abc import Callable
from pathlib import Path

from skillyard.admin.cluster_copy import Copied
from skillyard.core.aio import blocking
from skillyard.core.errors import bad_input
from skillyard.core.paths import data_dir
from skillyard.core.results import OnProgress
from skillyard.core.settings import Settings
from skillyard.runtime.inputs import PathLike
from skillyard.runtime.services import Services


class Cluster:
    """Moves one machine's data to PostgreSQL and S3."""

    def __init__(self, settings: Settings, services: Callable[[], Services]) -> None:
        self._settings, self._services = settings, services

    async def acopy(
        self, home: PathLike | None = None, *, on_progress: OnProgress | None = None
    ) -> Copied:
        """Copy a home folder, by default this one, into the empty cluster that the settings name.

        Every scope is copied, and the copy is verified. The result's `warnings` say what needs
        attention.
        """
        if not (self._settings.database or self._settings.blobs):
            fix = "Set `database` and `blobs`: see docs/reference/cluster.md."
            raise bad_input("settings_invalid", "The settings name no cluster to copy to.", fix)
        services = self._services()  # first, since it says so if the extra is missing
        from skillyard.admin.cluster_copy.copy import copy

        return await copy(services, _folder(home), on_progress or (lambda _: None))

    copy = blocking(acopy)


def _folder(home: PathLike | None) -> Path:
    return Path(os.path.realpath(os.path.expanduser(data_dir() if home is None else home)))
