"""Describes the work so far to a small model, as steps in JSON and their results. No I/O.

A CPU reads a few dozen tokens a second. So this is short, and all but its last lines stay the same
from one step to the next, which lets llama.cpp keep what it has read.
"""

import json
import shlex
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from skillyard.agent.guided import claims, programs
from skillyard.agent.guided import work as w
from skillyard.agent.guided.steps import COMPUTING, Option, closed
from skillyard.core.messages import AssistantMessage, Message, UserMessage
from skillyard.models.model import Request
from skillyard.tools.toolbox import LOAD

SYSTEM = (
    "You do the user's task one step at a time. Each reply is one step, in JSON. Follow the skill's"
    " instructions. Never count or calculate in your head. Use only facts and figures that you were"
    " shown, exactly as written. If they do not hold the answer, say so."
)
_MOST_TOKENS, _GLANCE_CHARS = 1_000, 500


def question(work: w.Work, options: Mapping[str, Option], objections: Sequence[str]) -> Request:
    """Ask for the next step. `objections` say why the earlier tries at it were turned down."""
    lines = [f'{{"{kind}": {option.hint}' for kind, option in options.items()]
    undone = [f"You have not seen all of {path}, so compute over it." for path in work.unseen[:1]]
    notes = [*(undone if COMPUTING & options.keys() else ()), *objections]
    task = [f"The task: {work.task}"] if work.steps and len(work.task) < 400 else []
    ask = "\n".join([*notes, *task, "Reply with one of:" if lines[1:] else "Reply with", *lines])
    choices = [closed({kind: option.schema}) for kind, option in options.items()]
    shared = {k: v for each in options.values() for k, v in each.schema.get("$defs", {}).items()}
    return request(work, ask, {"anyOf": choices} | ({"$defs": shared} if shared else {}))


def request(work: w.Work, ask: str, schema: dict[str, Any]) -> Request:
    messages: list[Message] = []
    for kind, run in groupby([*_messages(work), UserMessage(ask)], type):
        text = "\n\n".join(message.text for message in run)
        messages.append(UserMessage(text) if kind is UserMessage else AssistantMessage(text))
    system = "\n\n".join(filter(None, [SYSTEM, work.date, work.persona]))
    return Request(system, messages, schema=schema, max_output_tokens=_MOST_TOKENS)


def _messages(work: w.Work) -> list[Message]:
    loaded = [step.arguments.get("skill_id") for step in work.all_steps if step.tool == LOAD]
    messages: list[Message] = [
        UserMessage(f"The skill {name}:\n{_cut(text, w.MOST_SKILL_CHARS)}")
        for name, text in work.instructions.items()
        if name not in loaded
    ]
    inputs = [*[()] * len(work.turns), *work.inputs][-len(work.turns) :]
    for turn, files in zip(work.turns, inputs, strict=True):
        is_last = turn is work.turns[-1]
        lines = [work.memories if is_last else "", f"Task: {turn.task}"]
        lines += [f"Files: {shlex.join(files[:20])}"] if files else []
        lines += _missing(work) if is_last else []
        messages.append(UserMessage("\n".join(filter(None, lines))))
        for step in turn.steps:
            messages += [_said(*_spelled(step)), UserMessage(_result(step))]
        messages += [_said("answer", answer) for answer in turn.answers[-1:] if not is_last]
        messages += [UserMessage(objection) for objection in turn.answers if is_last]
    return messages


def _missing(work: w.Work) -> list[str]:
    known = " ".join([*work.given, *claims.files_to_make(work.task)])
    return [f"There is no file {n}." for n in claims.file_names(work.task) if n not in known]


def _said(kind: str, value: Any) -> AssistantMessage:
    return AssistantMessage(json.dumps({kind: value}, ensure_ascii=False))


def _spelled(step: w.Step) -> tuple[str, Any]:
    """Return a call as the step that the model took."""
    if computed := programs.step_of(step.command):
        return computed
    return {
        LOAD: ("skill", step.arguments.get("skill_id")),
        w.REFERENCE: ("read", step.arguments.get("resource_ref")),
        w.READ: ("open", step.arguments.get("path")),
        w.BASH: ("run", step.command),
        w.WRITE: ("write", step.arguments),
    }.get(step.tool, (step.tool, step.arguments))


def _result(step: w.Step) -> str:
    if step.failed:
        return f"That failed:\n{step.result[-_GLANCE_CHARS:]}"
    if step.tool == LOAD:
        return _cut(step.result, w.MOST_SKILL_CHARS)
    if step.tool in (w.BASH, w.READ) and len(step.result) > w.MOST_CHARS:
        return _cut(step.result, _GLANCE_CHARS)  # it is of no use, but for its format
    if step.tool == w.BASH:
        return f"Output:\n{step.result or '(none)'}"
    return _cut(step.result, w.MOST_CHARS)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}\n[The rest is too long to show.]"
