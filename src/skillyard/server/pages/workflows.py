"""/workflows: one that the host offers, or one that is pasted, checked and drawn."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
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
from skillyard.server.wording import for_page
from skillyard.workflows import made_up
from skillyard.workflows.checking import WorkflowProblem
from skillyard.workflows.loading import load


class Pasted(msgspec.Struct, frozen=True):
    document: str = ""
    rubric: str = ""


class Checked(msgspec.Struct, frozen=True):
    problems: Sequence[WorkflowProblem]
    name: str = ""
    graph: Step | None = None
    schema: dict[str, Any] | None = None
    """That of its input."""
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
    return await _page(yard, server, data.document.encode(), rubric=data.rubric)


async def _page(
    yard: Skillyard, server: Server, source: bytes | None, name: str = "", rubric: str = ""
) -> Html:
    checked = await asyncio.to_thread(_check, yard, source, rubric) if source else None
    example = None
    if checked and checked.schema:
        with suppress(made_up.CannotMakeUp):
            example = await made_up.value_for(checked.schema, yard.settings.limits, "The input")
    names = sorted(server.workflows)
    return await render(yard, "workflows", names=names, name=name, checked=checked, example=example)


def _check(yard: Skillyard, source: bytes, rubric: str) -> Checked:
    try:
        found = yard.workflows.check(source, rubric=rubric or None)
        shape = yard.workflows.inspect(source)
    except SkillyardError as error:
        whole = WorkflowProblem(None, None, "", error.code, error.message, error.fix)
        return Checked([for_page(each) for each in error.failure.problems or [whole]])
    document, schema = load(source, yard.settings.limits).data, None
    if document.get("input") and not found:
        schema = document["schemas"][document["input"]["schemaId"]] | {"type": "object"}
    problems = [for_page(each) for each in found]
    return Checked(problems, shape.name, step_tree(shape.root, {}), schema, found.warnings)
