"""`Skillyard.cluster`: copies an embedded home to the cluster that the settings name."""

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
    def __init__(self, settings: Settings, services: Callable[[], Services]) -> None:
        self._settings, self._services = settings, services

    async def acopy(
        self, home: PathLike | None = None, *, on_progress: OnProgress | None = None
    ) -> Copied:
        """Copy every scope of an embedded home, by default this one. Read the `warnings`."""
        if not (self._settings.database or self._settings.blobs):
            fix = "Set `database` and `blobs`: see docs/deploy.md."
            raise bad_input("settings_invalid", "The settings name no cluster to copy to.", fix)
        services = self._services()  # first, since it says so if the extra is missing
        from skillyard.admin.cluster_copy.copy import copy

        return await copy(services, _folder(home), on_progress or (lambda _: None))

    copy = blocking(acopy)


def _folder(home: PathLike | None) -> Path:
    return Path(os.path.realpath(os.path.expanduser(data_dir() if home is None else home)))
