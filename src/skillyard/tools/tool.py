"""What a tool is: its traits, the context that it is called in, and its output."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Protocol

import msgspec

from skillyard.core.messages import Image, ToolCall, ToolSpec
from skillyard.core.scope import Scope
from skillyard.core.settings import Settings
from skillyard.storage.journal import Journal


class Output(msgspec.Struct, frozen=True):
    """The result of a call: what the model is shown, and `facts` to record together with it."""

    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    facts: tuple[msgspec.Struct, ...] = ()
    is_json: bool = False
    failure: str | None = None
    """The kind of an error that is worth a retry: timeout, connection, http_429 or http_5xx.
    Or `cut_short`, if the call gave no outcome."""
    rest: str = "Ask for less at a time."
    """How to get what is left out, if `text` has to be cut."""
    meant: ToolCall | None = None
    """The corrected call, if this one was misspelled and did not run. It must pass the gate."""


class Target(msgspec.Struct, frozen=True):
    """The real call behind a forwarding tool, as `authorize` and an approver see it."""

    call: ToolCall
    names: tuple[str, ...] = ()
    """The other names by which the settings may ask for its approval."""
    repeatable: bool = False


class Traits(msgspec.Struct, frozen=True, kw_only=True):
    """How a run treats the calls of one tool."""

    read_only: bool = False
    """The tool writes nothing, so a read-only run keeps it."""
    repeatable: bool = False
    """A call that a crash cut short is made again. Neighbouring calls run at the same time."""
    ordered: bool = False
    """It runs alone even if it is repeatable, because later calls depend on it."""
    uncut: bool = False
    """Its output is not cut to `shown_bytes`, because it keeps to a limit of its own."""
    begins_itself: bool = False
    """The tool may wait or fail before it acts, so it calls `begin_effect` itself."""
    target: Callable[[ToolCall], Awaitable[Target]] | None = None
    """For a tool that forwards its calls, as `mcp_call` does: finds the real call."""


READ_ONLY = Traits(read_only=True, repeatable=True)


class ToolContext:
    """The scope, run and workspace of a call. A tool gets it by a parameter of this type.

    It is no struct or dataclass, so that no JSON, which a model writes, can be parsed into one.
    """

    def __init__(self, *, scope: Scope, run_id: str, session_id: str, workspace: Path) -> None:
        self.scope, self.run_id, self.session_id = scope, run_id, session_id
        self.workspace = workspace

    def __repr__(self) -> str:
        return f"ToolContext({', '.join(f'{name}={it!r}' for name, it in vars(self).items())})"


class CallContext(msgspec.Struct, frozen=True):
    """The run and position of a call. A built-in tool gets it by a parameter of this type."""

    journal: Journal
    """The run's events, with its `run_id`, `session_id` and `scope`."""
    settings: Settings
    workspace: Path
    key: str
    """The call's position in the run, and the key of any child step: `journal.at(key)`."""

    @property
    def idempotency_key(self) -> str:
        """The same for each attempt at one call, and different for each call."""
        return self.journal.idempotency_key(self.key)

    def for_host(self) -> ToolContext:
        journal = self.journal
        return ToolContext(
            scope=journal.scope,
            run_id=journal.run_id,
            session_id=journal.session_id,
            workspace=self.workspace,
        )


class Tool(Protocol):
    """What a run needs of a tool. `FunctionTool` makes one of a function."""

    traits: Traits

    @property
    def spec(self) -> ToolSpec: ...

    def argument_error(self, arguments: dict[str, Any]) -> str:
        """Return why a call with these arguments is sure to fail, or an empty string."""

    def needs_approval(self, arguments: dict[str, Any]) -> bool: ...

    async def run(self, arguments: dict[str, Any], context: CallContext) -> Output:
        """Make the call. A mistake of the model's is an error `Output`, never an exception.

        To wait for a person, raise `MustWait`: the call is made again once there is an answer.
        The tool must then be `repeatable`, or ask before it begins its effect.
        """
