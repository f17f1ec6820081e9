"""What a command is given so that it finds its packages."""

from collections.abc import Mapping
from pathlib import Path

import msgspec


class Provision(msgspec.Struct, frozen=True):
    readable: tuple[Path, ...] = ()
    """Resolved folders that the command may read."""
    path: tuple[Path, ...] = ()
    """Folders for the front of its `PATH`."""
    variables: Mapping[str, str] = {}
