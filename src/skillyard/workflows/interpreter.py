"""Runs a checked workflow: each node takes a state and returns the next.

The state is never stored. A resumed run is interpreted again from the top, and each effect, keyed
by its step's execution path, returns the result that it recorded.
"""

import asyncio
from typing import Any

import msgspec

from skillyard.core.bounded import abounded
from skillyard.core.errors import Failure, RunStopped, SkillyardError
from skillyard.core.events import ItemFailed, StepEnded, StepStarted
from skillyard.core.fs.faults import StorageFault
from skillyard.core.results import Wait
from skillyard.core.text import shorten
from skillyard.storage.approvals import answer_to, request_id
from skillyard.workflows import agents, calls, code, decisions, graph, made_up
from skillyard.workflows import document as d
from skillyard.workflows.budget import fan_out
from skillyard.workflows.checking.paths import is_declared
from skillyard.workflows.checking.results import key_of
from skillyard.workflows.context import Frame, WorkflowContext
from skillyard.workflows.predicates import absent_path, doubt
from skillyard.workflows.schemas import Schemas
from skillyard.workflows.sharing import Mapped, own_part
from skillyard.workflows.state import (
    MISSING,
    State,
    has_content,
    items_at,
    lookup,
    state_invalid,
    steps_of,
    with_item,
)

_STEP_BYTES = 1024  # about what its two events take
_NOT_COPIED = (
    "its results leave out the large values that all items share (limits.map_copied_items)."
    " Choose what to keep with resultPath."
)
_NOT_SHOWN = (
    "a model was shown its item, and not all of '{}' (limits.map_copied_items)."
    " Choose what it sees with `state`."
)


async def interpret(
    workflow: d.Workflow, given: State, context: WorkflowContext, path: str = "/root"
) -> Any:
    """Run a workflow on the input `given`, and return its output."""
    frame = Frame(context, workflow, Schemas(workflow.schemas, context.limits), path)
    if workflow.input:
        await frame.validate(workflow.input.schema_id, given, "input")
    output = lookup(await _run(workflow.root, given, frame), workflow.output.path)
    if output is MISSING:
        message = f"The state has no '{workflow.output.path}' to give as the output."
        raise SkillyardError("output_invalid", message, "Have a step write it.", step=path)
    await frame.validate(workflow.output.schema_id, output, "output", step=path)
    return output


async def _run(node: d.Node, state: State, frame: Frame) -> State:
    """Run one node between its two events, and return the next state."""
    await asyncio.sleep(0)  # a replay never waits, but a time-out must still be able to end it
    if isinstance(node, d.Chain):
        for index, step in enumerate(node.steps):
            if isinstance(step, d.Loop):
                step = _with_default_ending(step, node.steps[index + 1 :])
            state = await _run(step, state, frame.at("steps", index))
        return state
    frame.context.budget.spend(frame.path + node.label, "A step's name", _STEP_BYTES)
    await _record(frame, StepStarted(frame.path, str(node.__struct_config__.tag), node.label))
    try:
        for path in node.requires if isinstance(node, d.RequiringStep) else ():
            if not has_content(lookup(state, path)):
                message = f"'{path}' is required, and holds nothing."
                raise state_invalid("required_nonempty", message, "Have an earlier step fill it.")
            await asyncio.sleep(0)
        state = await _step(node, state, frame)
    except SkillyardError as error:
        if not isinstance(error, StorageFault) and "step" not in error.details:
            error.details["step"] = frame.path
            error.message = f"Step '{node.label}': {error.message}"
        raise
    await _record(frame, StepEnded(frame.path))
    return state


async def _record(frame: Frame, fact: StepStarted | StepEnded) -> None:
    if (type(fact), fact.path) not in frame.context.recorded:
        await frame.context.journal.append(fact)


async def _step(node: d.Node, state: State, frame: Frame) -> State:
    written: State = {}
    match node:
        case d.Parallel():
            return await _parallel(node, state, frame)
        case d.Loop():
            return await _loop(node, state, frame)
        case d.Route():
            taken, written = await decisions.route(node, state, frame)
            body, inner = node.branches[taken].body, frame.at("branches", taken, "body")
            return await _run(body, _write(written, state, frame), inner)
        case d.Map():
            written = await _map(node, state, frame)
        case d.Deliver(is_report=False):
            written = await calls.deliver(node, state, frame)
        case d.Generative():
            written = await agents.generate(node, state, frame)
        case d.Code():
            written = await code.transform(node, state, frame)
        case d.Call() if frame.context.is_dry:
            written = {node.as_: await made_up.result_of(node, state, frame)}
        case d.Call():
            written = {node.as_: await calls.call(node, state, frame)}
        case d.Judge():
            written = await decisions.judge(node, state, frame)
        case d.Pick():
            written = await decisions.pick(node, state, frame)
        case d.Sift():
            written = await decisions.sift(node, state, frame)
        case d.Escalate():
            await _escalate(node, state, frame)
        case d.Child():
            given, path = frame.fill(node.input, state), frame.at("workflow", "root").path
            written = {node.as_: await interpret(node.workflow, given, frame.context, path)}
            await frame.validate(node.out, written[node.as_], "output")
    return _write(written, state, frame)


def _write(written: State, state: State, frame: Frame) -> State:
    frame.context.budget.spend(written, "Its result")
    return state | written


async def _parallel(node: d.Parallel, state: State, frame: Frame) -> State:
    """Run each branch on the same state, and merge the keys that they changed."""

    async def run_branch(index: int) -> State:
        return await _run(node.branches[index], state, frame.at("branches", index))

    changed: State = {}
    for after in await fan_out(len(node.branches), len(node.branches), run_branch):
        for key, value in after.items():
            if key in state and (value is state[key] or _json(value) == _json(state[key])):
                continue
            if key in changed:
                message, fix = f"Two branches changed '{key}'.", "Give each its own `as`."
                raise state_invalid("parallel_write_conflict", message, fix)
            changed[key] = value
    return state | changed


async def _map(node: d.Map, state: State, frame: Frame) -> State:
    """Run the body for each item, and return the keys to write."""
    items = items_at(node.items_path, state)
    budget, journal = frame.context.budget, frame.context.journal
    path = node.result_path or key_of(node.body) or ""  # the empty path is the whole state
    failures: dict[int, ItemFailed] = {}
    is_long = len(items) > frame.context.limits.map_copied_items
    mapped = Mapped(tuple(steps_of(node.items_path, state)), items, is_long)
    frame = frame._replace(maps=(*frame.maps, mapped))

    async def run_item(index: int) -> Any:
        inner = frame.at("items", index, "body")
        # A failed item is not tried again: a resumed run must not take another course.
        if recorded := frame.context.recorded.get((ItemFailed, inner.path)):
            failures[index] = recorded
            return None
        try:
            after = await _run(node.body, with_item(state, items, index), inner)
            if (result := lookup(after, path)) is MISSING:
                message = f"Item {index} left nothing at '{path}'."
                raise state_invalid("missing_map_result", message, "Check resultPath.")
            if not path and any(each.is_long for each in frame.maps):
                result = own_part(after, state)
                await journal.warn(f"Step '{node.label}': {_NOT_COPIED}")
            budget.spend(result, f"The result of item {index}")
            return result
        except SkillyardError as error:
            if node.on_item_failure == "fail" or isinstance(error, RunStopped) or budget.is_spent:
                raise
            if frame.context.outcomes.in_doubt(inner.path):
                await journal.warn(f"Step '{node.label}' cannot collect an unknown outcome.")
                raise
            failures[index] = journal.redactor.fact(ItemFailed(inner.path, error.failure))
            await journal.append(failures[index])
            return None

    with budget.tasks(min(len(items), node.max_concurrency)) as at_once:
        written = {node.as_: await fan_out(len(items), at_once, run_item)}
    if node.on_item_failure == "collect":
        written[node.failed_as or f"{node.as_}$failed"] = [
            _failed_item(node, index, items[index], each.error, frame)
            for index, each in sorted(failures.items())
        ]
    if mapped.was_hidden:
        await journal.warn(f"Step '{node.label}': {_NOT_SHOWN.format(node.items_path)}")
    if failures:
        text = f"Step '{node.label}': {len(failures):,} of {len(items):,} items failed."
        await journal.warn(text)
    return written


def _failed_item(node: d.Map, index: int, item: Any, error: Failure, frame: Frame) -> State:
    """Describe a collected failure. The first four keys are AgentRun's."""
    _, step = graph.find(node, (error.step or "").removeprefix(f"{frame.path}/"))
    brief = {"item_index": index, "label": step.label, "code": error.code}
    whole = {"index": index, "item": item, "error": msgspec.json.decode(_json(error))}
    return brief | {"message": shorten(error.message, 300)} | whole


def _json(value: Any) -> bytes:
    return msgspec.json.encode(value, order="sorted")


def _with_default_ending(loop: d.Loop, later: list[d.Node]) -> d.Loop:
    """Let a loop continue at its bound if a later step decides what becomes of its result."""
    if loop.on_max_iters or not any(isinstance(step, d.Escalate | d.Route) for step in later):
        return loop
    return msgspec.structs.replace(loop, on_max_iters="continue")


async def _loop(node: d.Loop, state: State, frame: Frame) -> State:
    for index in range(node.max_iters):
        state = await _run(node.body, state, frame.at("iterations", index, "body"))
        is_met = await decisions.evaluate(node.until, state, frame.at("iterations", index, "until"))
        if is_met or frame.context.is_dry:
            return state
    text = f"reached maxIters ({node.max_iters}) before `until` held."
    if node.on_max_iters != "continue":
        fix = "Raise maxIters, or add `onMaxIters: continue` to go on with the last result."
        raise SkillyardError("until_not_met", f"It {text}", fix)
    await frame.context.journal.warn(f"Step '{node.label}' {text}")
    return state


async def _escalate(node: d.Escalate, state: State, frame: Frame) -> None:
    """Wait for a person, if the gate asks for one. A resumed run keeps to what it decided."""
    if frame.has_ended:
        return
    request = frame.context.recorded.get((Wait, frame.path)) or await _request(node, state, frame)
    if request and (answer := await answer_to(frame.context.journal, request)).answer != "approve":
        why = f": {answer.value}" if answer.value else "."
        raise SkillyardError("denied", f"A person said no{why}")


async def _request(node: d.Escalate, state: State, frame: Frame) -> Wait | None:
    """Return what to ask a person, if `when` holds or its value cannot be compared."""
    is_met = await decisions.evaluate(node.when, state, frame.at("when"))
    why = "" if isinstance(node.when, d.Ask) else doubt(node.when, state)
    if not (is_met or why) or frame.context.is_dry:
        return None
    await _require_known_path(node, state, frame)
    summary = frame.describe(node.summary, state)
    summary += f" (The gate cannot tell: {why}.)" if why else ""
    name = request_id(frame.context.journal, frame.path, "escalation", summary)
    return Wait(name, "escalation", frame.path, kind=node.kind, stage=node.stage, summary=summary)


async def _require_known_path(node: d.Escalate, state: State, frame: Frame) -> None:
    """Fail if the gate's value is absent and no schema declares it, which is likely a typo."""
    if isinstance(node.when, d.Ask) or (path := absent_path(node.when, state)) is None:
        return
    limits = frame.context.limits
    if not await abounded(limits, "Checking a gate", is_declared, frame.workflow, node, limits):
        message = f"The gate tests '{path}', which is absent, and which no schema declares."
        fix = "Correct the path, or have an earlier step always write it."
        raise state_invalid("missing_predicate_path", message, fix)
