"""/v1/chat/completions and /v1/models: OpenAI's chat API, with each bot as a model."""

import asyncio
import io
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Annotated, Any, Literal, TypeAlias

from litestar import Response, get, post
from litestar.params import FromPath, HeaderParameter, JSONBody
from msgspec.structs import replace

from skillyard.api import chats
from skillyard.api.yard import Skillyard
from skillyard.bots.manifest import DEFAULT, check_id, copy_for
from skillyard.core import events as e
from skillyard.core.aio import uncancellable
from skillyard.core.errors import Failure, SkillyardError, bad_input
from skillyard.core.messages import AssistantMessage
from skillyard.core.results import RunResult
from skillyard.server import policy
from skillyard.server.chat_answers import (
    ChatChoice,
    ChatChunk,
    ChatCompletion,
    ChatModel,
    ChatModels,
    ChatText,
    ChatUsage,
    ChunkChoice,
    FinishReason,
)
from skillyard.server.context import AnyRequest, Server, Shared, Yard
from skillyard.server.conversations import (
    ChatMessage,
    Conversation,
    answer_of,
    attachments,
    digest,
    file_links,
    waiting_note,
)
from skillyard.server.errors import Problem
from skillyard.server.routes.events import event_stream, frame
from skillyard.server.routes.runs import Key

_TASK_MODEL = "skillyard:tasks"
"""A model with no tools or memory, for a client's titles and tags. No bot's name has a colon."""
_RETRY_S = 15 * 60
"""For how long after its end a retry can join a run. OpenAI's SDKs wait for 10 minutes."""

Retries: TypeAlias = Annotated[
    int,
    HeaderParameter(
        name="X-Stainless-Retry-Count",
        description="If above 0, the request joins its first try's run.",
    ),
]
WebUser: TypeAlias = Annotated[
    str | None,
    HeaderParameter(name="X-OpenWebUI-User-Id", description="Used if the body has no `user`."),
]


class Completion(policy.Restricting, frozen=True, kw_only=True):
    """Each `user` gets a copy of the bot. Other fields, such as `temperature`, have no effect."""

    model: str
    messages: list[ChatMessage]
    user: str | int | dict[str, Any] | None = None
    safety_identifier: str | None = None
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    response_format: dict[str, Any] | None = None
    n: int | None = None
    tool_choice: str | dict[str, Any] | None = None
    tools: list[Any] | None = None
    metadata: policy.GivenMetadata = None

    @property
    def has_tools(self) -> bool:
        return self.tool_choice != "none" and self.model != _TASK_MODEL


@get("/models")
async def list_models(yard: Yard) -> ChatModels:
    """List the bots as OpenAI models, and `skillyard:tasks`, which has no tools."""
    names = dict.fromkeys([*(bot.name for bot in await yard.bots.alist()), DEFAULT, _TASK_MODEL])
    return ChatModels([*map(ChatModel, names)])


@get("/models/{name:str}")
async def get_model(yard: Yard, name: FromPath[str]) -> ChatModel:
    """Get one of those models."""
    await _bot_for(yard, name, None)
    return ChatModel(name)


@post("/chat/completions", status_code=200, opt={"json": ChatCompletion, "events": ChatChunk})
async def complete(
    request: AnyRequest,
    yard: Yard,
    server: Shared,
    data: JSONBody[Completion],
    key: Key = None,
    retries: Retries = 0,
    web_user: WebUser = None,
) -> Response[Any]:
    """Run a turn of the bot that `model` names, as an OpenAI chat completion, streamed or not."""
    _check(data)
    users = (data.user, data.safety_identifier, web_user)
    bot = await _bot_for(yard, data.model, next((u for u in users if u not in (None, "")), None))
    # A session keeps its restrictions, so a turn with no tools is kept apart from the others.
    conversation = Conversation(data.messages, owner=(bot, data.has_tools))
    chat_key = conversation.key() + digest(key, replace(data, stream=None, stream_options=None))
    async with server.chat_locks.setdefault((yard.scope, bot or chat_key), asyncio.Lock()):
        run_id = None
        if key or retries:
            run_id = await chats.latest_run(yard, chat_key, None if key else _RETRY_S)
        run_id = run_id or await _submit(yard, data, bot, conversation, chat_key, key)
    server.wake()
    created = int(time.time())
    if await _has_hung_up(request):  # the run is not cancelled, since the client's retry joins it
        return Response(None)
    if data.stream:  # comments keep a client with a short time-out waiting
        return event_stream(_chunks(yard, server, run_id, created, data), quiet_s=0)
    if not (result := await server.feed.result(yard, run_id)):
        raise _stopping(run_id)
    if failure := _failure(result):
        raise SkillyardError("run_failed", failure.message, failure.fix, reason=failure.code)
    message = ChatText("assistant", answer_of(result) + _ending(result, data))
    choices = [ChatChoice(message, await _finish_reason(yard, result))]
    return Response(
        ChatCompletion(run_id, created, data.model, choices, result.artifacts, _usage(result))
    )


def _check(data: Completion) -> None:
    if data.n not in (None, 1):
        raise bad_input("request_invalid", "n: a bot gives one answer.", "Leave that out.")
    if data.tools and data.tool_choice not in (None, "auto", "none"):
        message = "tool_choice: a bot has its own tools, and calls none of a client's."
        raise bad_input("request_invalid", message, "For JSON, give a response_format.")


async def _bot_for(yard: Skillyard, model: str, user: object) -> str | None:
    """Return the name of the bot, or of the user's copy of it.

    The task model runs with no bot, unless the deployment manages one.
    """
    if model != _TASK_MODEL:
        check_id("model", model)  # so that nobody names another user's copy
        bot = await yard.bots.ashow(model)
    elif not (bot := await yard.bots.ashow()).managed:
        return None
    if user is None or str(user) == yard.scope.user:  # then the scope is that user's already
        return bot.name
    return copy_for(bot.name, digest(user) if isinstance(user, dict) else str(user))


async def _submit(
    yard: Skillyard,
    data: Completion,
    bot: str | None,
    conversation: Conversation,
    chat_key: str,
    key: str | None,
) -> str:
    session_id, known = await conversation.find_session(yard) if data.has_tools else (None, 0)
    policy.check_prompt(yard, prompt := conversation.prompt(known))
    # Its client is waiting, and tries again by itself, so the worker does not wait out an outage.
    data = replace(data, limits={"outage_seconds": 0} | data.limits)
    asked = await policy.narrowed(yard, data, questions=False)
    found = attachments(conversation.said[known:])
    sent = await asyncio.to_thread(list, islice(found, yard.settings.limits.request_files + 1))
    policy.check_files(yard, len(sent))
    stored = [await yard.uploads.astore(name, io.BytesIO(content)) for name, content in sent]
    return await chats.submit(
        asked if data.has_tools else chats.without_tools(asked),
        prompt,
        chat_key,
        key,
        files=await yard.uploads.ainputs(each.upload_id for each in stored),
        session=session_id,
        bot=bot,
        system=conversation.system,
        schema=_schema(data),
        metadata=data.metadata,
        out=False,
    )


async def _has_hung_up(request: AnyRequest) -> bool:
    """Whether the client has disconnected. The body has been read, so no other message can come."""
    with suppress(TimeoutError):
        async with asyncio.timeout(0):
            return (await request.receive())["type"] == "http.disconnect"
    return False


def _schema(data: Completion) -> dict[str, Any] | None:
    match data.response_format:
        case {"json_schema": {"schema": dict(schema)}}:
            return schema
        case {"type": "json_object"}:
            return {"type": "object"}
    return None


async def _chunks(
    yard: Skillyard, server: Server, run_id: str, created: int, data: Completion
) -> AsyncIterator[bytes]:
    chunk = partial(ChatChunk, run_id, created, data.model)

    def text(content: str, role: Literal["assistant"] | None = None) -> bytes:
        return frame(chunk([ChunkChoice(ChatText(role, content), None)]))

    yield text("", "assistant")
    is_json = _schema(data) is not None
    async for piece in _pieces(yard, server, run_id):
        if not isinstance(piece, RunResult):
            yield text(piece) if piece and not is_json else b""
        elif failure := _failure(piece):
            yield frame(Problem(failure))
        else:
            if rest := answer_of(piece) if is_json else _ending(piece, data):
                yield text(rest)
            last = ChunkChoice(ChatText(), await _finish_reason(yard, piece))
            yield frame(chunk([last], piece.artifacts))
            if (data.stream_options or {}).get("include_usage"):
                yield frame(chunk([], piece.artifacts, _usage(piece)))
            yield b"data: [DONE]\n\n"


async def _pieces(yard: Skillyard, server: Server, run_id: str) -> AsyncIterator[str | RunResult]:
    """Yield all that the model says, then the result. If the client hangs up, cancel the run."""
    reply, result = _ReplyText(), None
    try:
        async for batch in server.feed.follow(yard, run_id, 0, is_eager=True):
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
    """Joins a model's replies into one text.

    It takes the text from deltas, or from whole replies if another process advances the run.
    """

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


def _ending(result: RunResult, data: Completion) -> str:
    """Return the text to add to the model's answer: links to its files, or that the run waits."""
    if result.status == "waiting":
        return waiting_note(result)
    return file_links(result) if _schema(data) is None else ""


async def _finish_reason(yard: Skillyard, result: RunResult) -> FinishReason:
    own = [event for event in await yard.runs.aevents(result.run_id) if not event.step]
    results = (settled.result for settled in e.facts_of(own, e.Settled))
    stops = [each.stop for each in results if isinstance(each, AssistantMessage) and not each.calls]
    is_text = result.status == "completed" and isinstance(result.output, str)
    return "length" if is_text and stops[-1:] == ["length"] else "stop"


def _failure(result: RunResult) -> Failure | None:
    if result.status in ("completed", "waiting"):
        return None
    return result.error or Failure(result.status, f"{result.run_id} is {result.status}.")


def _usage(result: RunResult) -> ChatUsage:
    sent, got = result.usage.input_tokens, result.usage.output_tokens
    return ChatUsage(sent, got, sent + got)
