"""A run's tools, and the one way in which a call reaches one: through the gate, as an effect."""

from collections.abc import Iterable
from typing import Any

from skillyard.core.errors import SkillyardError, did_you_mean
from skillyard.core.json_text import load_json
from skillyard.core.messages import ToolCall, ToolResult, ToolSpec
from skillyard.core.settings import Settings
from skillyard.storage.journal import Facts, OutcomeUnknown
from skillyard.tools.gate import Gate
from skillyard.tools.paging import head_and_tail
from skillyard.tools.submit import SUBMIT
from skillyard.tools.tool import Tool

LOAD = "skill_read_instructions"
# Instructions come whole, and a resource may be a sibling's. Both keep to limits of their own.
_UNCUT = (LOAD, "skill_read_resource")
# These are repeatable, but the calls after one of them depend on it.
_ORDERED = (LOAD, "memory_save", "memory_forget", "schedule_create", "schedule_cancel")
DEFERRED = ("bash", "install_packages", "write_file", "edit_file")
"""The tools that may wait or fail first, and so call `begin_effect` themselves if they act."""


def offered(tools: Iterable[Tool], settings: Settings) -> dict[str, Tool]:
    return {
        tool.spec.name: tool
        for tool in tools
        if tool.spec.name not in settings.disable_tools
        and (tool.read_only or not settings.read_only)
    }


class RunToolbox:
    def __init__(self, tools: Iterable[Tool], gate: Gate, settings: Settings) -> None:
        self._all = {tool.spec.name: tool for tool in tools}
        self.offered = offered(self._all.values(), settings)
        self._gate, self._journal, self._limits = gate, gate.journal, settings.limits
        self.specs = [self._described(tool.spec) for tool in self.offered.values()]

    def is_independent(self, call: ToolCall) -> bool:
        """Whether it may run beside others like it."""
        tool = self.offered.get(call.name)
        return bool(tool and tool.repeatable and call.name not in _ORDERED)

    async def call(self, key: str, call: ToolCall, *, for_user: bool = False) -> ToolResult:
        """What the user asked for by name is done even with a tool that the model may not use."""
        tool = (self._all if for_user else self.offered).get(call.name)
        if tool is None:
            hint, names = did_you_mean(call.name, self.offered), ", ".join(self.offered)
            reason = f"There is no tool '{call.name}'. {hint}The tools are: {names}."
            return await self.refuse(key, call, reason)
        try:
            call = self._journal.redactor.restored(call)
            arguments = self._arguments(call)
        except SkillyardError as error:
            return await self.refuse(key, call, f"Nothing ran. {error}")
        if not self._journal.has_begun(key):
            # The fault comes first, so that nobody is asked about a call that could only fail.
            refusal = tool.fault_in(arguments) or await self._gate.refusal(
                key, call, risky=tool.needs_approval(arguments)
            )
            if refusal:
                return await self.refuse(key, call, refusal)

        async def act() -> tuple[ToolResult, Facts]:
            output = await tool.run(arguments, self._journal.idempotency_key(key))
            text = self._shown(output.text, cut=call.name not in _UNCUT)
            return ToolResult(call.id, text, output.is_error, output.images), output.facts

        try:
            return await self._journal.effect(
                key, call, act, repeatable=tool.repeatable, deferred=call.name in DEFERRED
            )
        except OutcomeUnknown as unknown:
            return await self._unknown(key, call, unknown)

    async def refuse(self, key: str, call: ToolCall, reason: str) -> ToolResult:
        """Answer a call without making it."""
        result = ToolResult(call.id, self._shown(reason, cut=True), is_error=True)
        try:
            return await self._journal.skip(key, call, result)
        except OutcomeUnknown as unknown:
            return await self._unknown(key, call, unknown)

    async def _unknown(self, key: str, call: ToolCall, unknown: OutcomeUnknown) -> ToolResult:
        await self._journal.warn(unknown.warning)
        return await self._journal.settle(key, ToolResult(call.id, str(unknown), is_error=True))

    def _described(self, spec: ToolSpec) -> ToolSpec:
        """A user's schema may hold a secret. The model can submit its mark in its place."""
        return self._journal.redactor.restorably(spec) if spec.name == SUBMIT else spec

    def _shown(self, text: str, *, cut: bool) -> str:
        text = self._journal.redactor.text(text)  # before a cut can split a secret
        most = self._limits.shown_bytes
        return head_and_tail(text, most, "Ask for less at a time.") if cut else text

    def _arguments(self, call: ToolCall) -> dict[str, Any]:
        arguments = load_json(call.arguments or "{}", self._limits, "The arguments' JSON")
        if not isinstance(arguments, dict):
            raise SkillyardError("json_invalid", "The arguments are not a JSON object.")
        return arguments
