"""The form in which a request is sent, and the next one to try when a server refuses it. No I/O."""

import re
from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec.structs import replace

from skillyard.models.faults import Fault
from skillyard.models.model import Request
from skillyard.models.providers import Endpoint
from skillyard.models.wire.reply import Json, to_json, well_formed
from skillyard.models.wire.schemas import inlined

_ONLY_WITH_TOOLS = {"tool_choice", "parallel_tool_calls"}
_OPTIONAL = {"stream_options", "include", "cache_control", *_ONLY_WITH_TOOLS}
_LEAST_MAX_TOKENS = 4_000


class Form(msgspec.Struct, frozen=True):
    """How a request differs from the usual one."""

    plain: bool = False
    """Whether the history has plain ids and order: see `History`."""
    without: frozenset[str] = frozenset()
    """The optional fields that are left out."""
    logprobs: bool = True
    schema_as: Literal["json_schema", "json_object", "text"] = "json_schema"
    max_tokens: int | None = None
    """A lower limit than the protocol's default."""
    limit_name: str = "max_tokens"

    def describe(self) -> str:
        """Say how it differs, less what makes no difference to the user."""
        left_out = sorted(self.without | (set() if self.logprobs else {"logprobs"}))
        changes = {
            "with plain call ids and order": self.plain,
            f"without {', '.join(left_out)}": left_out,
            f"with its schema in the prompt, asking for {self.schema_as}": (
                self.schema_as != "json_schema"
            ),
        }
        return " and ".join(change for change, is_made in changes.items() if is_made)


def body_for(
    endpoint: Endpoint, options: Json, request: Request, history: list[msgspec.Raw], form: Form
) -> Json:
    """Merge the defaults, the user's options and the request. The later wins."""
    codec, system, schema = endpoint.codec, request.system, request.schema
    if schema is not None and form.schema_as != "json_schema":
        system += f"\n\nReply with JSON alone, which fits this JSON Schema: {to_json(schema)}"
        schema = None
    request = replace(
        request,
        system=well_formed(system),
        tools=[replace(tool, parameters=inlined(tool.parameters)) for tool in request.tools],
        schema=schema,
        logprobs=request.logprobs and form.logprobs,
    )
    body: Json = {"model": endpoint.model, "stream": endpoint.stream, **endpoint.defaults} | options
    fields = codec.encode_request(request, history)
    fields |= codec.JSON_MODE if form.schema_as == "json_object" else {}
    for name, value in fields.items():
        shared = isinstance(value, dict) and isinstance(body.get(name), dict)
        body[name] = body[name] | value if shared else value
    if limit := body.pop("max_tokens", None):
        name = "max_completion_tokens" if "max_completion_tokens" in body else form.limit_name
        body[name] = min(limit, form.max_tokens) if form.max_tokens else limit
    unsent = form.without | (set() if request.tools else _ONLY_WITH_TOOLS)
    unsent |= set() if endpoint.stream else {"stream_options"}
    return {name: body[name] for name in body if body[name] is not None and name not in unsent}


def next_form(form: Form, request: Request, body: Json, fault: Fault) -> Form | None:
    """Change the field that a refusal names. If it is not understood, take the next fixed step."""
    said = fault.said.replace(" ", "_")
    steps = list(_steps(form, request, body))
    named = (step for field, step, _ in steps if field and re.search(field, said))
    fixed = (step for _, step, is_fixed in steps if is_fixed and fault.code == "request_rejected")
    return next(named, None) or next(fixed, None)


def _steps(form: Form, request: Request, body: Json) -> Iterator[tuple[str, Form, bool]]:
    """Yield each form that is left: the field that it changes, and whether it is a fixed step."""
    optional = _OPTIONAL & body.keys()
    if optional or not form.plain:
        yield "", replace(form, plain=True, without=form.without | optional), True
    if request.logprobs and form.logprobs:
        yield "logprobs", replace(form, logprobs=False), True
    if request.schema is not None and form.schema_as != "text":
        is_first = form.schema_as == "json_schema"
        looser = replace(form, schema_as="json_object" if is_first else "text")
        yield "response_format|json_(schema|object)|output_config", looser, True
    for field in sorted(optional):
        yield field, replace(form, without=form.without | {field}), False
    if isinstance(limit := body.get("max_tokens"), int):
        yield "max_completion_tokens", replace(form, limit_name="max_completion_tokens"), False
        if limit // 2 >= _LEAST_MAX_TOKENS:
            yield "max(imum)?_tokens", replace(form, max_tokens=limit // 2), False
