"""The guide: a `Model` that has a small one pick each step, and makes it an ordinary tool call.

It keeps no state. Each step follows from the history and the workspace, so the loop, the ledger
and the sandbox are those of any other run, and a resumed run goes on in the same way.
"""

import json
import re
import secrets
from collections.abc import Awaitable, Callable, Collection
from typing import Any

from skillyard.agent.guided import claims, programs, steps, wording
from skillyard.agent.guided.work import BASH, WRITE, Work
from skillyard.core.errors import SkillyardError
from skillyard.core.messages import NO_USAGE, AssistantMessage, ToolCall, ToolSpec
from skillyard.core.text import shorten, some_of
from skillyard.models.model import Model, Request, Warn
from skillyard.tools.submit import SUBMIT

_TRIES, _MOST_WASTED, _MOST_STEPS = 3, 4, 14
_NOTE = re.compile(r"^(?:note|warning): *(.+)", re.MULTILINE | re.IGNORECASE)
_STRONGER = "Try again in other words, or name a stronger model with -m."

Options = dict[str, steps.Option]


class Guide:
    def __init__(self, model: Model, look: Callable[[], Awaitable[Work]], warn: Warn) -> None:
        self.name = model.name
        self._model, self._look, self._warn = model, look, warn

    async def respond(self, request: Request, on_text: Callable[[str], None]) -> AssistantMessage:
        tools = {spec.name: spec for spec in request.tools}
        round_ = _Round(self._model, await self._look(), self._warn)
        step = await round_.next_step(tools)
        if isinstance(step, str):
            if SUBMIT not in tools:
                on_text(step)
                return AssistantMessage(step, usage=round_.usage)
            step = SUBMIT, await round_.as_value(step, tools[SUBMIT])
        call = ToolCall(f"call_{secrets.token_hex(8)}", step[0], json.dumps(step[1]))
        return AssistantMessage(calls=(call,), usage=round_.usage)


class _Round:
    """Asks the model as many questions as it takes to get one valid step."""

    def __init__(self, model: Model, work: Work, warn: Warn) -> None:
        self._model, self._work, self._warn = model, work, warn
        self.usage = NO_USAGE

    async def next_step(self, tools: Collection[str]) -> steps.Call | str:
        """Return a call, or the answer."""
        work = self._work
        wasted = [
            s for s in work.steps if s.failed or (s.command and not s.is_evidence and s.result)
        ]
        if len(wasted) >= _MOST_WASTED or len(work.steps) >= _MOST_STEPS:
            raise self._cannot("It did not finish in the steps that it has.")
        if options := steps.skill_options(work, tools):
            name, *rivals = options["skill"].schema["enum"]
            if rivals:
                _, name = await self._choose(options, [])
            if name not in steps.NO_SKILL and name not in work.instructions:
                return steps.call_for(work, "skill", name)
        if look := steps.first_look(work, tools):
            return look

        options, objections = steps.options(work, tools), list[str]()
        while options and len(objections) < _TRIES:
            kind, value = await self._choose(options, objections)
            if kind == "write" and objections:
                value = await self._without_new_figures(value)
            if not (objection := self._objection(kind, value)):
                return self._with_notes(value) if kind == "answer" else self._call(kind, value)
            objections.append(objection)
            options = self._narrowed(options, kind, value)
        return await self._last_output()

    async def as_value(self, answer: str, submit: ToolSpec) -> dict[str, Any]:
        shape = shorten(json.dumps(submit.parameters), 1_500)
        ask = f"Your answer: {answer}\nGive it as JSON of this schema: {shape}"
        value = await self._ask(wording.request(self._work, ask, submit.parameters))
        if new := claims.new_figures(json.dumps(value, ensure_ascii=False), self._work.evidence):
            await self._warn(f"The local model chose these figures itself: {some_of(new)}.")
        return value

    def _call(self, kind: str, value: Any) -> steps.Call:
        return steps.call_for(self._work, kind, value)

    def _objection(self, kind: str, value: Any) -> str:
        """Say why a step cannot be taken, if it cannot."""
        work = self._work
        if kind == "answer" and not value.strip():
            return "The answer was empty."
        if kind != "answer" and self._call(kind, value) in [step[:2] for step in work.steps]:
            return "You have taken that step already. Do something else."
        if value in ("COMMAND", "CODE"):
            return f"Put your own in the place of {value}."
        if kind == "python" and claims.prints_only(value):
            return "That computes nothing."
        if steps.ignores_file(work, kind, value):
            return "That does not compute anything from the file."
        if kind == "write" and work.size_of(path := value["path"]) is not None:
            is_seen = any(step.shows(path) for step in work.all_steps)
            if not is_seen:
                return f"{path} is there already, and you have not read it."
        new = work.inventions(value) if kind == "answer" else self._new_figures(kind, value)
        return f"Do not say {some_of(new)}: that is in nothing you were shown." if new else ""

    def _new_figures(self, kind: str, value: Any) -> list[str]:
        """Find made-up figures in an answer or a document. Code is not checked."""
        if kind == "write" and not claims.is_kind(value["path"], claims.CODE):
            return claims.new_figures(value["text"], self._work.evidence)
        return claims.new_figures(value, self._work.evidence) if kind == "answer" else []

    async def _without_new_figures(self, file: dict[str, str]) -> dict[str, str]:
        if not self._new_figures("write", file):
            return file
        await self._warn(f"{file['path']} has [?] where the local model made up a figure.")
        return file | {"text": claims.without_new_figures(file["text"], self._work.evidence)}

    def _narrowed(self, options: Options, kind: str, value: Any) -> Options:
        """Withdraw a refused kind of step where that helps, or a small model would repeat it."""
        work = self._work
        if kind == "python" and claims.prints_only(value) and steps.has_script(work):
            return {"run": steps.RUN_AGAIN}
        if kind not in ("answer", "write"):
            if len(options) == 1:
                return options
            return {key: option for key, option in options.items() if key != kind}
        has_computed = any(programs.step_of(s.command) and s.is_evidence for s in work.steps)
        can_compute = steps.COMPUTING & options.keys() and (kind == "answer" or bool(work.given))
        if not (can_compute and not has_computed and self._new_figures(kind, value)):
            return options
        spent = {kind, "answer", *(["run"] if any(step.command for step in work.steps) else [])}
        return {key: option for key, option in options.items() if key not in spent}

    def _with_notes(self, answer: str) -> str:
        """Add the caveats that the commands printed, which the model tends to drop."""
        printed = "\n".join(s.result for s in self._work.steps if s.tool == BASH and not s.failed)
        dropped = dict.fromkeys(n[0] for n in _NOTE.finditer(printed) if n[1] not in answer)
        return "\n".join([answer.strip(), "", *dropped]).strip()

    async def _last_output(self) -> str:
        """Answer with the last command's output, since the model gave no answer that holds."""
        work = self._work
        if work.unseen:
            raise self._cannot(f"It could not read or compute over {some_of(work.unseen)}.")
        if work.unwritten:
            raise self._cannot(f"It could not make {some_of(work.unwritten)}.")
        last = work.steps[-1] if work.steps else None
        if not (last and last.tool in (BASH, WRITE) and last.is_whole and last.is_evidence):
            raise self._cannot("It found nothing that bears out an answer.")
        await self._warn("The local model's answer did not hold, so this is its last output.")
        return claims.without_new_figures(last.result, work.evidence)

    async def _choose(self, options: Options, objections: list[str]) -> tuple[str, Any]:
        reply = await self._ask(wording.question(self._work, options, objections))
        if len(reply) != 1 or not reply.keys() <= options.keys():
            raise self._cannot("Its reply was not one of the steps.")
        return reply.popitem()

    async def _ask(self, question: Request) -> dict[str, Any]:
        try:
            reply = await self._model.respond(question, lambda _: None)
        except SkillyardError as error:
            if error.code != "context_too_long":
                raise
            # The loop would compact its own messages, which are not these.
            raise self._cannot("The task and what it has read do not fit its context.") from None
        self.usage += reply.usage
        try:
            return dict(json.loads(reply.text))
        except (ValueError, TypeError):
            raise self._cannot("It did not finish its reply.") from None

    def _cannot(self, reason: str) -> SkillyardError:
        code, message = "model_failed", f"The local model cannot do this. {reason}"
        if (taken := self._work.steps) and taken[-1].failed:
            code = "command_failed" if taken[-1].tool == BASH else "tool_failed"
            message += f" Its last step failed: {shorten(taken[-1].result[-400:], 400)}"
        return SkillyardError(code, message, _STRONGER)
