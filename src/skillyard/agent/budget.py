"""What a turn has spent, together with its subagents. No I/O."""

import re
from collections.abc import Iterable, Sequence

from skillyard.core.events import Event, ModelCall, Prepared, ReplyDiscarded, Settled
from skillyard.core.limits import Limits
from skillyard.core.messages import AssistantMessage, ToolResult

_CALL_KEY = re.compile(r"(?:.*/)?\d+\.\d+")


class Budget:
    """Counts a turn's rounds, calls and tokens, and holds them to its limits.

    It counts from the ledger, since after a resume one subagent can act before another has
    replayed its steps. Rounds and calls go by their keys, so a replayed one is not counted twice.
    """

    def __init__(self, limits: Limits, events: Iterable[Event]) -> None:
        self._limits = limits
        self._rounds: set[str] = set()
        self._calls: set[str] = set()
        self._tokens = self._disclosed = 0
        for event in events:
            self.apply(event)

    def apply(self, event: Event) -> None:
        match event.data:
            case Prepared(key=key, action=ModelCall()):
                self._rounds.add(key)
            case Prepared(key=key) if _CALL_KEY.fullmatch(key):
                self._calls.add(key)
            case Settled(result=AssistantMessage(usage=usage)) | ReplyDiscarded(usage=usage):
                self._tokens += usage.input_tokens + usage.output_tokens
            case Settled(key=key, result=ToolResult(text=text)) if key in self._calls:
                self._disclosed += len(text.encode())

    def take_round(self, key: str) -> None:
        """Count a round, or raise if a limit leaves no room for a new one."""
        if key in self._rounds:
            return
        limits = self._limits
        if self._disclosed > limits.disclosed_bytes:
            raise limits.exceeded("disclosed_bytes", "What the tools showed the model")
        if len(self._rounds) >= limits.rounds:
            raise limits.exceeded("rounds", "The number of rounds")
        if self._tokens >= limits.tokens:
            raise limits.exceeded("tokens", "The number of tokens")
        self._rounds.add(key)

    def take_calls(self, keys: Sequence[str]) -> int:
        """Count calls in order, and return how many of them there is room for."""
        for taken, key in enumerate(keys):
            if key not in self._calls and len(self._calls) >= self._limits.tool_calls:
                return taken
            self._calls.add(key)
        return len(keys)
