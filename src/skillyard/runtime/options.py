"""What a host brings to all its runs, and what it can say about one."""

from collections.abc import Callable, Sequence
from typing import TypedDict

import msgspec

from skillyard.core.events import Event
from skillyard.core.settings import Settings
from skillyard.runtime.inputs import PathLike
from skillyard.storage.ledger import Ledger
from skillyard.tools.tool import Tool


class Host(msgspec.Struct, frozen=True):
    ledger: Ledger
    settings: Settings
    warnings: Sequence[str]
    """About the settings."""
    tools: Sequence[Tool]


class RunOptions(TypedDict, total=False):
    files: Sequence[PathLike]
    """Files or folders to copy into the workspace."""
    skills: Sequence[str]
    """Skills to load before the first model call, as `NAME` or `NAME@DIGEST`."""
    out: PathLike | None
    """Where artifacts go; by default `skillyard-out/<run id>`."""
    workspace: PathLike | None
    """A folder of your own to work in, and so to change, instead of a private one."""
    on_event: Callable[[Event], None] | None
    """Gets each event as it happens."""
