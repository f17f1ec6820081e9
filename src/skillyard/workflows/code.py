"""Runs the `code` step."""

from skillyard.core.bounded import abounded
from skillyard.core.errors import SkillyardError
from skillyard.core.events import ValueResult
from skillyard.core.messages import ToolCall
from skillyard.core.text import shorten
from skillyard.storage.journal import Facts
from skillyard.workflows import document as d
from skillyard.workflows.checking.host import ALLOW_FIX
from skillyard.workflows.context import Frame
from skillyard.workflows.sharing import large_parts
from skillyard.workflows.state import State, without_values

_ACTION = ToolCall("code", "code", "{}")


async def transform(node: d.Code, state: State, frame: Frame) -> State:
    """Run a `code` step. It has no workspace, network or secrets, so it is safe to repeat."""
    context, seen = frame.context, [state]
    if (sandbox := context.code) is None:
        raise SkillyardError("commands_disabled", "The settings allow no code.", ALLOW_FIX)

    async def act() -> tuple[ValueResult, Facts]:
        nonlocal seen
        large = large_parts(state, frame.maps)
        result, seen = await sandbox.run(node.language, node.code, state, context.sop, large)
        return result, ()

    async with context.budget.slots:
        result = await context.journal.effect(frame.path, _ACTION, act, repeatable=True)
    if result.error is not None:
        said = await abounded(context.limits, "Its error", without_values, result.error, seen)
        cause = shorten(said, 300).rstrip(".")
        raise SkillyardError("code_transform_failed", f"The code failed: {cause}.", "Correct it.")
    if node.as_ is None and isinstance(result.value, dict):
        return result.value
    return {node.as_ or node.label: result.value}
