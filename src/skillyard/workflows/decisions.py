"""Runs the steps that a judge decides: judge, pick, sift, route and the `ask` predicate."""

import asyncio
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.events import ModelCall, Warned
from skillyard.core.judgement import Answer, Judgement, Question
from skillyard.storage.journal import Facts
from skillyard.workflows import document as d
from skillyard.workflows.budget import fan_out
from skillyard.workflows.context import Frame
from skillyard.workflows.predicates import holds, type_of
from skillyard.workflows.questions import (
    MAX_OPTIONS,
    confidence_of,
    level_of,
    questions_of,
    record,
    value_of,
)
from skillyard.workflows.state import (
    MISSING,
    State,
    as_text,
    items_at,
    lookup,
    state_invalid,
    with_item,
)

_BATCH_QUESTIONS = 40
_NONE = "none"
_Answers = dict[str, Answer]


async def ask_judge(
    seen: Any,
    questions: Sequence[Question],
    frame: Frame,
    timeout_ms: int | None = None,
    *,
    for_step: str | None = None,
) -> _Answers:
    """Ask the judge about `seen`, with secrets redacted, as the effect at the frame's path.

    With `for_step`, the path of an agent step, it uses that one's slot and budget.
    """
    context = frame.context

    async def act() -> tuple[Judgement, Facts]:
        hide = context.journal.redactor
        asked = [
            msgspec.structs.replace(
                q, text=hide.text(q.text), options={k: hide.text(v) for k, v in q.options.items()}
            )
            for q in questions
        ]
        try:
            async with asyncio.timeout(timeout_ms and timeout_ms / 1000) as clock:
                judgement = await context.agents.judge(hide.fact(seen), asked, for_step)
        except TimeoutError:
            if not clock.expired():
                raise
            message = f"The judge did not answer within {timeout_ms:,} ms."
            raise SkillyardError("judge_failed", message, "Raise timeoutMs.") from None
        unclear = ", ".join(name for name, each in judgement.answers.items() if each.is_unclear)
        text = f"Step {frame.path}: the judge was unclear on {unclear}, so the confidence is 0."
        return judgement, [Warned(text)] if unclear else []

    async with nullcontext() if for_step else context.budget.slots:
        action = ModelCall("judge", d.digest({"state": seen, "questions": questions}))
        return (await context.journal.effect(frame.path, action, act, repeatable=True)).answers


async def evaluate(predicate: d.Predicate, state: State, frame: Frame) -> bool:
    if not isinstance(predicate, d.Ask):
        return holds(predicate, state)
    options = {side: predicate.criteria.get(side, "") for side in ("true", "false")}
    question = Question("holds", "boolean", predicate.instructions, options)
    seen = frame.visible(predicate.state, state)
    answers = await ask_judge(seen, [question], frame, predicate.timeout_ms)
    return level_of(question, answers[question.id]) >= predicate.gte


async def judge(node: d.Judge, state: State, frame: Frame) -> State:
    questions = questions_of(frame.schemas[node.out])
    answers = await ask_judge(frame.fill(node.state, state), questions, frame, node.timeout_ms)
    return _with_answers(node.as_, _values(questions, answers), questions, answers)


async def pick(node: d.Pick, state: State, frame: Frame) -> State:
    items = items_at(node.items_path, state)
    if not items and not node.allow_none:
        raise state_invalid("empty_selection", f"'{node.items_path}' is empty.", "Set allowNone.")
    if len(items) > MAX_OPTIONS:
        message = f"There are {len(items):,} items to pick from, and {MAX_OPTIONS} is the most."
        raise SkillyardError("limit", message, "Narrow them with a sift first.")
    texts = [
        frame.describe(node.describe, with_item(state, items, index)) or f"item {index}"
        for index in range(len(items))
    ]
    options = {f"item_{index}": text for index, text in enumerate(texts)}
    options |= {_NONE: "None of these."} if node.allow_none else {}
    question = Question("pick", "choice", node.instructions, options)
    answers = {question.id: Answer({_NONE: 1.0}, "host")}
    if items:
        seen = frame.visible(node.state, state)
        answers = await ask_judge(seen, [question], frame, node.timeout_ms)
    picked: State = {"index": None, "item": None, "none": True, "option": None}
    if (option := str(value_of(question, answers[question.id]))) != _NONE:
        index = int(option.removeprefix("item_"))
        picked = {"index": index, "item": items[index], "none": False, "option": texts[index]}
    return _with_answers(node.as_, picked, [question], answers)


async def sift(node: d.Sift, state: State, frame: Frame) -> State:
    items = items_at(node.items_path, state)
    context = {"context": frame.fill(node.state, state)} if node.state else {}
    questions = questions_of(frame.schemas[node.out])
    size = max(1, _BATCH_QUESTIONS // len(questions))
    batches = [range(len(items))[start : start + size] for start in range(0, len(items), size)]

    async def ask_batch(number: int) -> list[_Answers]:
        batch = batches[number]
        asked = [
            msgspec.structs.replace(q, id=f"{index}.{q.id}", text=f"About item {index}: {q.text}")
            for index in batch
            for q in questions
        ]
        texts = {
            str(i): frame.describe(node.describe or "{item}", with_item(state, items, i))
            for i in batch
        }
        seen = context | {"items": texts}
        if node.describe:
            seen["details"] = {str(index): items[index] for index in batch}
        answers = await ask_judge(seen, asked, frame.at("batches", number), node.timeout_ms)
        return [{q.id: answers[f"{index}.{q.id}"] for q in questions} for index in batch]

    by_batch = await fan_out(len(batches), frame.context.limits.concurrency, ask_batch)
    by_item = [answers for batch in by_batch for answers in batch]
    kept = [index for index, answers in enumerate(by_item) if _keeps(node.keep, questions, answers)]
    sifted = {
        "items": [items[index] for index in kept],
        "kept": kept,
        "values": [_values(questions, answers) for answers in by_item],
        "answers": [record(questions, answers) for answers in by_item],
    }
    return {node.as_: sifted}


async def route(node: d.Route, state: State, frame: Frame) -> tuple[str, State]:
    """Return the name of the branch to take, and the keys to write before it runs."""
    if node.value_path:
        value = None if (found := lookup(state, node.value_path)) is MISSING else found
        is_named = isinstance(value, str | int | float) and as_text(value) in node.branches
        taken = as_text(value) if is_named else _otherwise(node, value, frame)
        written = {"value": value, "taken": taken, "fallback": not is_named}
        return taken, {node.as_: written} if node.as_ else {}
    options = {name: branch.criteria for name, branch in node.branches.items()}
    question = Question("branch", "choice", node.instructions or "", options)
    answers = await ask_judge(frame.visible(node.state, state), [question], frame, node.timeout_ms)
    chosen = str(value_of(question, answers[question.id]))
    unsure = bool(node.unsure and confidence_of(question, answers[question.id]) < node.unsure.gte)
    taken = node.unsure.branch if node.unsure and unsure else chosen
    written = {"branch": chosen, "taken": taken, "unsure": unsure}
    return taken, _with_answers(node.as_, written, [question], answers) if node.as_ else {}


def _otherwise(node: d.Route, value: Any, frame: Frame) -> str:
    """Return the branch for a value that names none. A resumed run keeps to the one it took."""
    path, can_fall_back = node.value_path, value is None or isinstance(value, str)
    inside = frame.at("branches", node.otherwise, "body").path
    was_taken = (step.startswith(inside) for _, step in frame.context.recorded)
    if node.otherwise and (can_fall_back or any(was_taken)):
        return node.otherwise
    if not can_fall_back:
        message = f"'{path}' is of type {type_of(value)}, and names no branch."
        raise state_invalid("route_type", message, "Have an earlier step turn it into text.")
    fix = "Name a branch for that case as `otherwise`."
    if value is None:
        raise state_invalid("route_missing", f"'{path}' is absent or null.", fix)
    message = f"'{path}' names none of the branches: {', '.join(node.branches)}."
    raise state_invalid("route_unknown", message, fix)


def _keeps(keep: d.Keep | None, questions: Sequence[Question], answers: _Answers) -> bool:
    if keep is None:
        return True
    by_id = {question.id: question for question in questions}
    if question := by_id.get(keep.path):
        least = keep.gte if keep.gte is not None else 0.5 if question.kind == "boolean" else 0
        return level_of(question, answers[question.id]) >= least
    question = by_id[keep.path.removesuffix(".confidence")]
    return confidence_of(question, answers[question.id]) >= (keep.gte or 0)


def _values(questions: Sequence[Question], answers: _Answers) -> State:
    return {question.id: value_of(question, answers[question.id]) for question in questions}


def _with_answers(key: str, value: Any, questions: list[Question], answers: _Answers) -> State:
    return {key: value, f"{key}$answers": record(questions, answers)}
