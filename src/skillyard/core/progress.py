"""How long work says how far it is."""

from collections.abc import Callable
from typing import TypeAlias

import msgspec


class Progress(msgspec.Struct, frozen=True):
    """`done` of `total` bytes of the work called `label`; no `total` when it cannot be known."""

    label: str
    done: int = 0
    total: int | None = None


OnProgress: TypeAlias = Callable[[Progress], None]
