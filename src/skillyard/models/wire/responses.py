"""OpenAI Responses, used without state: the ledger holds the conversation, not the vendor."""

from collections.abc import Sequence

import msgspec

from skillyard.core.messages import (
    AssistantMessage,
    Image,
    ToolCall,
    ToolResult,
    UserMessage,
)
from skillyard.models.model import Request
from skillyard.models.wire.codec import (
    TOP_LOGPROBS,
    bearer,
    data_url,
    fill_calls,
    fit_arguments,
    fit_id,
    fit_name,
)
from skillyard.models.wire.reply import (
    Json,
    PartialCall,
    Reply,
    ReplyError,
    arguments_text,
    read_tokens,
    read_usage,
)
from skillyard.models.wire.schemas import openai_format

PATH = "/responses"
DEFAULTS: Json = {"store": False, "include": ["reasoning.encrypted_content"]}
JSON_MODE: Json = {"text": {"format": {"type": "json_object"}}}
headers = bearer

_ID = r".{1,64}"
_REASONING_DELTAS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")


def encode_request(request: Request, history: list[msgspec.Raw]) -> Json:
    body: Json = {"input": history}
    if request.system:
        body["instructions"] = request.system
    if request.tools:
        # Left to itself, the server turns strict and makes every optional parameter required.
        kind = {"type": "function", "strict": False}
        body["tools"] = [kind | msgspec.structs.asdict(tool) for tool in request.tools]
    if request.schema is not None:
        body["text"] = {"format": {"type": "json_schema", **openai_format(request.schema)}}
    if request.logprobs:
        body |= {"include": ["message.output_text.logprobs"], "top_logprobs": TOP_LOGPROBS}
    if request.max_output_tokens:
        body["max_output_tokens"] = max(request.max_output_tokens, 16)  # The least it accepts.
    return body


def encode_user(results: Sequence[ToolResult], user: UserMessage | None) -> list[Json]:
    items = [
        {
            "type": "function_call_output",
            "call_id": fit_id(result.call_id, _ID),
            "output": _content(result.text, result.images),
        }
        for result in results
    ]
    if user:
        items.append({"role": "user", "content": _content(user.text, user.images)})
    return items


def encode_assistant(message: AssistantMessage) -> list[Json]:
    calls = [_call(call) for call in message.calls]
    if message.opaque:
        return fill_calls(message.opaque.parts, "function_call", calls)
    said = {"type": "message", "role": "assistant", "content": message.text}
    return [said, *calls] if message.text.strip() else calls


def _call(call: ToolCall) -> Json:
    return {
        "type": "function_call",
        "call_id": fit_id(call.id, _ID),
        "name": fit_name(call),
        "arguments": fit_arguments(call),
    }


def _content(text: str, images: Sequence[Image]) -> str | list[Json]:
    shown = [{"type": "input_image", "image_url": data_url(i), "detail": "auto"} for i in images]
    return [{"type": "input_text", "text": text}, *shown] if shown else text


def _thought(item: Json) -> str:
    parts = item.get("content") or item.get("summary") or ()
    return "\n\n".join(part.get("text") or "" for part in parts)


class Reader(Reply):
    """Builds the reply from the finished items. Deltas only show the text early."""

    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []

    def read(self, event: Json) -> None:
        match event:
            case {"type": "response.output_text.delta" | "response.refusal.delta", "delta": text}:
                self.say(text)
                self.refused |= event["type"] == "response.refusal.delta"
                self.tokens += read_tokens(event.get("logprobs"))
            case {"type": "response.output_item.added", "item": {"type": "reasoning"}}:
                self.thoughts.append("")
            case {"type": kind, "delta": str(thought)} if kind in _REASONING_DELTAS:
                self.thoughts.append(thought)
            case {"type": "response.output_item.done", "item": item}:
                self._items.append(item)
            case {"type": "response.completed", "response": response}:
                self._end(response)
            case {"type": "response.incomplete", "response": response}:
                self._end(response | {"status": "incomplete"})
            case {"type": "response.failed", "response": response}:
                raise ReplyError(response.get("error") or "the response failed")
            case {"type": "error"}:
                raise ReplyError(event)
            case {"output": list(), "status": "completed" | "incomplete"}:
                self.thoughts += [_thought(i) for i in event["output"] if i["type"] == "reasoning"]
                self._end(event)

    def opaque(self) -> list[Json] | None:
        # Nothing is stored, so the server cannot look up reasoning that is only an id.
        items = [
            item
            for item in self._items
            if item["type"] != "reasoning" or item.get("encrypted_content") or item.get("content")
        ]
        while items and items[-1]["type"] == "reasoning":  # Refused without what it led to.
            items.pop()
        if not any(item["type"] == "reasoning" or item.get("phase") for item in items):
            return None
        return [{key: item[key] for key in item if key != "arguments"} for item in items]

    def _end(self, response: Json) -> None:
        self._items = response.get("output") or self._items
        text, tokens = "", []
        for item in self._items:
            if item["type"] == "function_call":
                arguments = arguments_text(item.get("arguments"))
                self.calls.append(PartialCall(item.get("call_id") or "", item["name"], arguments))
            elif item["type"] == "message":
                for part in item.get("content") or ():
                    text += part.get("text") or part.get("refusal") or ""
                    tokens += read_tokens(part.get("logprobs"))
                    self.refused |= part.get("type") == "refusal" or bool(part.get("refusal"))
        self.tokens = tokens or self.tokens
        if not self.text:
            self.say(text)
        if response.get("status") == "incomplete":
            self.stop = "length"
        self.read_reason((response.get("incomplete_details") or {}).get("reason"))
        self.usage = read_usage(response.get("usage") or {}, "input_tokens", "output_tokens")
        self.ended = True
