"""The job of a workflow: gives its interpreter the run's ledger, tools, agent loop and judge."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

import msgspec

from skillyard.agent.thinking import Thoughts
from skillyard.core import events as e
from skillyard.core.errors import SkillyardError
from skillyard.core.jobs import Turn, WorkflowJob
from skillyard.core.judgement import Judgement, Question
from skillyard.core.limits import format_cost
from skillyard.core.messages import Usage
from skillyard.core.results import Wait
from skillyard.models.meter import Meter
from skillyard.models.model import Model
from skillyard.models.price_list import Tier
from skillyard.models.prices import unknown_price
from skillyard.runtime.context import RunContext
from skillyard.runtime.jobs.turn import load, take_turn, within_time
from skillyard.runtime.metering import price_of, usage_of
from skillyard.runtime.run_model import open_model
from skillyard.tools.submit import SUBMIT, Submit
from skillyard.workflows.budget import Budget
from skillyard.workflows.code_sandbox import CodeSandbox
from skillyard.workflows.context import AgentStep, WorkflowContext
from skillyard.workflows.document import Agent, Workflow
from skillyard.workflows.graph import walk
from skillyard.workflows.interpreter import interpret
from skillyard.workflows.judges import ask_host, ask_model
from skillyard.workflows.loading import sections_of
from skillyard.workflows.outcomes import Outcomes
from skillyard.workflows.schemas import as_submitted

_AS_A_STEP = {"rounds": "agent_rounds", "run_seconds": "agent_seconds"}
_MOST_REJECTIONS = 3


async def run_workflow(run: RunContext, job: WorkflowJob) -> Any:
    limits, journal = run.started.settings.limits, run.journal
    budget, loading = Budget(limits, journal.events), asyncio.Lock()
    journal.before_append = budget.charge
    outcomes = Outcomes(journal.events)
    journal.watch(outcomes.apply)
    workflow = msgspec.convert(job.document, Workflow)

    async def load_skill(reference: str) -> str:
        name = (await run.skills.open(reference.partition("@")[0])).name
        async with loading:
            await load(run, name)
        return name

    async with AsyncExitStack() as stack:
        agents = _Agents(run, job.withheld, budget, stack)
        if any(isinstance(node, Agent) and node.budget_usd for _, node in walk(workflow)):
            await agents.find_prices()
        if job.needs_model:
            await agents.model()  # before the clock starts, since it may have to be downloaded
        code = None
        if run.sandboxes:
            code = CodeSandbox(
                run.sandboxes.backend, run.workspace.folder, limits, run.started.project
            )
            stack.push_async_callback(code.aclose)
        context = WorkflowContext(
            journal=journal,
            limits=limits,
            budget=budget,
            outcomes=outcomes,
            agents=agents,
            gate=run.tools.gate,
            tools=run.toolbox.offered,
            workspace=run.workspace,
            code=code,
            commands=run.tools.commands,
            load_skill=load_skill,
            sop=job.rubric,
            rubric=sections_of(job.rubric),
            recorded=_recorded(journal.events),
        )
        async with within_time(run):
            return await interpret(workflow, job.input, context)


def _recorded(events: Sequence[e.Event]) -> dict[tuple[type, str], Any]:
    return {
        (type(fact), fact.key if isinstance(fact, Wait) else fact.path): fact
        for fact in (event.data for event in events)
        if isinstance(fact, e.StepStarted | e.StepEnded | e.ItemFailed | Wait)
    }


def _verdicts(events: Sequence[e.Event]) -> dict[str, list[e.Event]]:
    """Find what the judge of each step's `verify` answered before a resume, by the step's path."""
    found: dict[str, list[e.Event]] = {}
    for event in events:
        if isinstance(event.data, e.Settled) and isinstance(event.data.result, Judgement):
            found.setdefault(event.data.key.rpartition("/verify/")[0], []).append(event)
    return found


class _Agents:
    """Answers a workflow's agent steps and questions. The model is connected at its first use."""

    def __init__(
        self,
        run: RunContext,
        withheld: Sequence[str],
        budget: Budget,
        stack: AsyncExitStack,
    ) -> None:
        self._run, self._withheld, self._budget, self._stack = run, withheld, budget, stack
        self._model: Model | None = None
        self._prices: Sequence[Tier] = ()
        self._meters: dict[str, Meter] = {}
        """The meter of each agent step under way, by its path."""
        self._verdicts = _verdicts(run.journal.events)

    async def find_prices(self) -> None:
        """Find the model's prices, for the steps that have a budget. Raises if they are unknown."""
        started = self._run.journal.started
        self._prices = await price_of(started, self._run.services.settings)
        if not self._prices:
            raise unknown_price(started.settings.model, "budget_usd")

    async def model(self) -> Model:
        if self._model is None:
            self._model = await self._stack.enter_async_context(open_model(self._run))
        return self._model

    async def judge(self, state: Any, questions: Sequence[Question], step: str | None) -> Judgement:
        if judge := self._run.services.judge:
            return await ask_host(judge, state, questions)
        journal = self._run.journal.at(step) if step else self._run.journal

        async def record_waste(usage: Usage) -> None:
            await journal.append(e.ReplyDiscarded(usage))

        with Thoughts(journal):
            if step:  # `agent` tells whether the step's budget or the run's was spent
                return await ask_model(self._meters[step], state, questions, record_waste)
            with self._budget.ending_on_cost():
                return await ask_model(await self.model(), state, questions, record_waste)

    async def agent(self, step: AgentStep) -> Any:
        """Do the step as an ordinary turn, with its own limits, tools and history."""
        run, job = self._run, Turn(step.prompt, step.schema)
        settings = run.started.settings
        lower = {name: getattr(settings.limits, own) for name, own in _AS_A_STEP.items()}
        lower["rounds"] = min(lower["rounds"], step.max_turns or lower["rounds"])
        unwanted = [] if step.tools is None else set(run.started.offered) - {*step.tools, SUBMIT}
        settings = msgspec.structs.replace(
            settings,
            limits=msgspec.structs.replace(settings.limits, **lower),
            disable_tools=(*settings.disable_tools, *self._withheld, *unwanted),
        )
        skills = [(await run.skills.open(name.partition("@")[0])).name for name in step.skills]
        started = msgspec.structs.replace(
            run.started, job=job, settings=settings, skills=tuple(skills)
        )
        prepared = partial(as_submitted, schema=step.schema)
        submit = Submit(step.schema, None, settings.limits, prepared)
        turn = run.for_step(step.path, started, submit)
        limits = msgspec.structs.replace(settings.limits, cost_usd=step.budget_usd)
        spent = usage_of([*turn.journal.events, *self._verdicts.get(step.path, ())])
        meter = self._meters[step.path] = Meter(await self.model(), self._prices, limits, spent)
        try:
            slots = self._budget.slots
            return await take_turn(turn, job, meter, step.review, _MOST_REJECTIONS, slots)
        except SkillyardError as error:
            if error.code == "limit" and (own := self._own_limit(step, error, meter.spent)):
                raise own from None
            with self._budget.ending_on_cost():
                raise
        finally:
            del self._meters[step.path]

    def _own_limit(
        self, step: AgentStep, error: SkillyardError, spent: Usage
    ) -> SkillyardError | None:
        """Return the error in a step's terms, if the limit that it met is not the whole run's."""
        limits, reason = self._run.started.settings.limits, error.details.get("reason", "")
        if reason == "cost_usd" and step.budget_usd and (spent.cost_usd or 0) >= step.budget_usd:
            message = f"The agent spent its budget_usd of {format_cost(step.budget_usd)}."
            return SkillyardError("limit", message, "Raise budget_usd.", reason=reason)
        if reason == "rounds" and step.max_turns and step.max_turns < limits.agent_rounds:
            message = f"The agent used up its max_turns of {step.max_turns}."
            return SkillyardError("limit", message, "Raise max_turns.", reason="agent_rounds")
        return limits.exceeded(_AS_A_STEP[reason], "The agent") if reason in _AS_A_STEP else None
