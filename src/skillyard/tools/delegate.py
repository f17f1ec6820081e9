"""The `delegate` tool, which hands a task to a subagent."""

from collections.abc import Awaitable, Callable, Sequence

from skillyard.core.errors import bad_input
from skillyard.tools.function import ToolSet
from skillyard.tools.tool import READ_ONLY, CallContext


def _check(task: str, skills: list[str] | None) -> None:
    if not task.strip():
        raise bad_input("task_empty", "The task is empty.", "Say what the subagent is to do.")


class Delegation:
    tools = ToolSet()

    subagent: Callable[[str, str, Sequence[str]], Awaitable[str]]
    """Runs a subagent, given the call's key, the task and its skills. The turn sets it."""

    # The call itself changes nothing. Each step of the subagent is an effect of its own, under the
    # parent's restrictions, so making the call again goes on where the subagent stopped.
    @tools.add(READ_ONLY, check=_check)
    async def delegate(
        self, context: CallContext, task: str, skills: list[str] | None = None
    ) -> str:
        """Have a subagent do a task, and get its answer. It has your tools and files, but not
        this conversation. Several run at once."""
        return await self.subagent(context.key, task, skills or ())
