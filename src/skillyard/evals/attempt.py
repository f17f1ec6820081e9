"""Makes one attempt at a case, and grades it."""

import asyncio
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from skillyard.core.cases import Case
from skillyard.core.errors import Failure
from skillyard.core.events import Event, RunStarted, facts_of
from skillyard.core.jobs import Job, Turn
from skillyard.core.results import RunResult, Wait
from skillyard.core.states import is_reply, state_of
from skillyard.evals.grading import Grade, grade
from skillyard.evals.plan import Plan, Slot
from skillyard.evals.results import Attempt, CheckResult
from skillyard.evals.runs import EvalRuns
from skillyard.evals.triggering import triggered
from skillyard.models.connect import model_choice
from skillyard.runtime.deliver import CANCELLED
from skillyard.runtime.jobs.turn import active_seconds
from skillyard.runtime.request import TaskOptions, of_host, with_inputs
from skillyard.runtime.services import Services

_OWN_FAULTS = (
    *("limit", "context_too_long", "model_refused"),
    *("reply_cut", "reply_invalid", "call_malformed", "call_repeated"),
    *("model_failed", "command_failed", "tool_failed"),  # the guided local model gave up
)
"""The ways in which a run fails by what its model did. Any other failure is an error."""


class Graded(msgspec.Struct, frozen=True):
    """What is stored of one attempt."""

    attempt: Attempt
    warnings: list[str]


def error_of(events: Sequence[Event]) -> Failure | None:
    """Return what kept a run from being a fair attempt, if anything did."""
    status, _, error, _ = state_of(events)
    if error and error.reason == "run_seconds":  # was it the server that used up the time?
        heard = [each.data for each in events if is_reply(each.data) or each.type == "model.retry"]
        return None if heard and is_reply(heard[-1]) else error
    if status == "cancelled":
        return CANCELLED
    return error if error and error.code not in _OWN_FAULTS else None


def _is_unfinished(events: Sequence[Event]) -> bool:
    return state_of(events).status != "completed"


class Attempts:
    """Makes the attempts of one plan."""

    def __init__(self, services: Services, plan: Plan, runs: EvalRuns) -> None:
        self._services, self._plan, self._runs = services, plan, runs

    async def make(self, slot: Slot) -> Graded:
        """Make and grade an attempt. To test triggering takes a second run, among other skills."""
        case = self._plan.cases[slot.case]
        checked = await self._check(slot, case) if case.checks else None
        if checked and (case.should_trigger is None or slot.arm != "with_skill"):
            return checked
        tried = await self._trigger(slot, case)
        if not checked:
            return tried
        own, other = checked.attempt, tried.attempt
        attempt = replace(
            own,
            triggered=other.triggered,
            error=own.error or other.error,
            judge_usage=own.judge_usage + other.usage,
        )
        return Graded(attempt, checked.warnings + tried.warnings)

    async def _trigger(self, slot: Slot, case: Case) -> Graded:
        plan = self._plan
        assert plan.triggering, "a plan has one if any case says whether it should trigger"
        names = (plan.skill.name, *(case.acceptable_skills if case.should_trigger else ()))
        started = replace(plan.triggering, job=Turn(case.prompt, until_loaded=names))
        made, _, events = await self._run(slot, "trigger", started)
        loaded = None if made.attempt.error else triggered(events, names)
        return replace(made, attempt=replace(made.attempt, triggered=loaded))

    async def _check(self, slot: Slot, case: Case) -> Graded:
        plan = self._plan
        is_loaded = slot.arm != "without_skill" and case.should_trigger is not False
        skills = (plan.skill.name,) if is_loaded else ()
        started = replace(plan.arms[slot.arm], job=Turn(case.prompt), skills=skills)
        made, result, events = await self._run(slot, "attempt", started)
        if failure := made.attempt.error or result.error:
            passed = None if made.attempt.error else False
            checks = tuple(CheckResult(each.text, passed, failure.message) for each in case.checks)
            marks = Grade(checks, made.attempt.error)
        else:
            marks = await self._grade(slot, case, events)
        attempt = replace(
            made.attempt, checks=list(marks.checks), error=marks.error, judge_usage=marks.usage
        )
        return replace(made, attempt=attempt)

    async def _run(
        self, slot: Slot, part: str, started: RunStarted
    ) -> tuple[Graded, RunResult, list[Event]]:
        started = replace(started, inputs=self._plan.inputs[slot.case])
        result = await self._runs.run(f"{slot.key}/{part}", self._services, started, error_of)
        events = await self._services.ledger.events(result.run_id)
        attempt = Attempt(
            arm=slot.arm,
            run_id=result.run_id,
            number=slot.number,
            answer=result.output or "",
            artifacts=result.artifacts,
            error=error_of(events),
            usage=result.usage,
            seconds=round(active_seconds(events), 3),
        )
        denied = (
            f"A call of {each.tool} needed approval, and an eval denies that."
            for each in facts_of(events, Wait)
        )
        return Graded(attempt, [*result.warnings, *dict.fromkeys(denied)]), result, events

    async def _grade(self, slot: Slot, case: Case, events: list[Event]) -> Grade:
        plan, host, bare = self._plan, self._services, self._plan.bare

        async def run(part: str, services: Services, job: Job, options: TaskOptions) -> RunResult:
            started = replace(
                of_host(services, job, None),
                project=bare.project,
                skill_roots=bare.skill_roots,
                skill_bundle=bare.skill_bundle,
            )
            files, blobs = options.get("files", ()), services.ledger.blobs
            started = await asyncio.to_thread(with_inputs, started, files, blobs, [])
            return await self._runs.run(f"{slot.key}/{part}", services, started, _is_unfinished)

        # Of the host's settings, only the headers' values count: no plan holds them.
        headers = model_choice(bare.settings, host.settings).headers
        settings = replace(bare.settings, headers=headers)
        services = replace(host, settings=settings, model=host.model if bare.own_model else None)
        return await grade(
            services, case, events, run, judge=plan.judge, case_folder=plan.case_folder
        )
