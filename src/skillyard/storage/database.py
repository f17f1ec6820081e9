"""The database seam: transactions, and a way to own a name."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, TypeVar

from skillyard.core.errors import SkillyardError

T = TypeVar("T")


class Held(SkillyardError):
    def __init__(self, name: str) -> None:
        holders = {"ses_": f"Session {name} has a run", "bot_": "The bot has a run"}
        what = holders.get(name[:4], f"{name} is")
        fix = "Wait for it to end" + (", or start a new session." if name[:4] == "ses_" else ".")
        super().__init__("session_busy", f"{what} under way.", fix)


class Connection(Protocol):
    def execute(self, sql: str, values: Sequence[Any] = (), /) -> Iterable[Any]: ...

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> object: ...


class Database(Protocol):
    """The functions given to `read` and `write` run off the event loop, so they may block."""

    async def read(self, query: Callable[[Connection], T]) -> T: ...

    async def write(self, change: Callable[[Connection], T], *, durable: bool = False) -> T:
        """Apply all of `change`, or none of it if it raises.

        Every change survives the death of this process. A durable one survives a power cut.
        """

    def hold(self, name: str) -> AbstractAsyncContextManager[None]:
        """Keep others from holding this name, such as a session's, while we live. Raises `Held`."""

    async def is_held(self, name: str) -> bool: ...

    def close(self) -> None: ...
