"""A dry run: the usual interpreter, with made-up answers and a ledger that is not kept."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NoReturn

import msgspec

from skillyard.core.bounded import abounded
from skillyard.core.errors import Failure, SkillyardError
from skillyard.core.events import RunStarted
from skillyard.core.fs.faults import StorageFault
from skillyard.core.jobs import WorkflowJob
from skillyard.core.json_text import Place
from skillyard.core.judgement import Judgement, Question
from skillyard.core.limits import Limits
from skillyard.core.paths import this_project
from skillyard.core.scope import Scope
from skillyard.core.settings import Settings
from skillyard.sandbox.select import select_sandbox
from skillyard.storage.blobs import Blobs
from skillyard.storage.journal import Journal
from skillyard.storage.ledger import Ledger, new_id
from skillyard.storage.sqlite import SqliteDatabase
from skillyard.tools.toolbox import Gate
from skillyard.workflows import document as d
from skillyard.workflows import graph, made_up
from skillyard.workflows.budget import Budget
from skillyard.workflows.checking import WorkflowProblem, check_input
from skillyard.workflows.code_sandbox import CodeSandbox
from skillyard.workflows.context import AgentStep, WorkflowContext
from skillyard.workflows.interpreter import interpret
from skillyard.workflows.loading import Source, sections_of
from skillyard.workflows.outcomes import Outcomes
from skillyard.workflows.schemas import Schemas, does_not_fit
from skillyard.workflows.state import State
from skillyard.workspace.workspace import Workspace


class DryRun(msgspec.Struct, frozen=True):
    """How a dry run ended. `skipped` says what could not be made up, if it was `not_run`."""

    status: Literal["passed", "failed", "not_run"]
    problems: list[WorkflowProblem] = []
    skipped: list[str] = []


async def dry_run(
    source: Source, given: State | None, rubric: str, settings: Settings, may_run_code: bool
) -> DryRun:
    """Go through a checked workflow, as far as its first failure."""
    workflow, limits = msgspec.convert(source.data, d.Workflow), settings.limits
    try:
        given = await _first_state(workflow, given, limits)
        if found := await abounded(
            limits, "Checking the input", check_input, source, given, limits
        ):
            return DryRun("failed", list(found))
        digest = d.digest(source.data)
        job = WorkflowJob(document=source.data, digest=digest, input=given, rubric=rubric)
        await _interpret(workflow, job, settings, may_run_code)
    except made_up.CannotMakeUp as why:
        return DryRun("not_run", skipped=[str(why)])
    except StorageFault:
        raise
    except SkillyardError as error:
        place = _place_of(error.failure, workflow)
        where = (source.file, source.line_of(place), graph.pointer(place))
        return DryRun("failed", [WorkflowProblem(*where, error.code, error.message, error.fix)])
    return DryRun("passed")


async def _first_state(workflow: d.Workflow, given: State | None, limits: Limits) -> State:
    """Return the input if it fits its schema. If there is none, make one up."""
    if workflow.input:
        schemas, name = Schemas(workflow.schemas, limits), workflow.input.schema_id
        if given is None:
            given = await made_up.value_for(schemas[name] | {"type": "object"}, limits, "The input")
        if why := await schemas.amisfit(name, given):
            raise does_not_fit(name, why, "input")
    return given or {}


def _place_of(failure: Failure, workflow: d.Workflow) -> Place:
    """Find the part of the document that failed."""
    if failure.code in ("input_invalid", "output_invalid") and failure.step in (None, "/root"):
        return (failure.code.removesuffix("_invalid"),)
    return "root", *graph.find(workflow.root, (failure.step or "").removeprefix("/root/"))[0]


async def _interpret(
    workflow: d.Workflow, job: WorkflowJob, settings: Settings, may_run_code: bool
) -> None:
    limits, code = settings.limits, None
    async with AsyncExitStack() as stack:
        journal, workspace = await stack.enter_async_context(_temporary_run(job, settings))
        if may_run_code and any(isinstance(x, d.Code) for _, x in graph.walk(workflow)):
            backend = await select_sandbox(settings.sandbox, settings.plugins)
            code = CodeSandbox(backend, workspace.folder, limits, this_project())
            stack.push_async_callback(code.aclose)
        context = WorkflowContext(
            is_dry=True,
            journal=journal,
            limits=limits,
            budget=Budget(limits, ()),
            outcomes=Outcomes(()),
            agents=_MadeUpAgents(limits),
            gate=Gate(journal, journal.scope, _unreachable, (), False, _unreachable),
            tools={},
            workspace=workspace,
            code=code,
            commands=None,
            load_skill=_unreachable,
            sop=job.rubric,
            rubric=sections_of(job.rubric),
            recorded={},
        )
        try:
            async with asyncio.timeout(limits.run_seconds):
                await interpret(workflow, job.input, context)
        except TimeoutError:
            raise limits.exceeded("run_seconds", "The dry run") from None


@asynccontextmanager
async def _temporary_run(
    job: WorkflowJob, settings: Settings
) -> AsyncIterator[tuple[Journal, Workspace]]:
    with TemporaryDirectory(prefix="skillyard-dry-") as name:
        folder = Path(name)
        with closing(await asyncio.to_thread(SqliteDatabase, folder)) as database:
            ledger = Ledger(database, Blobs(folder / "blobs"), Scope())
            async with ledger.lease(new_id("ses")) as lease:
                journal = Journal(lease, new_id("run"))
                await journal.append(RunStarted(job, settings, None))
                yield journal, Workspace(folder / "session", None, ledger.blobs)


class _MadeUpAgents:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits

    async def agent(self, step: AgentStep) -> Any:
        value = await made_up.value_for(step.schema, self._limits, f"The answer of {step.path}")
        await step.review(value)  # the made-up judge accepts it
        return value

    async def judge(self, state: Any, questions: Sequence[Question], step: str | None) -> Judgement:
        return made_up.judgement_of(questions)


def _unreachable(*_: object) -> NoReturn:
    raise AssertionError("A dry run makes no call.")
