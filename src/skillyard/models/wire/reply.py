"""The base of each protocol's reader: collects a streamed reply, and makes a message of it."""

import codecs
import json
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Set
from dataclasses import dataclass, field
from math import isnan
from typing import Any, Literal, TypeAlias

from msgspec.structs import replace

from skillyard.core.messages import AssistantMessage, Opaque, Token, ToolCall, Usage
from skillyard.core.results import Progress
from skillyard.models.wire.reasoning import answer_in

Json: TypeAlias = dict[str, Any]

# OpenAI's `content_filter` and Anthropic's `refusal`, and what gateways pass on from other vendors.
_REFUSED = re.compile(
    "content_filter|refusal|safety|guardrail|sensitive|prohibited|recitation|blocklist|spii", re.I
)


class ReplyError(Exception):
    """The server said 200, and then sent an error, or no whole reply. `error` is in its words."""

    def __init__(self, error: Any) -> None:
        super().__init__(error)
        self.error = error


@dataclass
class PartialCall:
    id: str = ""
    name: str = ""
    arguments: str = ""
    extra: Json = field(default_factory=dict)


class Reply(ABC):
    def __init__(self) -> None:
        self.calls: list[PartialCall] = []
        self.stop: Literal["end", "length"] = "end"
        self.refused = False
        """Whether the model or a filter refused at any point, however the reply then ended."""
        self.usage = Usage()
        self.ended = False
        self.tokens: list[Token] = []
        self.progress: list[Progress] = []
        """The server's reports of progress that have not been passed on yet."""
        self.thoughts: list[str] = []
        """Pieces of reasoning not yet passed on. An empty one is hidden reasoning."""
        self._error: Json | None = None
        """Why the reply is of no use. It is raised at the end, since the counts may follow it."""
        self._text: list[str] = []
        # Some servers cut text between the two halves of a surrogate pair.
        self._halves = codecs.getincrementaldecoder("utf-16-le")("replace")

    @abstractmethod
    def read(self, event: Json) -> None:
        """Take in one event, or a whole reply from a server that does not stream."""

    @abstractmethod
    def opaque(self) -> Any:
        """What the server wants back with this reply, if anything."""

    def feed(self, data: str) -> str:
        """Take in the data of one event, and return the text that it adds."""
        if data == "[DONE]":
            self.done()
            return ""
        before = len(self._text)
        try:
            event = json.loads(data)
            if error := event.get("error"):
                raise ReplyError(error)
            self.read(event)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            # Only a web page is passed on: a model's words must not be read as its server's.
            raise ReplyError(data if data.startswith("<") else "an unreadable event") from None
        return "".join(self._text[before:])

    def done(self) -> None:  # noqa: B027
        """Take in `[DONE]`. Gateways add it to any stream, so by default it ends nothing."""

    def read_reason(self, reason: str | None) -> None:
        """Take in why the reply ended."""
        if reason in ("length", "max_tokens"):
            self.stop = "length"
        elif reason in ("model_context_window_exceeded", "model_length"):
            self._error = {"code": 400, "message": "The reply filled the context window"}
        elif re.search("malformed|schema_enforcement_failed", str(reason), re.I):
            self._error = {"code": "tool_use_failed", "message": reason}
        elif reason and _REFUSED.search(str(reason)):
            self.refused = True

    def say(self, text: str | None) -> None:
        if text:
            self._text.append(self._halves.decode(text.encode("utf-16-le", "surrogatepass")))

    @property
    def text(self) -> str:
        return "".join(self._text)

    def message(self, origin: str, used_ids: Set[str]) -> AssistantMessage:
        if self._error or not self.ended:
            raise ReplyError(self._error or "the reply ended before it was complete")
        calls: dict[str, ToolCall] = {}
        for call in self.calls:
            call_id = well_formed(call.id)
            if not call_id or call_id in used_ids or call_id in calls:
                call_id = f"call_{secrets.token_hex(12)}"
            arguments = well_formed(call.arguments) if call.arguments.strip() else "{}"
            calls[call_id] = ToolCall(call_id, well_formed(call.name), arguments)
        parts = self.opaque()
        opaque = Opaque(origin, json.loads(to_json(parts))) if parts else None
        text = answer_in(self.text, cut=self.stop == "length")
        reply = AssistantMessage(text, tuple(calls.values()), self.stop, self.usage, opaque)
        return replace(reply, stop="refusal") if self.refused else reply


def arguments_text(arguments: Any) -> str:
    """Return a call's arguments as text. Some servers send an object instead."""
    if arguments is None:
        return ""
    return arguments if isinstance(arguments, str) else to_json(arguments)


def read_tokens(entries: Any) -> list[Token]:
    """Read OpenAI's logprobs, skipping malformed ones: a reply is good without them."""
    tokens = []
    for entry in entries if isinstance(entries, list) else ():
        if own := _logprob(entry):
            rivals = entry.get("top_logprobs")
            pairs = filter(None, map(_logprob, rivals if isinstance(rivals, list) else ()))
            tokens.append(Token(own[0], dict([*pairs, own])))
    return tokens


def _logprob(entry: Any) -> tuple[str, float] | None:
    match entry:
        case {"token": str(text), "logprob": int(logprob) | float(logprob)} if not isnan(logprob):
            return text, min(logprob, 0.0)
    return None


def read_usage(usage: Json, given: str, written: str) -> Usage:
    """Read OpenAI's counts, whose two protocols differ in the names."""
    read, cache = count(usage, given), usage.get(f"{given}_details")
    # Some servers count reasoning in the total alone, and still charge for it.
    output = max(count(usage, written), count(usage, "total_tokens") - read)
    return Usage(read, output, count(cache, "cached_tokens"), count(cache, "cache_write_tokens"))


def count(usage: Json | None, name: str) -> int:
    return int((usage or {}).get(name) or 0)


def to_json(value: Any) -> str:
    return well_formed(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def well_formed(text: str) -> str:
    """Join surrogate pairs and replace lone halves, which UTF-8 cannot carry."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
