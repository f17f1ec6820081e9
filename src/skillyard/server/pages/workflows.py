"""/workflows: one that the host offers, or one that is pasted, checked and step_tree."""

import asyncio
from collections.abc import Sequence
from typing import Any

import msgspec
from litestar import get, post
from litestar.params import FromQuery, JSONBody

from skillyard.api.yard import Skillyard
from skillyard.core.errors import SkillyardError
from skillyard.server.context import Server, Shared, Yard
from skillyard.server.pages.rendering import Html, render
from skillyard.server.pages.view import Step, step_tree
from skillyard.server.routes.workflows import offered
from skillyard.workflows.checking import WorkflowProblem
from skillyard.workflows.loading import load

_BLANKS: dict[str, Any] = {"string": "", "array": [], "object": {}, "boolean": False}


class Pasted(msgspec.Struct, frozen=True):
    document: str = ""
    rubric: str = ""


class Checked(msgspec.Struct, frozen=True):
    problems: Sequence[WorkflowProblem]
    name: str = ""
    graph: Step | None = None
    input: dict[str, Any] = {}
    """A blank for each field of its input, to fill in."""
    warnings: Sequence[str] = ()


@get("/workflows")
async def workflows_page(yard: Yard, server: Shared, name: FromQuery[str] = "") -> Html:
    if not (name := name or min(server.workflows, default="")):
        return await _page(yard, server, None)
    return await _page(yard, server, offered(server, name), name=name)


@get("/workflows/draft")
async def draft_page(yard: Yard, server: Shared) -> Html:
    return await _page(yard, server, None)


@post("/workflows/draft", status_code=200)
async def draw_draft(yard: Yard, server: Shared, data: JSONBody[Pasted]) -> Html:
    """Check and draw a pasted workflow. It is a POST only because the document is long."""
    source = data.document.encode()
    return await _page(yard, server, source, document=data.document, rubric=data.rubric)


async def _page(yard: Skillyard, server: Server, source: bytes | None, **given: str) -> Html:
    fields = {"name": "", "document": "", "rubric": ""} | given
    checked = await asyncio.to_thread(_check, yard, source, fields["rubric"]) if source else None
    names = sorted(server.workflows)
    return await render(yard, "workflows", names=names, checked=checked, **fields)


def _check(yard: Skillyard, source: bytes, rubric: str) -> Checked:
    try:
        problems = yard.workflows.check(source, rubric=rubric or None)
        shape = yard.workflows.inspect(source)
    except SkillyardError as error:
        whole = WorkflowProblem(None, None, "", error.code, error.message, error.fix)
        return Checked(error.failure.problems or [whole])
    blanks = {} if problems else _blank_input(load(source, yard.settings.limits).data)
    return Checked(problems, shape.name, step_tree(shape.root, {}), blanks, problems.warnings)


def _blank_input(document: dict[str, Any]) -> dict[str, Any]:
    match document.get("input") and document["schemas"].get(document["input"]["schemaId"]):
        case {"properties": dict(fields)}:
            return {
                name: _BLANKS.get(str(field.get("type"))) if isinstance(field, dict) else None
                for name, field in fields.items()
            }
    return {}
