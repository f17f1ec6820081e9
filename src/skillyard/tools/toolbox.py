"""A run's tools, and the one way in which a call reaches one: as an effect in the ledger."""

from collections.abc import Iterable
from typing import Any

import msgspec

from skillyard.core.errors import did_you_mean
from skillyard.core.messages import ToolCall, ToolResult
from skillyard.core.settings import Settings
from skillyard.storage.journal import Facts, Journal, OutcomeUnknown
from skillyard.tools.tool import Output, Tool


class Toolbox:
    def __init__(self, tools: Iterable[Tool], journal: Journal, settings: Settings) -> None:
        self._all = {tool.spec.name: tool for tool in tools}
        self._tools = {
            name: tool
            for name, tool in self._all.items()
            if name not in settings.disable_tools and (tool.read_only or not settings.read_only)
        }
        self._journal = journal
        self.specs = [tool.spec for tool in self._tools.values()]

    async def call(self, key: str, call: ToolCall) -> ToolResult:
        return await self._call(key, call, self._tools.get(call.name))

    async def call_for_user(self, key: str, call: ToolCall) -> ToolResult:
        """What the user asked for by name is done, even with a tool that the model may not use."""
        return await self._call(key, call, self._all[call.name])

    async def _call(self, key: str, call: ToolCall, tool: Tool | None) -> ToolResult:
        async def act() -> tuple[ToolResult, Facts]:
            output = await self._run(tool, call)
            return ToolResult(call.id, output.text, output.is_error, output.images), output.facts

        try:
            return await self._journal.effect(
                key, call, act, repeatable=not tool or tool.repeatable
            )
        except OutcomeUnknown as unknown:
            return await self._journal.settle(key, ToolResult(call.id, str(unknown), is_error=True))

    async def refuse(self, key: str, call: ToolCall, reason: str) -> ToolResult:
        """Answer a call without making it."""

        async def act() -> tuple[ToolResult, Facts]:
            return ToolResult(call.id, reason, is_error=True), ()

        return await self._journal.effect(key, call, act, repeatable=True)

    async def _run(self, tool: Tool | None, call: ToolCall) -> Output:
        if tool is None:
            hint = did_you_mean(call.name, self._tools)
            text = f"There is no tool '{call.name}'. {hint}The tools are: {', '.join(self._tools)}."
            return Output(text, is_error=True)
        try:
            arguments = msgspec.json.decode(call.arguments or "{}", type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError) as error:
            text = f"The arguments are not a JSON object ({error}), so nothing ran. Call it again."
            return Output(text, is_error=True)
        return await tool.run(arguments)
