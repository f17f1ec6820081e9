"""The job of a workflow: gives its interpreter the run's ledger, tools, agent loop and judge."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

import msgspec

from skillyard.core import events as e
from skillyard.core.errors import SkillyardError
from skillyard.core.jobs import Turn, WorkflowJob
from skillyard.core.judgement import Judgement, Question
from skillyard.models.connect import connect, model_choice
from skillyard.models.model import Model
from skillyard.runtime.context import RunContext, wire_step
from skillyard.runtime.jobs.turn import load, take_turn, within_time
from skillyard.runtime.services import Services
from skillyard.tools.submit import SUBMIT, Submit
from skillyard.workflows.budget import Budget
from skillyard.workflows.context import AgentStep, WorkflowContext
from skillyard.workflows.document import Workflow
from skillyard.workflows.interpreter import interpret
from skillyard.workflows.judges import ask_host, ask_model
from skillyard.workflows.loading import sections_of
from skillyard.workflows.schemas import declared

_AS_A_STEP = {"rounds": "agent_rounds", "run_seconds": "agent_seconds"}
_MOST_REJECTIONS = 3


async def run_workflow(services: Services, run: RunContext, job: WorkflowJob) -> Any:
    limits, journal = run.started.settings.limits, run.journal
    budget, loading = Budget(limits, journal.events), asyncio.Lock()
    journal.before_append = budget.charge
    marks = (e.StepStarted, e.StepEnded, e.ItemFailed)

    async def load_skill(reference: str) -> str:
        name = (await run.skills.open(reference.partition("@")[0])).name
        async with loading:
            await load(run, name)
        return name

    async with AsyncExitStack() as stack:
        minds = _Minds(services, run, job.withheld, stack)
        if job.needs_model:
            await minds.model()  # before the clock starts, since it may have to be downloaded
        world = WorkflowContext(
            journal=journal,
            limits=limits,
            budget=budget,
            agents=minds,
            gate=run.gate,
            tools=run.toolbox.offered,
            workspace=run.workspace,
            sandbox=run.around.sandbox,
            commands=run.commands,
            load_skill=load_skill,
            rubric=sections_of(job.rubric),
            recorded={
                (type(x.data), x.data.path): x.data
                for x in journal.events
                if isinstance(x.data, marks)
            },
        )
        async with within_time(run):
            return await interpret(msgspec.convert(job.document, Workflow), job.input, world)


class _Minds:
    def __init__(
        self, services: Services, run: RunContext, withheld: Sequence[str], stack: AsyncExitStack
    ) -> None:
        self._services, self._run, self._stack = services, run, stack
        self._model, self._withheld = services.model if run.started.own_model else None, withheld

    async def model(self) -> Model:
        if self._model is None:
            connection = connect(
                model_choice(self._run.started.settings), self._run.journal.announce
            )
            self._model = await self._stack.enter_async_context(connection)
        return self._model

    async def judge(self, state: Any, questions: Sequence[Question]) -> Judgement:
        if self._services.judge:
            return await ask_host(self._services.judge, state, questions)
        return await ask_model(await self.model(), state, questions)

    async def agent(self, errand: AgentStep) -> Any:
        """An ordinary turn, with a step's limits and tools, and a history of its own."""
        run, job = self._run, Turn(errand.prompt, errand.schema)
        settings = run.started.settings
        lower = {name: getattr(settings.limits, own) for name, own in _AS_A_STEP.items()}
        unwanted = (
            [] if errand.tools is None else run.toolbox.offered.keys() - {*errand.tools, SUBMIT}
        )
        settings = msgspec.structs.replace(
            settings,
            limits=msgspec.structs.replace(settings.limits, **lower),
            disable_tools=(*settings.disable_tools, *self._withheld, *unwanted),
        )
        skills = [(await run.skills.open(name.partition("@")[0])).name for name in errand.skills]
        started = msgspec.structs.replace(
            run.started, job=job, settings=settings, skills=tuple(skills)
        )
        prepared = partial(declared, schema=errand.schema)
        submit = Submit(errand.schema, None, settings.limits, prepared)
        step = wire_step(self._services, run, errand.path, started, submit)
        try:
            return await take_turn(step, job, await self.model(), errand.review, _MOST_REJECTIONS)
        except SkillyardError as error:
            if error.code == "limit" and (own := _AS_A_STEP.get(error.details.get("reason", ""))):
                raise run.started.settings.limits.exceeded(own, "The agent") from None
            raise
