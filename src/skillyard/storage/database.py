"""The database seam: transactions, and a way to own a name."""

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, TypeVar

from skillyard.core.errors import SkillyardError
from skillyard.storage.dialect import Dialect

T = TypeVar("T")


class Held(SkillyardError):
    def __init__(self, name: str) -> None:
        holders = {"ses_": f"Session {name} has a run", "bot_": "The bot has a run"}
        what = holders.get(name[:4], f"{name} is")
        fix = "Wait for it to end" + (", or start a new session." if name[:4] == "ses_" else ".")
        super().__init__("session_busy", f"{what} under way.", fix)


class Connection(Protocol):
    """Parameters are written `?`."""

    dialect: Dialect

    def execute(self, sql: str, values: Sequence[Any] = (), /) -> Iterable[Any]: ...

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> object: ...


class Database(Protocol):
    """The functions given to `read` and `write` run off the event loop, so they may block.

    One that fails for the database's own reasons may be called again.
    """

    keeps_order: bool
    """Whether writes that overlap are applied, and return, in the order of their calls."""

    async def read(self, query: Callable[[Connection], T]) -> T: ...

    async def write(self, change: Callable[[Connection], T], *, durable: bool = False) -> T:
        """Apply all of `change`, or none of it if it raises.

        Every change survives the death of this process. A durable one survives a power cut.
        """

    def hold(self, name: str) -> AbstractAsyncContextManager[threading.Event]:
        """Keep others from holding this name, such as a session's, while we live. Raises `Held`.

        The event is set if we were taken for dead, and have lost it.
        """

    async def is_held(self, name: str) -> bool: ...

    def deleting(self, *, rewrite: bool = False) -> AbstractAsyncContextManager[None]:
        """Makes room for deleting on a full disk, and then erases what the rows left on it.

        `rewrite` does that thoroughly, at the cost of writing the whole database.
        """

    def close(self) -> None: ...
