"""OpenAI Chat Completions, which most other servers speak too."""

import json
from collections.abc import Sequence
from typing import Any

import msgspec

from skillyard.core.messages import (
    AssistantMessage,
    Image,
    ToolCall,
    ToolResult,
    UserMessage,
)
from skillyard.core.results import Progress
from skillyard.models.model import Request
from skillyard.models.wire.codec import (
    TOP_LOGPROBS,
    bearer,
    data_url,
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

PATH = "/chat/completions"
DEFAULTS: Json = {"stream_options": {"include_usage": True}}
JSON_MODE: Json = {"response_format": {"type": "json_object"}}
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


class Reader(Reply):
    """Reads a stream, in each of the ways that servers have found to send one."""

    def __init__(self) -> None:
        super().__init__()
        self._latest: dict[int | None, PartialCall] = {}
        self._extra: Json = {}
        self._repeats_names = False

    def read(self, event: Json) -> None:
        if usage := event.get("usage"):
            self.usage = read_usage(usage, "prompt_tokens", "completion_tokens")
        if reading := event.get("prompt_progress"):
            self.progress.append(_progress(reading))
        for choice in event.get("choices") or ():
            if delta := choice.get("delta"):
                self._read_delta(delta)
            elif "delta" not in choice and (whole := choice.get("message")):
                calls = [
                    call | {"index": i} for i, call in enumerate(whole.get("tool_calls") or ())
                ]
                self._read_delta(whole | {"tool_calls": calls})
                self.ended = True
            if isinstance(logprobs := choice.get("logprobs"), dict):
                self.tokens += read_tokens(logprobs.get("content"))
            if error := choice.get("error"):
                raise ReplyError(error)
            self._read_finish(choice.get("finish_reason"))

    def done(self) -> None:
        self.ended = self.ended or bool(self.text or self.calls)

    def opaque(self) -> Json | None:
        extras = [call.extra for call in self.calls]
        return {"message": self._extra, "calls": extras} if self._extra or any(extras) else None

    def _read_finish(self, reason: str | None) -> None:
        # Servers mix up "stop" and "tool_calls", so only the content tells those apart.
        if reason in ("error", "insufficient_system_resource"):
            raise ReplyError(f"the reply was broken off ({reason})")
        self.read_reason(reason)
        self.ended = self.ended or bool(reason)

    def _read_delta(self, delta: Json) -> None:
        self.thoughts += _thoughts_in(delta)
        match delta.get("content"):
            case list(parts):
                self.say("".join(part["text"] for part in parts if part.get("type") == "text"))
            case text:
                self.say(text)
        if refusal := delta.get("refusal"):
            self.say(refusal)
            self.refused = True
        for name in ("reasoning_content", "reasoning"):
            if isinstance(thought := delta.get(name), str):
                self._extra[name] = self._extra.get(name, "") + thought
        for detail in delta.get("reasoning_details") or ():
            _add_detail(self._extra.setdefault("reasoning_details", []), detail)
        if extra := delta.get("extra_content"):
            self._extra["extra_content"] = extra
        for call in delta.get("tool_calls") or ():
            self._read_call(call)

    def _read_call(self, delta: Json) -> None:
        function = delta.get("function") or {}
        call_id, name = str(delta.get("id") or ""), function.get("name") or ""
        arguments = arguments_text(function.get("arguments"))
        call = self._find_call(delta.get("index"), call_id, name)
        if call and not name and arguments.lstrip().startswith("{") and call.arguments == "{}":
            call.arguments = ""  # That was a placeholder.
        if call is None or (_is_complete(call) and self._opens(call, call_id, name, arguments)):
            name = name or (call.name if call else "")
            call = PartialCall()
            self.calls.append(call)
        elif name and name == call.name:
            self._repeats_names = True
        self._latest[delta.get("index")] = self._latest[None] = call
        call.id = call.id or call_id
        # A name comes once, or whole in each delta, or in pieces.
        call.name = name if name.startswith(call.name) else call.name + name
        call.arguments += arguments
        if extra := delta.get("extra_content"):
            call.extra["extra_content"] = extra

    def _find_call(self, index: int | None, call_id: str, name: str) -> PartialCall | None:
        """Find the call that a delta belongs to. A new index, or a name with a new id, has none."""
        call = self._latest.get(index)
        if call is None or not call_id or call.id in ("", call_id):
            return call
        same_id = (known for known in reversed(self.calls) if known.id == call_id)
        return next(same_id, None if name else call)

    def _opens(self, complete: PartialCall, call_id: str, name: str, arguments: str) -> bool:
        """Whether a delta that follows a `complete` call starts another, or is only its echo."""
        if arguments.lstrip().startswith("{"):
            return True
        is_echo = name == complete.name and (self._repeats_names or bool(call_id))
        return bool(name) and not is_echo


def _thoughts_in(delta: Json) -> list[str]:
    """Return a delta's reasoning once, though a gateway may send it under several names."""
    for name in ("reasoning_content", "reasoning"):
        if isinstance(thought := delta.get(name), str) and thought:
            return [thought]
    details = delta.get("reasoning_details") or ()
    return [str(each.get("text") or each.get("summary") or "") for each in details]


def _progress(reading: Json) -> Progress:
    """Read how far llama.cpp is through the prompt."""
    done, total = (reading[name] - reading["cache"] for name in ("processed", "total"))
    if done < total:
        return Progress("The model is reading", done, total, "tokens")
    return Progress("The model is writing")


def _is_complete(call: PartialCall) -> bool:
    if not call.name or not call.arguments.rstrip().endswith("}"):
        return False
    try:
        json.loads(call.arguments)
    except ValueError:
        return False
    return True


def _add_detail(details: list[Json], piece: Any) -> None:
    """Join the pieces of one block of reasoning: its signature covers the whole text."""
    field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type"))
    last = details[-1] if details else {}
    same_block = all(last.get(key) == piece.get(key) for key in ("type", "index"))
    if field and same_block and not last.get("signature"):
        joined = (last.get(field) or "") + (piece.get(field) or "")
        last |= {key: value for key, value in piece.items() if value} | {field: joined}
    else:
        details.append(piece)
