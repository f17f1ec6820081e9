"""Runs a checked workflow: each node takes a state, and gives the next.

Nothing here is stored. A resumed run is interpreted again from the top, and each step that touches
the world is an effect keyed by its execution path, which gives back what it recorded.
"""

from typing import Any

from skillyard.core.errors import SkillyardError
from skillyard.core.events import StepEnded, StepStarted
from skillyard.core.results import Wait
from skillyard.storage.faults import StorageFault
from skillyard.storage.requests import answer_to, request_id
from skillyard.workflows import agents, branching, calls, code, decisions
from skillyard.workflows import document as d
from skillyard.workflows.schemas import Schemas
from skillyard.workflows.state import (
    MISSING,
    State,
    describe,
    fill,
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
            return state | await branching.run_map(node, state, frame, run)
        case d.Parallel():
            return state | await branching.run_parallel(node, state, frame, run)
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
    request = Wait(
        name, "escalation", frame.path, kind=node.kind, stage=node.stage, summary=summary
    )
    answer = await answer_to(journal, request)
    if answer.answer != "approve":
        raise SkillyardError("denied", f"A person said no. {answer.value or ''}".strip())


async def _record(frame: Frame, fact: StepStarted | StepEnded) -> None:
    if (type(fact), fact.path) not in frame.world.recorded:
        await frame.world.journal.append(fact)
