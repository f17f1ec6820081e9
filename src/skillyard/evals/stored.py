"""Reads a stored eval and folds it into its result; lists and deletes evals."""

import asyncio
from dataclasses import dataclass
from typing import Self

import msgspec
from msgspec.structs import replace

from skillyard.core.clock import iso
from skillyard.core.messages import NO_USAGE, Usage
from skillyard.core.results import Status
from skillyard.evals.attempt import Graded
from skillyard.evals.plan import Plan, Slot, State
from skillyard.evals.results import Attempt, CaseResult, EvalResult
from skillyard.evals.summary import summarize
from skillyard.runtime.metering import usage_of
from skillyard.storage.evals import EvalRows, StoredEval
from skillyard.storage.ledger import Ledger
from skillyard.workspace.folders import remove_folders, session_folder

_MOST_WARNINGS = 10


class EvalInfo(msgspec.Struct, frozen=True):
    eval_id: str
    skill: str
    model: str
    status: Status
    done: int
    total: int
    created_at: str


@dataclass(frozen=True)
class Stored:
    """An eval in the ledger: its plan, its state and its grades."""

    ledger: Ledger
    eval_id: str
    plan: Plan
    state: State
    """As it was when the eval was opened."""

    @classmethod
    async def open(cls, ledger: Ledger, eval_id: str) -> Self:
        row = await _rows(ledger).require(eval_id)
        plan = msgspec.json.decode(await asyncio.to_thread(ledger.blobs.get, row.plan), type=Plan)
        return cls(ledger, eval_id, plan, msgspec.json.decode(row.state, type=State))

    async def set_state(self, state: State) -> None:
        await _rows(self.ledger).set_state(self.eval_id, msgspec.json.encode(state).decode())

    async def is_queued(self) -> bool:
        return bool((await _rows(self.ledger).require(self.eval_id)).queued)

    async def set_queued(self, queued: bool) -> None:
        await _rows(self.ledger).set_queued(self.eval_id, queued)

    async def put_grade(self, slot: Slot, graded: Graded) -> None:
        data = msgspec.json.encode(graded).decode()
        await _rows(self.ledger).put_grade(self.eval_id, slot.key, data)

    async def grades(self) -> dict[str, Graded]:
        rows = await _rows(self.ledger).grades(self.eval_id)
        return {key: msgspec.json.decode(data, type=Graded) for key, data in rows.items()}

    async def usage_by_run(self) -> dict[str, Usage]:
        """Return the usage of each of its runs, even those that are unfinished or replaced."""
        runs = await _rows(self.ledger).runs(self.eval_id)
        return {run_id: usage_of(await self.ledger.events(run_id)) for run_id in runs}

    async def result(self) -> EvalResult:
        ledger, plan = self.ledger, self.plan
        about = await info(ledger, self.eval_id)
        grades, attempts = await self.grades(), [list[Attempt]() for _ in plan.cases]
        warnings = dict[str, None]()
        for slot in plan.slots:
            if graded := grades.get(slot.key):
                attempts[slot.case].append(graded.attempt)
                warnings |= dict.fromkeys(graded.warnings)
        cases = [
            CaseResult(
                id=case.id,
                prompt=case.prompt,
                attempts=own,
                should_trigger=case.should_trigger,
                model_written=case.model_written,
            )
            for case, own in zip(plan.cases, attempts, strict=True)
        ]
        result = summarize(
            cases,
            eval_id=self.eval_id,
            status=about.status,
            skill=plan.skill,
            model=about.model,
            planned=about.total,
            baseline=plan.baseline,
            judge=plan.judge_model,
            error=self.state.error,
            warnings=[*plan.warnings, *list(warnings)[:_MOST_WARNINGS]],
        )
        return replace(result, usage=sum((await self.usage_by_run()).values(), NO_USAGE))


async def info(ledger: Ledger, eval_id: str) -> EvalInfo:
    is_held = await ledger.database.is_held(eval_id)  # first, so that its end is not missed
    return _info(await _rows(ledger).require(eval_id), is_held)


async def newest(ledger: Ledger, limit: int, offset: int) -> list[EvalInfo]:
    rows = await _rows(ledger).newest(limit, offset)
    return [_info(row, await ledger.database.is_held(row.eval_id)) for row in rows]


async def delete(ledger: Ledger, eval_id: str) -> None:
    """Delete an eval with its runs. Its row goes last, so a killed deletion can be repeated."""
    rows = _rows(ledger)
    await rows.require(eval_id)
    async with ledger.database.hold(eval_id), ledger.database.deleting():
        for session_id in (await rows.runs(eval_id)).values():
            async with ledger.lease(session_id):
                await ledger.delete_session(session_id)
                await remove_folders([session_folder(ledger.blobs, session_id)])
        await rows.delete(eval_id)


def _info(row: StoredEval, is_held: bool) -> EvalInfo:
    is_whole = row.graded == row.planned and not msgspec.json.decode(row.state, type=State).error
    status: Status = "completed" if is_whole else "interrupted"
    if is_held or row.queued:
        status = "running" if is_held else "queued"
    counts = row.graded, row.planned
    return EvalInfo(row.eval_id, row.skill, row.model, status, *counts, iso(row.created_at))


def _rows(ledger: Ledger) -> EvalRows:
    return EvalRows(ledger.database, ledger.scope)
