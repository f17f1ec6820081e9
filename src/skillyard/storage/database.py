"""The database seam: transactions, and a way to own a session."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Connection(Protocol):
    def execute(self, sql: str, values: Sequence[Any] = (), /) -> Iterable[Any]: ...


class Database(Protocol):
    """The functions given to `read` and `write` run off the event loop, so they may block."""

    async def read(self, query: Callable[[Connection], T]) -> T: ...

    async def write(self, change: Callable[[Connection], T], *, durable: bool = False) -> T:
        """Apply all of `change`, or none of it if it raises.

        Every change survives the death of this process. A durable one survives a power cut.
        """

    def hold(self, session_id: str) -> AbstractAsyncContextManager[None]:
        """Keep others from holding the session while we live. Raises `session_busy`."""

    async def is_held(self, session_id: str) -> bool: ...

    def close(self) -> None: ...
