"""`Skillyard.installer`: puts skills in `.agents/skills`, and pins them in `skillyard.lock`."""

import os
from collections.abc import Collection
from typing import TYPE_CHECKING

from skillyard.core.errors import bad_input
from skillyard.core.results import OnProgress
from skillyard.core.settings import Settings
from skillyard.core.trust import TrustFile, TrustKeeper
from skillyard.skills.install.report import CheckReport, InstallReport

if TYPE_CHECKING:
    from skillyard.admin.install import Confirm, Install
    from skillyard.skills.install.operations import Operations


class Installer:
    """Installs skills in `.agents/skills`, and pins them in `skillyard.lock`.

    Each method makes all of its changes, or none. `globally` acts on the home folder instead of the
    project. `force` allows the loss of local edits, or of a folder that Skillyard did not install.
    `dry_run` only reports. `confirm` is called with the changes first, and returns whether to make
    them, or "trust" to trust the skills as well.
    """

    def __init__(self, settings: Settings, keeper: TrustKeeper | None = None) -> None:
        self._settings, self._keeper = settings, keeper or TrustFile()

    def add(
        self,
        source: str | os.PathLike[str],
        *,
        skills: Collection[str] = (),
        agent_plugins: Collection[str] = (),
        globally: bool = False,
        force: bool = False,
        dry_run: bool = False,
        confirm: "Confirm | None" = None,
        on_progress: OnProgress | None = None,
    ) -> InstallReport:
        """Install skills from a folder, an archive, a git repository or a site.

        `skills` and `agent_plugins` choose among those of the source. The default is all of them.
        """
        install = self._install(self._operations(globally, force, dry_run), on_progress)
        return install.add(os.fspath(source), skills, agent_plugins, confirm)

    def remove(self, name: str, *, globally: bool = False, force: bool = False) -> InstallReport:
        """Remove an installed skill, and its entry in the lock file."""
        return self._operations(globally, force).remove(name)

    def update(
        self,
        name: str | None = None,
        *,
        globally: bool = False,
        force: bool = False,
        accept: bool = False,
        dry_run: bool = False,
        confirm: "Confirm | None" = None,
        on_progress: OnProgress | None = None,
    ) -> InstallReport:
        """Update one skill, or all, from their sources.

        With `accept`, fetch nothing, and pin the named skill as it has been edited here.
        """
        install = self._install(self._operations(globally, force, dry_run), on_progress)
        if not accept:
            return install.update(name, confirm)
        if name is None or force:
            message = "--accept takes one skill's name, and does not go with --force."
            raise bad_input("usage", message, "Run `skillyard update NAME --accept`.")
        return install.accept(name)

    def sync(self, *, globally: bool = False, force: bool = False) -> InstallReport:
        """Restore exactly the files that the lock file pins.

        If there is no `skillyard.lock`, the lock file of `npx skills` is used.
        """
        return self._install(self._operations(globally, force), None).sync()

    def check(self, *, globally: bool = False) -> CheckReport:
        """Compare the installed skills with the lock file, and change nothing."""
        from skillyard.skills.install.check import check

        return check(self._operations(globally, force=False).target, self._settings.limits)

    def _operations(self, globally: bool, force: bool, dry_run: bool = False) -> "Operations":
        from skillyard.skills.install.operations import Operations  # brings HTTP and archives

        return Operations(self._settings.limits, globally=globally, force=force, dry_run=dry_run)

    def _install(self, operations: "Operations", on_progress: OnProgress | None) -> "Install":
        from skillyard.admin.install import Install

        return Install(operations, self._settings, self._keeper, on_progress or (lambda _: None))
