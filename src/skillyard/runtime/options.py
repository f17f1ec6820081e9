"""What a host can say about one run."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypedDict

from skillyard.core.events import Event, Input
from skillyard.runtime.inputs import PathLike

OnEvent = Callable[[Event], None] | None


class ExecOptions(TypedDict, total=False):
    files: Sequence[PathLike | Input]
    """Files or folders to copy into the workspace. An `Input` is one that is stored already."""
    out: PathLike | Literal[False] | None
    """Where artifacts go; by default `skillyard-out/<run id>`. False leaves them in the store."""
    workspace: PathLike | None
    """A folder of your own to work in, and so to change, instead of a private one."""
    session: str | None
    """The id of a session to go on with."""
    on_event: OnEvent
    """Gets each event as it happens."""


class RunOptions(ExecOptions, total=False):
    skills: Sequence[str]
    """Skills to load before the first model call, as `NAME` or `NAME@DIGEST`."""
    schema: Any
    """A JSON Schema or a type that the output must fit."""
    bot: str | None
    """Whose turn it is. A session keeps the bot that it began with."""
    model: str | None
    """For this run, in place of the host's or the bot's."""


def check_options(options: RunOptions) -> None:
    if unknown := options.keys() - RunOptions.__annotations__.keys():
        raise TypeError(f"There is no option {min(unknown)!r} for a run.")
