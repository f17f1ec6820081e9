"""What a host can say about one run. Each call takes only the options that it can honour."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from skillyard.core.events import Event, Input
from skillyard.runtime.inputs import PathLike

OnEvent = Callable[[Event], None] | None


class JobOptions(TypedDict, total=False):
    """For any job, even one that is left to a worker."""

    files: Sequence[PathLike | Input]
    """Files or folders to copy into the workspace. An `Input` is one that is stored already."""
    out: PathLike | Literal[False] | None
    """Where artifacts go; by default `skillyard-out/<run id>`. False leaves them in the store."""
    workspace: PathLike | None
    """A folder of your own to work in, and so to change, instead of a private one."""
    session: str | None
    """The id of a session to go on with."""


class ExecOptions(JobOptions, total=False):
    """For a job that is done now."""

    on_event: OnEvent
    """Gets each event as it happens."""


class TaskOptions(JobOptions, total=False):
    """For a task that a model does."""

    skills: Sequence[str]
    """Skills to load before the first model call, as `NAME` or `NAME@DIGEST`."""
    schema: Any
    """What the output must fit: a JSON Schema, the path of its file, or a type."""
    bot: str | None
    """Whose turn it is. A session keeps the bot that it began with."""
    model: str | None
    """For this run, in place of the host's or the bot's."""


class RunOptions(TaskOptions, ExecOptions, total=False):
    """For a task that is done now."""


def check_options(call: str, options: Mapping[str, object], kind: type) -> None:
    """`kind` is one of the above."""
    if unknown := options.keys() - kind.__annotations__.keys():
        known = ", ".join(sorted(kind.__annotations__))
        raise TypeError(f"{call}() has no option {min(unknown)!r}. It takes {known}.")
