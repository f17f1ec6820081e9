"""Makes every tool call: it passes the `Gate`, which may deny it, and is recorded as an effect."""

from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, Literal, TypeAlias

import msgspec

from skillyard.core.aio import call_host
from skillyard.core.errors import SkillyardError, did_you_mean
from skillyard.core.events import Answered, CommandStopped, Prepared, ValueResult, facts_of
from skillyard.core.json_text import load_json
from skillyard.core.messages import ToolCall, ToolResult, ToolSpec
from skillyard.core.results import Wait
from skillyard.core.scope import Scope
from skillyard.core.settings import Settings
from skillyard.storage.approvals import answer_to, request_for
from skillyard.storage.journal import Facts, Journal, OutcomeUnknown, R
from skillyard.tools.function import FunctionTool
from skillyard.tools.mcp_names import MCP_CALL, PREFIX, as_mcp_call
from skillyard.tools.mending import OTHER_NAMES, Mender, name_meant
from skillyard.tools.paging import head_and_tail
from skillyard.tools.submit import SUBMIT
from skillyard.tools.tool import CallContext, Output, Target, Tool, Traits

LOAD = "skill_read_instructions"


def offered(tools: Iterable[Tool], settings: Settings) -> dict[str, Tool]:
    """Return the tools that the settings let a model use, by name."""
    return {
        tool.spec.name: tool
        for tool in tools
        if tool.spec.name not in settings.disable_tools
        and (tool.traits.read_only or not settings.read_only)
    }


class _Misspelled(Exception):
    """Carries the corrected form of an MCP call that was misspelled, and so has not run."""

    def __init__(self, meant: ToolCall) -> None:
        self.meant = meant


class RunToolbox:
    """A run's tools, as a model calls them. A call that fails gives an error result."""

    def __init__(
        self, tools: Iterable[Tool], gate: "Gate", settings: Settings, workspace: Path
    ) -> None:
        self._workspace = workspace
        self._all = {tool.spec.name: tool for tool in tools}
        self.offered = offered(self._all.values(), settings)
        self._gate, self._journal, self._settings = gate, gate.journal, settings
        self.specs = [self._redacted(tool.spec) for tool in self.offered.values()]
        self._recorded = {p.key: p.action for p in facts_of(self._journal.events, Prepared)}

    def mended(self, call: ToolCall) -> ToolCall:
        """Correct a call's spelling. The name of a disabled tool is never taken for a typo."""
        name = name_meant(call.name, {*self._all, *self._settings.disable_tools})
        arguments, limits = call.arguments, self._settings.limits
        if tool := self.offered.get(name):
            is_ours = isinstance(tool, FunctionTool) and tool.is_built_in
            mender = Mender(tool.spec.parameters, limits, OTHER_NAMES if is_ours else {})
            with suppress(SkillyardError):  # making the call says what is wrong
                given = load_json(arguments, limits, "The arguments' JSON")
                if (meant := mender.arguments(given)) != given:
                    arguments = msgspec.json.encode(meant).decode()
        return ToolCall(call.id, name, arguments)

    def is_independent(self, call: ToolCall) -> bool:
        """Whether the call may run at the same time as other independent ones."""
        tool = self.offered.get(call.name)
        return bool(tool and tool.traits.repeatable and not tool.traits.ordered)

    async def call(self, key: str, call: ToolCall, *, for_user: bool = False) -> ToolResult:
        """Make a call. One that is `for_user` may use a tool that the model is not offered."""
        recorded = self._recorded.get(key)  # a replay keeps to the call as it was understood then
        call = recorded if isinstance(recorded, ToolCall) else self.mended(call)
        try:
            return await self._call(key, call, for_user)
        except _Misspelled as error:
            return await self._call(key, error.meant, for_user)

    async def _call(self, key: str, call: ToolCall, for_user: bool) -> ToolResult:
        tool = (self._all if for_user else self.offered).get(call.name)
        if is_alias := tool is None and self._is_mcp_name(call.name):
            tool = self.offered[MCP_CALL]
        if tool is None:
            return await self.refuse(key, call, self._why_absent(call.name))
        try:
            call = self._journal.redactor.restored(call)
            arguments = self._arguments(call)
        except SkillyardError as error:
            return await self.refuse(key, call, f"Nothing ran. {error}")
        if is_alias:
            arguments = as_mcp_call(call.name, arguments)
            call = ToolCall(call.id, MCP_CALL, msgspec.json.encode(arguments).decode())
        # Before the gate, so that nobody is asked about a call that could only fail.
        if not self._journal.has_begun(key) and (fault := tool.argument_error(arguments)):
            return await self.refuse(key, call, fault)

        async def act() -> tuple[ToolResult, Facts]:
            context = CallContext(self._journal, self._settings, self._workspace, key)
            output = await tool.run(arguments, context)
            if output.meant and not self._journal.has_begun(key):
                raise _Misspelled(msgspec.structs.replace(output.meant, id=call.id))
            text = self._shown(output, cut=not tool.traits.uncut)
            return ToolResult(call.id, text, output.is_error, output.images), output.facts

        try:
            risky = tool.needs_approval(arguments)
            return await self._gate.effect(key, call, act, tool.traits, risky=risky)
        except Denied as denied:
            return await self.refuse(key, call, denied.message)
        except OutcomeUnknown as unknown:
            return await self._report_unknown(key, call, unknown)

    async def refuse(self, key: str, call: ToolCall, reason: str) -> ToolResult:
        """Answer a call without making it."""
        result = ToolResult(call.id, self._shown(Output(reason), cut=True), is_error=True)
        try:
            return await self._journal.skip(key, call, result)
        except OutcomeUnknown as unknown:
            return await self._report_unknown(key, call, unknown)

    async def _report_unknown(self, key: str, call: ToolCall, error: OutcomeUnknown) -> ToolResult:
        await self._journal.warn(error.warning)
        stops = facts_of(self._journal.events, CommandStopped)
        text = error.after(next((each.shown for each in stops if each.key == key), ""))
        return await self._journal.settle(key, ToolResult(call.id, text, is_error=True))

    def _why_absent(self, name: str) -> str:
        if name == "ask_user":
            return "Nobody can answer questions here. Choose, and say what you assumed."
        if name == "web_fetch" and name not in {*self._all, *self._settings.disable_tools}:
            return "This run may reach no host. The user can allow one with --allow-host HOST."
        hint, names = did_you_mean(name, self.offered), ", ".join(self.offered)
        return f"There is no tool '{name}'. {hint}The tools are: {names}."

    def _redacted(self, spec: ToolSpec) -> ToolSpec:
        """Hide any secret in a user's schema. The model can submit the secret's mark instead."""
        return self._journal.redactor.restorably(spec) if spec.name == SUBMIT else spec

    def _is_mcp_name(self, name: str) -> bool:
        """Whether it is an `mcp__SERVER__TOOL` name, and `mcp_call` is ours and not the host's."""
        tool = self.offered.get(MCP_CALL)
        return bool(tool and tool.traits.target) and name.startswith(PREFIX)

    def _shown(self, output: Output, *, cut: bool) -> str:
        text = self._journal.redactor.text(output.text)  # before a cut can split a secret
        most = self._settings.limits.shown_bytes
        return head_and_tail(text, most, output.rest) if cut else text

    def _arguments(self, call: ToolCall) -> dict[str, Any]:
        arguments = load_json(call.arguments or "{}", self._settings.limits, "The arguments' JSON")
        if not isinstance(arguments, dict):
            raise SkillyardError("json_invalid", "The arguments are not a JSON object.")
        return arguments


class Call(msgspec.Struct, frozen=True):
    """A tool call that is about to be made, as `authorize` sees it."""

    name: str
    arguments: dict[str, Any]
    run_id: str
    session_id: str
    scope: Scope


Verdict: TypeAlias = Literal["allow", "deny", "ask"]
Authorize: TypeAlias = Callable[[Call], Verdict | Awaitable[Verdict]]


class Denied(SkillyardError):
    """The gate refused a call, so it did not run."""

    def __init__(self, reason: str) -> None:
        super().__init__("denied", reason)


class Gate(msgspec.Struct, frozen=True):
    """Decides whether a call may be made: by the host's `authorize`, or by asking a person."""

    journal: Journal
    scope: Scope
    authorize: Authorize | None
    ask: Collection[str]
    """The tools that always need approval."""
    can_wait: bool
    with_preview: Callable[[Wait], Awaitable[Wait]]

    async def effect(
        self,
        key: str,
        call: ToolCall,
        act: Callable[[], Awaitable[tuple[R, Facts]]],
        traits: Traits,
        *,
        risky: bool = False,
        manual_result: type[R] | None = None,
    ) -> R:
        """Do `act` as an effect if the call is allowed, or raise `Denied` or `MustWait`.

        A `risky` call needs approval even if no setting asks for that. If a crash left the outcome
        unknown, this raises `OutcomeUnknown`. With `manual_result` it asks a person instead, who
        may have the call retried, fail it, or give a result of that type.
        """
        journal = self.journal
        attempt = f"{key}#1" if manual_result else key
        target = await traits.target(call) if traits.target else Target(call)
        if not journal.has_begun(attempt):
            is_named = any(name in self.ask for name in (call.name, *target.names))
            await self._require_allowed(key, target.call, risky or is_named)
        retries = count(2)
        while True:
            try:
                return await journal.effect(
                    attempt,
                    call,
                    act,
                    repeatable=traits.repeatable or target.repeatable,
                    begins_itself=traits.begins_itself,
                )
            except OutcomeUnknown as unknown:
                if manual_result is None:
                    raise
                request = request_for(journal, attempt, "outcome_unknown", target.call)
                answer = await self._answer_to(request)
                if answer.answer == "result":
                    given = (
                        {"value": answer.value} if manual_result is ValueResult else answer.value
                    )
                    return await journal.settle(attempt, msgspec.convert(given, manual_result))
                if answer.answer == "fail":
                    raise SkillyardError(unknown.code, unknown.message, unknown.fix) from None
                attempt = f"{key}#{next(retries)}"

    async def allows(self, name: str, arguments: dict[str, str]) -> bool:
        """Whether such a call could be made without asking anyone."""
        call = ToolCall(name, name, msgspec.json.encode(arguments).decode())
        return name not in self.ask and await self._verdict(call) == "allow"

    async def _require_allowed(self, key: str, call: ToolCall, risky: bool) -> None:
        verdict = await self._verdict(call)
        if verdict == "deny":
            raise Denied("The host does not allow this call, so it did not run.")
        request = request_for(self.journal, key, "approval", call)
        wanted = verdict == "ask" or risky
        if not wanted and request.request_id not in self.journal.answers:
            return
        if not self.can_wait:
            reason = "This call needs an approval that nobody here can give, so it did not run."
            raise Denied(reason)
        answer = await self._answer_to(request)
        if answer.answer != "approve":
            reason = f"The user denied this call, so it did not run. {answer.value or ''}"
            raise Denied(reason.strip())

    async def _answer_to(self, request: Wait) -> Answered:
        if request.request_id not in self.journal.answers:
            request = await self.with_preview(request)
        return await answer_to(self.journal, request)

    async def _verdict(self, call: ToolCall) -> Verdict:
        if self.authorize is None:
            return "allow"
        journal, arguments = self.journal, msgspec.json.decode(call.arguments or "{}")
        seen = Call(call.name, arguments, journal.run_id, journal.session_id, self.scope)
        verdict: Verdict = await call_host(self.authorize, seen)
        if verdict not in ("allow", "deny", "ask"):
            raise TypeError(f"authorize must give 'allow', 'deny' or 'ask', not {verdict!r}")
        return verdict
