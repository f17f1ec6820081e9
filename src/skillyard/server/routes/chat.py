"""OpenAI's Chat Completions, with each bot as a model."""

import asyncio
import io
import time
from collections.abc import AsyncIterator
from itertools import islice
from typing import Any

import msgspec
from litestar import Response, get, post
from litestar.params import FromPath, JSONBody

from skillyard.api.yard import Skillyard
from skillyard.bots.manifest import DEFAULT
from skillyard.core import events as e
from skillyard.core.aio import uncancellable
from skillyard.core.errors import Failure, SkillyardError, bad_input
from skillyard.core.messages import AssistantMessage
from skillyard.core.results import RunResult
from skillyard.server import policy
from skillyard.server.context import Server, Shared, Yard
from skillyard.server.conversations import ChatMessage, attachments, file_links, turn_of
from skillyard.server.routes.events import event_stream, frame
from skillyard.server.routes.runs import Key


class Completion(policy.Restricting, frozen=True, kw_only=True):
    """Other fields, such as `temperature`, are accepted and have no effect."""

    model: str
    messages: list[ChatMessage]
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    response_format: dict[str, Any] | None = None
    n: int | None = None
    tools: list[Any] | None = None
    metadata: policy.GivenMetadata = None


@get("/models")
async def list_models(yard: Yard) -> dict[str, Any]:
    """Each bot."""
    names = dict.fromkeys([*(bot.name for bot in await yard.bots.alist()), DEFAULT])
    return {"object": "list", "data": [*map(_model, names)]}


@get("/models/{name:str}")
async def get_model(yard: Yard, name: FromPath[str]) -> dict[str, Any]:
    """One bot."""
    return _model((await yard.bots.ashow(name)).name)


@post("/chat/completions", status_code=200)
async def complete(
    yard: Yard, server: Shared, data: JSONBody[Completion], key: Key = None
) -> Response[Any]:
    """A bot's turn, streamed or not."""
    try:
        run_id = await _submit(yard, data, key, is_repeat=False)
    except SkillyardError as error:
        if error.code != "idempotency_conflict":
            raise
        run_id = await _submit(yard, data, key, is_repeat=True)
    server.wake()
    head = {"id": run_id, "created": int(time.time()), "model": data.model}
    if data.stream:
        return event_stream(_chunks(yard, server, head, data))
    if not (result := await server.feed.result(yard, run_id)):
        raise _stopping(run_id)
    if failure := _failure(result):
        raise SkillyardError("run_failed", failure.message, failure.fix, reason=failure.code)
    message = {"role": "assistant", "content": _answer(result) + _ending(result, data)}
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    body = {"object": "chat.completion", "choices": choices, "artifacts": result.artifacts}
    return Response(head | body | _usage(result))


async def _submit(yard: Skillyard, data: Completion, key: str | None, *, is_repeat: bool) -> str:
    if data.tools or data.n not in (None, 1):
        message = (
            f"{'tools' if data.tools else 'n'}: a bot has its own tools, and gives one answer."
        )
        raise bad_input("request_invalid", message, "Leave that out.")
    bot = (await yard.bots.ashow(data.model)).name
    prompt, session_id = await turn_of(yard, bot, data.messages, is_repeat)
    policy.check_prompt(yard, prompt)
    # Its client is waiting, and tries again by itself, so the worker does not wait out an outage.
    data = msgspec.structs.replace(data, limits={"outage_seconds": 0} | data.limits)
    asked = await policy.narrowed(yard, data, questions=False)
    found = attachments(data.messages[-1 if session_id else 0 :])
    sent = await asyncio.to_thread(list, islice(found, yard.settings.limits.request_files + 1))
    policy.check_files(yard, len(sent))
    stored = [await yard.uploads.astore(name, io.BytesIO(content)) for name, content in sent]
    files = await yard.uploads.ainputs(each.upload_id for each in stored)
    queued = await asked.asubmit(
        prompt,
        idempotency_key=key,
        files=files,
        session=session_id,
        bot=bot,
        schema=_schema(data),
        metadata=data.metadata,
        out=False,
    )
    return queued.run_id


def _schema(data: Completion) -> dict[str, Any] | None:
    match data.response_format:
        case {"json_schema": {"schema": dict(schema)}}:
            return schema
        case {"type": "json_object"}:
            return {"type": "object"}
    return None


async def _chunks(
    yard: Skillyard, server: Server, head: dict[str, Any], data: Completion
) -> AsyncIterator[bytes]:
    head = head | {"object": "chat.completion.chunk"}

    def chunk(finish: str | None = None, **delta: str) -> bytes:
        return frame(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    yield chunk(role="assistant", content="")
    is_json = _schema(data) is not None
    async for piece in _pieces(yard, server, head["id"]):
        if not isinstance(piece, RunResult):
            yield chunk(content=piece) if piece and not is_json else b""
        elif failure := _failure(piece):
            yield frame({"error": failure})
        else:
            if rest := _answer(piece) if is_json else _ending(piece, data):
                yield chunk(content=rest)
            head |= {"artifacts": piece.artifacts}
            yield chunk("stop")
            if (data.stream_options or {}).get("include_usage"):
                yield frame(head | {"choices": []} | _usage(piece))
            yield b"data: [DONE]\n\n"


async def _pieces(yard: Skillyard, server: Server, run_id: str) -> AsyncIterator[str | RunResult]:
    """Yield all that the model says, then the result. If the client hangs up, cancel the run."""
    reply, result = _ReplyText(), None
    try:
        async for batch in server.feed.follow(yard, run_id, 0):
            yield "".join(reply.added_by(event.data) for event in batch if not event.step)
            if batch and isinstance(batch[-1].data, RunResult):
                yield (result := batch[-1].data)
    except (asyncio.CancelledError, GeneratorExit):
        if not (result or server.feed.closed):
            await uncancellable(yard.runs.arequest_cancel(run_id))
        raise
    if not result:  # or the client would take the cut stream for a whole answer
        raise _stopping(run_id)


def _stopping(run_id: str) -> SkillyardError:
    return SkillyardError("server_stopping", "The server is stopping.", f"{run_id} will go on.")


class _ReplyText:
    """Joins a model's replies into one text. Another process's worker sends no deltas."""

    _so_far = _gap = ""

    def added_by(self, fact: object) -> str:
        match fact:
            case e.TextDelta(text=text) if text:
                piece, self._so_far, self._gap = self._gap + text, self._so_far + text, ""
                return piece
            case e.Settled(result=AssistantMessage(text=text)):
                piece = self.added_by(e.TextDelta(text[len(self._so_far) :]))
                self._so_far, self._gap = "", "\n\n" if text else self._gap
                return piece
        return ""


def _answer(result: RunResult) -> str:
    if result.status != "completed" or isinstance(result.output, str):
        return result.output or ""
    return msgspec.json.encode(result.output).decode()


def _ending(result: RunResult, data: Completion) -> str:
    """Return what follows the model's own text."""
    if result.status != "waiting":
        return file_links(result) if _schema(data) is None else ""
    return f"\n\nThis waits for a person. Answer it in Skillyard's inbox: {result.run_id}"


def _failure(result: RunResult) -> Failure | None:
    if result.status in ("completed", "waiting"):
        return None
    return result.error or Failure(result.status, f"{result.run_id} is {result.status}.")


def _usage(result: RunResult) -> dict[str, Any]:
    sent, got = result.usage.input_tokens, result.usage.output_tokens
    return {"usage": {"prompt_tokens": sent, "completion_tokens": got, "total_tokens": sent + got}}


def _model(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "skillyard"}
