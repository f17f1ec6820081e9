"""Has the model make one tool call and take its result, and reports what its server can do."""

import asyncio
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress

import msgspec

from skillyard.admin.doctor.check import Check, problem
from skillyard.core import messages as m
from skillyard.core.errors import SkillyardError
from skillyard.core.limits import format_cost
from skillyard.core.results import OnProgress
from skillyard.core.settings import Settings
from skillyard.core.text import shorten
from skillyard.models import providers
from skillyard.models.connect import connect, model_choice
from skillyard.models.listing import list_models
from skillyard.models.meter import Meter
from skillyard.models.model import Model, Request
from skillyard.models.price_list import Tier
from skillyard.models.prices import tier_of, tiers_for, unknown_price

_TOOL = m.ToolSpec(
    "get_code",
    "Get the code of a door.",
    {"type": "object", "properties": {"door": {"type": "string"}}, "required": ["door"]},
)
_SYSTEM = "Use your tools to answer."
_TASK = m.UserMessage("Get the code of the red door. Then tell it to me in a full sentence.")
_TURN_ON_TOOLS = (
    "Use a model that takes tools. Start llama.cpp with --jinja, and vLLM with"
    " --enable-auto-tool-choice and the model's --tool-call-parser."
)
_LIST_SECONDS, _NAMES_SHOWN = 5, 8


async def examine_live(
    settings: Settings, own: Model | None, on_progress: OnProgress
) -> list[Check]:
    """Check the model of the settings, or the host's `own` model object if it has one."""
    checks: list[Check] = []

    async def warn(text: str) -> None:
        checks.append(Check("requests", "advice", text))

    opening = nullcontext(own) if own else connect(model_choice(settings), on_progress, warn=warn)
    try:
        async with opening as model:
            tiers = await asyncio.to_thread(tiers_for, settings, bool(own))
            meter = Meter(model, tiers, msgspec.structs.replace(settings.limits, cost_usd=None))
            await _converse(meter, settings.stream, checks)
    except SkillyardError as error:
        if any(check.subject == "model" for check in checks):
            return [*checks, problem("tool results", error)]
        return [problem("model", error), *await _other_models(settings, error)]
    return [*checks, _tokens(meter.spent), _price(settings.model, tiers, meter.spent)]


async def _converse(model: Model, streams: bool, checks: list[Check]) -> None:
    """Hold the test conversation. It adds to `checks` as it goes, so a failure loses none."""
    pieces: list[str] = []
    began = time.monotonic()
    first = await model.respond(Request(_SYSTEM, [_TASK], [_TOOL]), pieces.append)
    took = f"{model.name} answered in {time.monotonic() - began:.1f} s."
    checks += Check("model", "ok", took), _tool_call(first)
    if checks[-1].status == "ok":
        pieces.clear()
        code = str(100 + secrets.randbelow(900))
        results = [m.ToolResult(call.id, f"The code is {code}.") for call in first.calls]
        request = Request(_SYSTEM, [_TASK, first, *results], [_TOOL])
        checks.append(_tool_result(await model.respond(request, pieces.append), code))
    checks += _streaming(pieces, streams)


def _tool_call(reply: m.AssistantMessage) -> Check:
    if not reply.calls:
        return Check("tool calls", "problem", f"It made no call. {_said(reply)}", _TURN_ON_TOOLS)
    call = reply.calls[0]
    made = f"It called {shorten(f'{call.name} with {call.arguments}', 200)}"
    with suppress(ValueError):
        if call.name == _TOOL.name and "door" in msgspec.json.decode(call.arguments, type=dict):
            return Check("tool calls", "ok", f"{made}.")
    return Check("tool calls", "problem", f"{made}, which does not fit the tool.", _TURN_ON_TOOLS)


def _tool_result(reply: m.AssistantMessage, code: str) -> Check:
    if code in reply.text:
        return Check("tool results", "ok", "Its answer has what the tool returned.")
    detail = f"It took the tool's result, {code}, but did not repeat it. {_said(reply)}"
    fix = "Check that the server's chat template shows tool results, or use a stronger model."
    return Check("tool results", "advice", detail, fix)


def _said(reply: m.AssistantMessage) -> str:
    if reply.stop == "length":
        return "Its reply was cut at the token limit."
    return f"It said: {shorten(reply.text, 200)}" if reply.text.strip() else "It said nothing."


def _streaming(pieces: list[str], is_asked_for: bool) -> Iterator[Check]:
    if not is_asked_for:
        yield Check("streaming", "ok", "It is turned off.")
    elif len(pieces) > 1:
        yield Check("streaming", "ok", f"The answer came in {len(pieces)} pieces.")
    elif pieces:
        fix = "If it is always so, look for a proxy that holds replies back."
        yield Check("streaming", "advice", "The answer came in one piece.", fix)


def _tokens(usage: m.Usage) -> Check:
    if usage.input_tokens:
        counts = f"It counted {usage.input_tokens:,} in and {usage.output_tokens:,} out."
        return Check("tokens", "ok", counts)
    detail = "It counts none, so no cost is known, and no limit on tokens or cost can be kept."
    return Check("tokens", "advice", detail, "Some servers count them only with --no-stream.")


def _price(model: str, tiers: Sequence[Tier], usage: m.Usage) -> Check:
    if not tiers:
        unknown = unknown_price(model)
        return Check("price", "advice", unknown.message, unknown.fix)
    price = tier_of(tiers, 0).price
    rates = f"${price.input:g} in and ${price.output:g} out, for a million tokens."
    spent = f" This check cost {format_cost(usage.cost_usd)}." if usage.cost_usd else ""
    return Check("price", "ok", rates + spent if price.input or price.output else "It is free.")


async def _other_models(settings: Settings, error: SkillyardError) -> list[Check]:
    """Say which models the server has, if it does not have this one."""
    if error.code != "model_not_found" or error.bad_input:
        return []
    with suppress(SkillyardError):  # a plugin's model has no endpoint
        endpoint = providers.resolve(settings.model, settings.base_url, settings.api_key_env)
        endpoint = msgspec.structs.replace(endpoint, own_headers=settings.headers)
        if names := await list_models(endpoint, settings.limits, _LIST_SECONDS):
            detail = f"The server has {', '.join(names[:_NAMES_SHOWN])}."
            return [Check("models", "advice", detail, "Name one of those.")]
    return []
