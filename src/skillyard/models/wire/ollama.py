"""Ollama's own chat protocol. Under `/v1` it takes no context size, and cuts a prompt silently."""

from collections.abc import Sequence

import msgspec

from skillyard.core.messages import AssistantMessage, Image, ToolResult, UserMessage
from skillyard.models.model import Request
from skillyard.models.wire import chat
from skillyard.models.wire.codec import TOP_LOGPROBS, base64_data, bearer, fit_arguments, fit_name
from skillyard.models.wire.reply import Json

CONTEXT_TOKENS = 32_768
_TOP_LEVEL = ("think", "keep_alive", "format", "truncate", "shift")

PATH = "/api/chat"
DEFAULTS: Json = {"truncate": False, "shift": False}
JSON_MODE: Json = {"format": "json"}
headers = bearer


def native_options(options: Json, context_tokens: int | None) -> Json:
    """Put model options where Ollama reads them, whether spelled its way or OpenAI's."""
    top = {name: options[name] for name in _TOP_LEVEL if name in options}
    rest = {name: options[name] for name in options if name not in top}
    if effort := rest.pop("reasoning_effort", None):
        top["think"] = effort != "none" and effort
    if "max_tokens" in rest:
        rest["num_predict"] = rest.pop("max_tokens")
    if isinstance(rest.get("stop"), str):
        rest["stop"] = [rest["stop"]]
    return top | {"options": {"num_ctx": context_tokens or CONTEXT_TOKENS} | rest}


def encode_request(request: Request, history: list[msgspec.Raw]) -> Json:
    messages = msgspec.json.decode(msgspec.json.encode(history))
    calls = (call for message in messages for call in message.get("tool_calls", ()))
    names = {call["id"]: call["function"]["name"] for call in calls}
    for message in messages:
        if name := names.get(message.get("tool_call_id")):  # Its templates go by the name.
            message["tool_name"] = name
    system = [{"role": "system", "content": request.system}] if request.system else []
    body: Json = {"messages": [*system, *messages]}
    if request.schema is not None:
        body["format"] = request.schema
    if request.tools:
        body["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
    if request.logprobs:
        body |= {"logprobs": True, "top_logprobs": TOP_LOGPROBS}
    if request.max_output_tokens:
        body["options"] = {"num_predict": request.max_output_tokens}
    return body


def encode_user(results: Sequence[ToolResult], user: UserMessage | None) -> list[Json]:
    messages = [
        _message("tool", each.text, each.images) | {"tool_call_id": each.call_id}
        for each in results
    ]
    return [*messages, _message("user", user.text, user.images)] if user else messages


def encode_assistant(message: AssistantMessage) -> list[Json]:
    encoded = _message("assistant", message.text)
    if message.opaque:
        encoded["thinking"] = message.opaque.parts.get("message", {}).get("reasoning", "")
    for call in message.calls:
        function = {"name": fit_name(call), "arguments": msgspec.json.decode(fit_arguments(call))}
        encoded.setdefault("tool_calls", []).append({"id": call.id, "function": function})
    return [encoded]


def _message(role: str, text: str, images: Sequence[Image] = ()) -> Json:
    shown = {"images": [base64_data(image) for image in images]} if images else {}
    return {"role": role, "content": text, **shown}


class Reader(chat.Reader):
    """Reads each event as the chunk of Chat Completions that says the same."""

    def read(self, event: Json) -> None:
        if "done" in event:
            message = event.get("message") or {}
            choice = {
                "delta": message | {"reasoning": message.get("thinking")},
                "logprobs": {"content": event.get("logprobs")},
                "finish_reason": event["done"] and event.get("done_reason", "stop"),
            }
            usage = {
                "prompt_tokens": event.get("prompt_eval_count"),
                "completion_tokens": event.get("eval_count"),
            }
            event = {"choices": [choice], "usage": usage}
        super().read(event)
