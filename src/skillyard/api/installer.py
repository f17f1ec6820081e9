"""`Skillyard.installer`: puts skills in `.agents/skills`, and pins them in `skillyard.lock`."""

import os
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from skillyard.core.errors import bad_input
from skillyard.core.settings import Settings
from skillyard.skills.install.report import InstallReport, Preview

if TYPE_CHECKING:
    from skillyard.skills.install.operations import Operations


class Installer:
    """Each method makes all of its changes, or none.

    `globally` acts on the home folder, not the project. `force` allows the loss of local edits, or
    of a folder that Skillyard did not install.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def add(
        self,
        source: str | os.PathLike[str],
        *,
        skills: Collection[str] = (),
        globally: bool = False,
        force: bool = False,
        confirm: Callable[[list[Preview]], bool] | None = None,
    ) -> InstallReport:
        """Install the named skills of a source, or all of them, unless `confirm` says no."""
        return self._operations(globally, force).add(os.fspath(source), skills, confirm)

    def remove(self, name: str, *, globally: bool = False, force: bool = False) -> InstallReport:
        return self._operations(globally, force).remove(name)

    def update(
        self,
        name: str | None = None,
        *,
        globally: bool = False,
        force: bool = False,
        accept: bool = False,
    ) -> InstallReport:
        """Update skills from their sources. With `accept`, lock one skill's local edits instead."""
        operations = self._operations(globally, force)
        if not accept:
            return operations.update(name)
        if name is None or force:
            message = "--accept takes one skill's name, and does not go with --force."
            raise bad_input("usage", message, "Run `skillyard update NAME --accept`.")
        return operations.accept(name)

    def sync(self, *, globally: bool = False, force: bool = False) -> InstallReport:
        """Restore exactly the locked files. With no lock, start from that of `npx skills`."""
        return self._operations(globally, force).sync()

    def _operations(self, globally: bool, force: bool) -> "Operations":
        from skillyard.skills.install.operations import Operations  # brings HTTP and archives

        return Operations(self._settings.limits, globally=globally, force=force)
