"""Anthropic Messages."""

from collections.abc import Sequence

import msgspec

from skillyard.core.messages import (
    AssistantMessage,
    Image,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)
from skillyard.models.model import Request
from skillyard.models.wire.codec import base64_data, fill_calls, fit_arguments, fit_id, fit_name
from skillyard.models.wire.reply import Json, PartialCall, Reply, arguments_text, count

_CACHE = {"type": "ephemeral"}
_ID = r"[A-Za-z0-9_-]{1,64}"
_THINKING = ("thinking", "redacted_thinking")

PATH = "/messages"
# At the top level, the cache marker follows the last block, so no encoded message has to change.
# Thinking counts towards `max_tokens`. It is halved for a model that refuses so many.
DEFAULTS: Json = {"max_tokens": 64_000, "cache_control": _CACHE}
JSON_MODE: Json = {}


def headers(key: str) -> dict[str, str]:
    return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})


def encode_request(request: Request, history: list[msgspec.Raw]) -> Json:
    body: Json = {"messages": history}
    if request.system.strip():  # A marker here lets conversations share the tools and this text.
        body["system"] = [{"type": "text", "text": request.system, "cache_control": _CACHE}]
    if request.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
    if request.schema is not None:
        body["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
    if request.max_output_tokens:
        body["max_tokens"] = request.max_output_tokens
    return body


def encode_user(results: Sequence[ToolResult], user: UserMessage | None) -> list[Json]:
    content = [
        {
            "type": "tool_result",
            "tool_use_id": fit_id(result.call_id, _ID),
            "content": _blocks(result.text, result.images) or _blocks("(no output)"),
            "is_error": result.is_error,
        }
        for result in results
    ]
    return [
        {"role": "user", "content": content + (_blocks(user.text, user.images) if user else [])}
    ]


def encode_assistant(message: AssistantMessage) -> list[Json]:
    blocks = message.opaque.parts if message.opaque else _blocks(message.text)
    calls = [_call(call) for call in message.calls]
    return [{"role": "assistant", "content": fill_calls(blocks, "tool_use", calls)}]


def _call(call: ToolCall) -> Json:
    return {
        "type": "tool_use",
        "id": fit_id(call.id, _ID),
        "name": fit_name(call),
        "input": msgspec.json.decode(fit_arguments(call)),
    }


def _blocks(text: str, images: Sequence[Image] = ()) -> list[Json]:
    blocks: list[Json] = [{"type": "text", "text": text}] if text.strip() else []
    for image in images:
        source = {"type": "base64", "media_type": image.media_type, "data": base64_data(image)}
        blocks.append({"type": "image", "source": source})
    return blocks


class Reader(Reply):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: list[Json] = []
        self._open: dict[int | None, Json] = {}
        self._counts: Json = {}

    def read(self, event: Json) -> None:
        index = event.get("index")
        match event:
            case {"type": "message_start", "message": message}:
                self._read_outcome({}, message.get("usage"))
            case {"type": "content_block_start", "content_block": block}:
                self._start(index, block)
            case {"type": "content_block_delta", "delta": delta}:
                self._extend(self._open[index], delta)
            case {"type": "message_delta", "delta": delta}:
                self._read_outcome(delta, event.get("usage"))
            case {"type": "message_stop"}:
                self._end()
            case {"type": "message", "content": list(blocks)}:
                for block in blocks:
                    self._start(None, block)
                self._read_outcome(event, event.get("usage"))
                self._end()

    def opaque(self) -> list[Json] | None:
        """Keep thinking with the other blocks, since it must be sent back in its place."""
        blocks = [b for b in self._blocks if b["type"] != "text" or b.get("text", "").strip()]
        while blocks and blocks[-1]["type"] in _THINKING:  # Refused without what it led to.
            blocks.pop()
        if not any(block["type"] in _THINKING for block in blocks):
            return None
        return [{"type": "tool_use"} if b["type"] == "tool_use" else b for b in blocks]

    def _start(self, index: int | None, block: Json) -> None:
        self._blocks.append(block)
        self._open[index] = block
        if block.get("type") in _THINKING:
            self.thoughts.append(block.get("thinking") or "")
        self.say(block.get("text"))

    def _extend(self, block: Json, delta: Json) -> None:
        for field in ("text", "thinking", "signature", "partial_json"):
            if piece := delta.get(field):
                block[field] = block.get(field, "") + piece
        if thought := delta.get("thinking"):
            self.thoughts.append(thought)
        self.say(delta.get("text"))

    def _read_outcome(self, ending: Json, usage: Json | None) -> None:
        self.read_reason(ending.get("stop_reason"))
        if self.refused and (details := ending.get("stop_details")):
            why = ": ".join(filter(None, [details.get("category"), details.get("explanation")]))
            self.say(why and f"\n({why})" if self.text else why)
        self._counts |= {name: value for name, value in (usage or {}).items() if value}
        cached = count(self._counts, "cache_read_input_tokens")
        written = count(self._counts, "cache_creation_input_tokens")
        total = count(self._counts, "input_tokens") + cached + written
        self.usage = Usage(total, count(self._counts, "output_tokens"), cached, written)

    def _end(self) -> None:
        self.calls = [
            PartialCall(
                block.get("id") or "",
                block["name"],
                block.get("partial_json") or arguments_text(block.get("input")),
            )
            for block in self._blocks
            if block["type"] == "tool_use"
        ]
        self.ended = True
