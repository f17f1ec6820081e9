"""OpenAI Chat Completions, which most other servers speak too."""

from collections.abc import Sequence

import msgspec

from skillyard.core.messages import AssistantMessage, Image, ToolCall, ToolResult, UserMessage
from skillyard.models.model import Request
from skillyard.models.wire.chat_reader import ChatReader
from skillyard.models.wire.codec import (
    TOP_LOGPROBS,
    bearer,
    data_url,
    fit_arguments,
    fit_id,
    fit_name,
    openai_format,
)
from skillyard.models.wire.reply import Json

PATH = "/chat/completions"
DEFAULTS: Json = {"stream_options": {"include_usage": True}}
Reader = ChatReader
headers = bearer

_ID = r".{1,40}"


def encode_request(request: Request, history: list[msgspec.Raw]) -> Json:
    system = [{"role": "system", "content": request.system}] if request.system else []
    body: Json = {"messages": [*system, *history]}
    if request.tools:
        body["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
    if request.schema is not None:
        shape = openai_format(request.schema)
        body["response_format"] = {"type": "json_schema", "json_schema": shape}
    if request.logprobs:
        body |= {"logprobs": True, "top_logprobs": TOP_LOGPROBS}
    if request.max_output_tokens:
        # The older name: servers that lack the newer one ignore it without a word.
        body["max_tokens"] = request.max_output_tokens
    return body


def encode_user(results: Sequence[ToolResult], user: UserMessage | None) -> list[Json]:
    messages: list[Json] = []
    parts: list[Json] = []
    for result in results:
        call_id = fit_id(result.call_id, _ID)
        messages.append({"role": "tool", "tool_call_id": call_id, "content": result.text})
        if result.images:  # A tool message holds only text, and nothing may come between two.
            parts += _parts(f"From the tool call {call_id}:", result.images)
    if user and not user.images and not parts:
        return [*messages, {"role": "user", "content": user.text}]
    if user:
        parts += _parts(user.text, user.images)
    return [*messages, {"role": "user", "content": parts}] if parts else messages


def encode_assistant(message: AssistantMessage) -> list[Json]:
    opaque = message.opaque.parts if message.opaque else {}
    encoded: Json = {"role": "assistant", "content": message.text, **opaque.get("message", {})}
    if message.calls:
        extras = iter(opaque.get("calls", ()))
        encoded["content"] = message.text or None
        encoded["tool_calls"] = [_call(call) | next(extras, {}) for call in message.calls]
    return [encoded]


def _call(call: ToolCall) -> Json:
    function = {"name": fit_name(call), "arguments": fit_arguments(call)}
    return {"id": fit_id(call.id, _ID), "type": "function", "function": function}


def _parts(text: str, images: Sequence[Image]) -> list[Json]:
    shown = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in images]
    return [{"type": "text", "text": text}, *shown]
