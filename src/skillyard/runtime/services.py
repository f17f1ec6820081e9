"""What the host program gives to all its runs: the ledger, settings, tools and callbacks."""

import logging
import threading
from collections.abc import Callable, Coroutine, Sequence
from contextlib import ExitStack
from typing import Any
from weakref import WeakSet

import msgspec

from skillyard.core.config_file import check_address
from skillyard.core.errors import bad_input, extra_missing
from skillyard.core.judgement import HostJudge
from skillyard.core.limits import Limits
from skillyard.core.paths import data_dir
from skillyard.core.scope import Scope
from skillyard.core.settings import CLUSTER, Settings
from skillyard.core.trust import TrustFile, TrustKeeper
from skillyard.models.model import Model
from skillyard.runtime.history import HistoryCache
from skillyard.runtime.outage import Breakers
from skillyard.runtime.session import HeldSession, T
from skillyard.runtime.side_reads import SideReads
from skillyard.runtime.streams import Streams
from skillyard.storage.blobs import Blobs
from skillyard.storage.database import Database
from skillyard.storage.ephemeral import ephemeral_folder
from skillyard.storage.ledger import Ledger
from skillyard.storage.sqlite import SqliteDatabase
from skillyard.storage.sqlite_file import network_warning
from skillyard.storage.trust import TrustRow
from skillyard.tools.run_secrets import GetSecret
from skillyard.tools.tool import Tool
from skillyard.tools.toolbox import Authorize
from skillyard.tools.trust import AskTrust


class Services(msgspec.Struct, frozen=True):
    ledger: Ledger
    settings: Settings
    warnings: Sequence[str]
    """Warnings about the settings, which each run repeats."""
    tools: Sequence[Tool]
    authorize: Authorize | None
    judge: HostJudge | None
    model: Model | None
    """A model object of the host's, in place of the one that the settings name."""
    trust: TrustKeeper
    host_limits: Limits
    """The limits of the Skillyard itself, before a request changed any."""
    history: HistoryCache
    held: HeldSession | None = None
    """The session that a chat or a toolbox keeps open between its runs."""
    streams: Streams = Streams()
    """What the command of this one `exec` reads and writes."""
    side_reads: SideReads[Any] | None = None
    """Lets an MCP client's reads be answered while this call is under way."""
    ask_trust: AskTrust | None = None
    get_secret: GetSecret | None = None
    breakers: Breakers | None = None
    """Set only in a worker, which puts a run off during an outage instead of giving up."""
    open_lasting: Callable[[], Ledger] | None = None
    """Set if `ledger` is an `EphemeralStore`'s. It gives the usual one, which has the bill."""

    @property
    def ephemeral(self) -> bool:
        return self.open_lasting is not None

    @property
    def lasting_ledger(self) -> Ledger:
        return self.open_lasting() if self.open_lasting else self.ledger

    async def in_session(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Do `work` on the held session's loop if there is one, and else right here."""
        return await (self.held.call(work) if self.held else work())

    def within(self, scope: Scope) -> "Services":
        """Return these services with another scope's ledger."""
        ledger = Ledger(self.ledger.database, self.ledger.blobs, scope)
        return msgspec.structs.replace(self, ledger=ledger)


class Store:
    """A Skillyard's database, which opens at first use, its held sessions and its cache."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._open: tuple[Database, Blobs] | None = None
        self._opening = threading.Lock()
        self._held = WeakSet[HeldSession]()
        self.history = HistoryCache()
        self.trust: TrustKeeper = (
            TrustRow(lambda: self.ledger(Scope()).database) if settings.database else TrustFile()
        )

    def hold_session(self) -> HeldSession:
        with self._opening:
            self._held.add(session := HeldSession())
        return session

    def ledger(self, scope: Scope) -> Ledger:
        with self._opening:
            self._open = self._open or self._connect()
            return Ledger(*self._open, scope)

    def close(self) -> None:
        with self._opening:
            held = list(self._held)
        for session in held:  # outside the lock, which a call on the session's loop may need
            session.close()
        with self._opening:
            if self._open:
                self._open[0].close()
                self._open = None

    def _connect(self) -> tuple[Database, Blobs]:
        return _open_storage(self._settings)


class EphemeralStore(Store):
    """A store of its own on this machine, also in a cluster. Closing it removes all of it."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._folders = ExitStack()

    def close(self) -> None:
        with self._folders:
            super().close()

    def _connect(self) -> tuple[Database, Blobs]:
        folder = self._folders.enter_context(ephemeral_folder())
        return SqliteDatabase(folder), Blobs(folder / "blobs")


def _open_storage(settings: Settings) -> tuple[Database, Blobs]:
    if not (given := [name for name in CLUSTER if getattr(settings, name)]):
        database = SqliteDatabase(home := data_dir())
        if warning := network_warning(home):
            logging.getLogger("skillyard.storage").warning("%s", warning)
        return database, Blobs(home / "blobs")
    if not (settings.database and settings.blobs):
        missing = "blobs" if settings.database else "database"
        message = f"`{given[0]}` is set, and `{missing}` is not."
        raise bad_input(
            "settings_invalid", message, "A cluster needs both: see docs/reference/cluster.md."
        )
    for name in given:
        check_address(name, getattr(settings, name))
    try:
        from skillyard.storage.cluster.postgres import open_cluster
    except ModuleNotFoundError as error:
        raise extra_missing("A cluster", "cluster") from error
    lease_seconds = settings.limits.lease_seconds
    return open_cluster(settings.database, settings.blobs, lease_seconds, data_dir())
