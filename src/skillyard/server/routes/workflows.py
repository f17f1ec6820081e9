"""/v1/workflows: those that the host offers, and any that a request brings."""

import asyncio
from typing import Any

import msgspec
from litestar import get, post
from litestar.params import JSONBody

from skillyard.api.workflows import Document, Inspection
from skillyard.core.errors import bad_input, did_you_mean
from skillyard.core.results import RunResult
from skillyard.core.text import shorten
from skillyard.server import ephemeral, policy
from skillyard.server.context import Cursor, Limit, Server, Shared, Yard, page
from skillyard.server.routes.runs import Key, WaitSeconds, inputs, wake_and_wait
from skillyard.workflows.checking import WorkflowProblem
from skillyard.workflows.dry_run import DryRun


class Draft(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`document` is a workflow, or its text in JSON or YAML."""

    document: dict[str, Any] | str
    rubric: str | None = None


class NewDryRun(policy.Restricting, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Give a `name` or a `document`, as for a run. Without `input`, one is made up."""

    name: str | None = None
    document: dict[str, Any] | str | None = None
    input: dict[str, Any] | None = None
    rubric: str | None = None


class NewWorkflowRun(policy.Asking, frozen=True, kw_only=True):
    """Give the `name` of a workflow that the server offers, or a `document`."""

    name: str | None = None
    document: dict[str, Any] | str | None = None
    input: dict[str, Any] = {}
    rubric: str | None = None
    files: list[str] = []
    questions: bool | None = None
    ephemeral: bool = False


class WorkflowCheck(msgspec.Struct):
    valid: bool
    problems: list[WorkflowProblem]
    warnings: list[str]


class WorkflowPage(msgspec.Struct):
    workflows: list[Inspection]
    next_cursor: str | None


@get("/workflows")
async def list_workflows(
    yard: Yard, server: Shared, limit: Limit = 50, cursor: Cursor = "0"
) -> WorkflowPage:
    """List the workflows that `serve` was given with `--workflow`."""
    names, next_cursor = page(sorted(server.workflows), limit, cursor)
    documents = [server.workflows[name] for name in names]
    shapes = await asyncio.to_thread(lambda: [*map(yard.workflows.inspect, documents)])
    return WorkflowPage(shapes, next_cursor)


@post("/workflows/check", status_code=200)
async def check_workflow(yard: Yard, data: JSONBody[Draft]) -> WorkflowCheck:
    """List every problem that would keep a `document` from running here."""
    document = _document(data.document)
    problems = await asyncio.to_thread(yard.workflows.check, document, rubric=data.rubric)
    return WorkflowCheck(not problems, problems, problems.warnings)


@post("/workflows/graph", status_code=200)
async def graph_workflow(yard: Yard, data: JSONBody[Draft]) -> Inspection:
    """Describe and draw a `document`."""
    return await asyncio.to_thread(yard.workflows.inspect, _document(data.document))


@post("/workflows/dry-run", status_code=200)
async def dry_run_workflow(yard: Yard, server: Shared, data: JSONBody[NewDryRun]) -> DryRun:
    """Try a workflow with made-up answers. Only `code` nodes run, and nothing is stored."""
    document = _asked_for(server, data)
    workflows = (await policy.narrowed(yard, data, None)).workflows
    async with server.dry_runs.slot(yard.scope):
        return await workflows.adry_run(document, data.input, rubric=data.rubric)


@post("/workflows/runs", status_code=202)
async def run_workflow(
    yard: Yard,
    server: Shared,
    data: JSONBody[NewWorkflowRun],
    key: Key = None,
    wait: WaitSeconds = 0,
) -> RunResult:
    """Queue a workflow, by `name` or as a `document`. It is then a run like any other."""
    document = _asked_for(server, data)
    narrowed = await policy.narrowed(yard, data, data.questions)
    options: dict[str, Any] = {"rubric": data.rubric, "metadata": data.metadata, "out": False}
    if data.ephemeral:
        ephemeral.check_request(data, data.files, key)
        options["on_event"] = server.metrics.count
        return await ephemeral.run_now(
            narrowed, server, lambda own: own.workflows.arun(document, data.input, **options)
        )
    options |= {"files": await inputs(yard, data.files), "session": data.session_id}
    queued = await narrowed.workflows.asubmit(document, data.input, idempotency_key=key, **options)
    return await wake_and_wait(yard, server, queued, wait)


def _asked_for(server: Server, data: NewDryRun | NewWorkflowRun) -> Document:
    if (data.name is None) == (data.document is None):
        raise bad_input("request_invalid", "Which workflow?", "Give either name or document.")
    return offered(server, data.name or "") if data.document is None else _document(data.document)


def offered(server: Server, name: str) -> bytes:
    if name not in server.workflows:
        fix = f"{did_you_mean(name[:80], server.workflows)}GET /v1/workflows lists them."
        raise bad_input("workflow_not_found", f"There is no workflow '{shorten(name, 80)}'.", fix)
    return server.workflows[name]


def _document(document: dict[str, Any] | str) -> Document:
    """Turn text into bytes, since the API would take a string for a path."""
    return document.encode() if isinstance(document, str) else document
