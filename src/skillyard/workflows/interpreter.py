"""Runs a checked workflow: each node takes a state, and gives the next.

Nothing here is stored. A resumed run is interpreted again from the top, and each step that touches
the world is an effect keyed by its execution path, which gives back what it recorded.
"""

from typing import Any

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.events import ItemFailed, StepEnded, StepStarted
from skillyard.core.results import Request
from skillyard.storage.faults import StorageFault
from skillyard.storage.requests import answer_to, request_id
from skillyard.workflows import agents, calls, code, decisions
from skillyard.workflows import document as d
from skillyard.workflows.fan_out import fan_out
from skillyard.workflows.schemas import Schemas
from skillyard.workflows.state import (
    MISSING,
    State,
    describe,
    fill,
    invalid,
    items_at,
    lookup,
    require,
)
from skillyard.workflows.world import Frame, World


async def interpret(workflow: d.Workflow, given: State, world: World, path: str = "/root") -> Any:
    frame = Frame(world, Schemas(workflow.schemas), path)
    if workflow.input:
        frame.schemas.require(workflow.input.schema_id, given, "input")
    output = lookup(await run(workflow.root, given, frame), workflow.output.path)
    if output is MISSING:
        message = f"The state has no '{workflow.output.path}' to give as the output."
        raise SkillyardError("output_invalid", message, "Have a step write it.", step=path)
    frame.schemas.require(workflow.output.schema_id, output, "output", step=path)
    return output


async def run(node: d.Node, state: State, frame: Frame) -> State:
    if isinstance(node, d.Chain):
        for index, step in enumerate(node.steps):
            state = await run(step, state, frame.down("steps", index))
        return state
    await _record(frame, StepStarted(frame.path, str(node.__struct_config__.tag), node.label))
    try:
        if isinstance(node, d.Needing):
            require(node.requires, state)
        state = await _step(node, state, frame)
    except SkillyardError as error:
        if not isinstance(error, StorageFault) and "step" not in error.details:
            error.details["step"] = frame.path
            error.message = f"Step '{node.label}': {error.message}"
        raise
    await _record(frame, StepEnded(frame.path))
    return state


async def _step(node: d.Node, state: State, frame: Frame) -> State:
    match node:
        case d.Deliver(is_report=False):
            return state | await calls.deliver(node, state, frame)
        case d.Generative():
            return state | await agents.generate(node, state, frame)
        case d.Code():
            return state | await code.transform(node, state, frame)
        case d.Call():
            return state | {node.as_: await calls.call(node, state, frame)}
        case d.Judge():
            return state | await decisions.judge(node, state, frame)
        case d.Pick():
            return state | await decisions.pick(node, state, frame)
        case d.Sift():
            return state | await decisions.sift(node, state, frame)
        case d.Route():
            taken, written = await decisions.route(node, state, frame)
            body = node.branches[taken].body
            return await run(body, state | written, frame.down("branches", taken, "body"))
        case d.Map():
            return state | await _map(node, state, frame)
        case d.Parallel():
            return state | await _parallel(node, state, frame)
        case d.Loop():
            return await _loop(node, state, frame)
        case d.Escalate():
            await _escalate(node, state, frame)
        case d.Child():
            inner = frame.down("workflow", "root").path
            output = await interpret(node.workflow, fill(node.input, state), frame.world, inner)
            frame.schemas.require(node.out, output, "output")
            return state | {node.as_: output}
    return state


async def _map(node: d.Map, state: State, frame: Frame) -> State:
    items, world = items_at(node.items_path, state), frame.world
    path = node.result_path or _written_by(node.body)
    failures: dict[int, ItemFailed] = {}

    async def one(index: int) -> Any:
        inner = frame.down("items", index, "body")
        # A recorded failure stands, or a resumed run could succeed and take another course.
        failed = world.recorded.get((ItemFailed, inner.path))
        if failed is None:
            try:
                after = await run(
                    node.body, state | {"item": items[index], "item_index": index}, inner
                )
                if (result := lookup(after, path)) is MISSING:
                    message = f"Item {index} left nothing at '{path}'."
                    raise invalid("missing_map_result", message, "Check resultPath.")
                return result
            except SkillyardError as error:
                if (
                    node.on_item_failure == "fail"
                    or isinstance(error, StorageFault)
                    or world.budget.is_spent
                ):
                    raise
                failed = world.journal.redactor.fact(ItemFailed(inner.path, error.failure))
                await world.journal.append(failed)
        failures[index] = failed
        return None

    written = {node.as_: await fan_out(len(items), node.max_concurrency, one)}
    if node.on_item_failure == "collect":
        written[node.failed_as or f"{node.as_}$failed"] = [
            {"index": index, "item": items[index], "error": _plain(failures[index].error)}
            for index in sorted(failures)
        ]
    if failures:
        await world.journal.warn(
            f"Step '{node.label}': {len(failures):,} of {len(items):,} items failed."
        )
    return written


async def _parallel(node: d.Parallel, state: State, frame: Frame) -> State:
    async def one(index: int) -> State:
        return await run(node.branches[index], state, frame.down("branches", index))

    merged: State = {}
    for after in await fan_out(len(node.branches), len(node.branches), one):
        for key, value in after.items():
            if key in state and (value is state[key] or _json(value) == _json(state[key])):
                continue
            if key in merged:
                message, fix = f"Two branches changed '{key}'.", "Give each its own `as`."
                raise invalid("parallel_write_conflict", message, fix)
            merged[key] = value
    return merged


async def _loop(node: d.Loop, state: State, frame: Frame) -> State:
    for index in range(node.max_iters):
        state = await run(node.body, state, frame.down("iterations", index, "body"))
        if await decisions.test(node.until, state, frame.down("iterations", index, "until")):
            return state
    text = f"Step '{node.label}' reached maxIters ({node.max_iters}) before `until` held."
    await frame.world.journal.warn(text)
    return state


async def _escalate(node: d.Escalate, state: State, frame: Frame) -> None:
    if not await decisions.test(node.when, state, frame.down("when")):
        return
    journal, summary = frame.world.journal, describe(node.summary, state)
    name = request_id(journal, frame.path, "escalation", summary)
    request = Request(
        name, "escalation", frame.path, kind=node.kind, stage=node.stage, summary=summary
    )
    answer = await answer_to(journal, request)
    if answer.answer != "approve":
        raise SkillyardError("denied", f"A person said no. {answer.value or ''}".strip())


async def _record(frame: Frame, fact: StepStarted | StepEnded) -> None:
    if (type(fact), fact.path) not in frame.world.recorded:
        await frame.world.journal.append(fact)


def _written_by(node: d.Node) -> str:
    """Its `as`. The empty path is the whole state."""
    return (
        node.as_ or node.label if isinstance(node, d.Submitting) else getattr(node, "as_", "") or ""
    )


def _plain(value: Any) -> Any:
    return msgspec.json.decode(_json(value))


def _json(value: Any) -> bytes:
    return msgspec.json.encode(value, order="sorted")
