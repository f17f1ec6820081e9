"""Decides whether a call may be made: by the host's `authorize`, or by a person."""

from collections.abc import Awaitable, Callable, Collection
from typing import Any, Literal, TypeAlias

import msgspec

from skillyard.core.aio import call_host
from skillyard.core.messages import ToolCall
from skillyard.core.scope import Scope
from skillyard.storage.approvals import answer_to, request_for
from skillyard.storage.journal import Journal


class Call(msgspec.Struct, frozen=True):
    """A tool call that is about to be made, as `authorize` sees it."""

    name: str
    arguments: dict[str, Any]
    run_id: str
    session_id: str
    scope: Scope


Verdict: TypeAlias = Literal["allow", "deny", "ask"]
Authorize: TypeAlias = Callable[[Call], Verdict | Awaitable[Verdict]]


class Gate(msgspec.Struct, frozen=True):
    journal: Journal
    scope: Scope
    authorize: Authorize | None
    ask: Collection[str]
    """The tools that always need approval."""
    can_wait: bool

    async def refusal(self, key: str, call: ToolCall, *, risky: bool = False) -> str | None:
        """Why the call may not be made, if so. Raises `MustWait` while a person has yet to say.

        A `risky` call needs approval even if nothing else asks for that.
        """
        verdict = await self._verdict(call)
        if verdict == "deny":
            return "The host does not allow this call, so it did not run."
        request = request_for(self.journal, key, "approval", call)
        wanted = verdict == "ask" or risky or call.name in self.ask
        if not wanted and request.request_id not in self.journal.answers:
            return None
        if not self.can_wait:
            return "This call needs an approval that nobody here can give, so it did not run."
        answer = await answer_to(self.journal, request)
        if answer.answer == "approve":
            return None
        return f"The user denied this call, so it did not run. {answer.value or ''}".strip()

    async def allows(self, name: str, arguments: dict[str, str]) -> bool:
        """Whether such a call could be made without asking anyone."""
        call = ToolCall(name, name, msgspec.json.encode(arguments).decode())
        return name not in self.ask and await self._verdict(call) == "allow"

    async def _verdict(self, call: ToolCall) -> Verdict:
        if self.authorize is None:
            return "allow"
        journal, arguments = self.journal, msgspec.json.decode(call.arguments or "{}")
        seen = Call(call.name, arguments, journal.run_id, journal.session_id, self.scope)
        verdict: Verdict = await call_host(self.authorize, seen)
        if verdict not in ("allow", "deny", "ask"):
            raise TypeError(f"authorize must give 'allow', 'deny' or 'ask', not {verdict!r}")
        return verdict
