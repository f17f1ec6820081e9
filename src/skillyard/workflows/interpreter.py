"""Runs a checked workflow: each node takes a state, and gives the next.

Nothing here is stored. A resumed run is interpreted again from the top, and each step that touches
the world is an effect keyed by its execution path, which gives back what it recorded.
"""

import asyncio
from typing import Any

from skillyard.core.errors import SkillyardError
from skillyard.core.events import StepEnded, StepStarted
from skillyard.core.fs.faults import StorageFault
from skillyard.core.results import Wait
from skillyard.storage.approvals import answer_to, request_id
from skillyard.workflows import agents, branching, calls, code, decisions
from skillyard.workflows import document as d
from skillyard.workflows.context import Frame, WorkflowContext
from skillyard.workflows.schemas import Schemas
from skillyard.workflows.state import MISSING, State, lookup, require

_STEP_BYTES = 1024  # about what its two events take


async def interpret(
    workflow: d.Workflow, given: State, world: WorkflowContext, path: str = "/root"
) -> Any:
    frame = Frame(world, Schemas(workflow.schemas, world.limits), path)
    if workflow.input:
        await frame.require(workflow.input.schema_id, given, "input")
    output = lookup(await run(workflow.root, given, frame), workflow.output.path)
    if output is MISSING:
        message = f"The state has no '{workflow.output.path}' to give as the output."
        raise SkillyardError("output_invalid", message, "Have a step write it.", step=path)
    await frame.require(workflow.output.schema_id, output, "output", step=path)
    return output


async def run(node: d.Node, state: State, frame: Frame) -> State:
    await asyncio.sleep(0)  # a replay waits for nothing, and must still let a time-out through
    if isinstance(node, d.Chain):
        for index, step in enumerate(node.steps):
            state = await run(step, state, frame.down("steps", index))
        return state
    frame.world.budget.spend(frame.path + node.label, "A step's name", _STEP_BYTES)
    await _record(frame, StepStarted(frame.path, str(node.__struct_config__.tag), node.label))
    try:
        for path in node.requires if isinstance(node, d.Needing) else ():
            require(path, state)
            await asyncio.sleep(0)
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
        case d.Route():
            taken, written = await decisions.route(node, state, frame)
            body, inner = node.branches[taken].body, frame.down("branches", taken, "body")
            return await run(body, _write(written, state, frame), inner)
        case d.Parallel():
            return state | await branching.run_parallel(node, state, frame, run)
        case d.Loop():
            return await _loop(node, state, frame)
    return _write(await _result(node, state, frame), state, frame)


def _write(written: State, state: State, frame: Frame) -> State:
    frame.world.budget.spend(written, "Its result")
    return state | written


async def _result(node: d.Node, state: State, frame: Frame) -> State:
    """The keys that a step writes."""
    match node:
        case d.Deliver(is_report=False):
            return await calls.deliver(node, state, frame)
        case d.Generative():
            return await agents.generate(node, state, frame)
        case d.Code():
            return await code.transform(node, state, frame)
        case d.Call():
            return {node.as_: await calls.call(node, state, frame)}
        case d.Judge():
            return await decisions.judge(node, state, frame)
        case d.Pick():
            return await decisions.pick(node, state, frame)
        case d.Sift():
            return await decisions.sift(node, state, frame)
        case d.Map():
            return await branching.run_map(node, state, frame, run)
        case d.Escalate():
            await _escalate(node, state, frame)
        case d.Child():
            given, inner = frame.fill(node.input, state), frame.down("workflow", "root").path
            output = await interpret(node.workflow, given, frame.world, inner)
            await frame.require(node.out, output, "output")
            return {node.as_: output}
    return {}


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
    journal, summary = frame.world.journal, frame.describe(node.summary, state)
    name = request_id(journal, frame.path, "escalation", summary)
    request = Wait(
        name, "escalation", frame.path, kind=node.kind, stage=node.stage, summary=summary
    )
    answer = await answer_to(journal, request)
    if answer.answer != "approve":
        raise SkillyardError("denied", f"A person said no. {answer.value or ''}".strip())


async def _record(frame: Frame, fact: StepStarted | StepEnded) -> None:
    if (type(fact), fact.path) not in frame.world.recorded:
        await frame.world.journal.append(fact)
