"""Guided mode: a model too small for a free tool loop is asked three short questions instead.

Which skill? Which command? What does its output say? The guide is itself a `Model`, whose replies
are ordinary tool calls, so the loop, the ledger and the sandbox are the same as for any other.
"""

import re
import secrets
import shlex
from collections.abc import Awaitable, Callable, Sequence
from decimal import Decimal
from typing import Any

import msgspec

from skillyard.agent import guided_prompts as prompts
from skillyard.core.errors import SkillyardError
from skillyard.core.messages import (
    AssistantMessage,
    Message,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)
from skillyard.core.text import shorten
from skillyard.models.model import Model, Request
from skillyard.skills.index import Entry
from skillyard.tools.submit import SUBMIT

_CANDIDATES = 4
_HAS_COMMAND = re.compile(r"```(?:ba|z)?sh|```shell|```console|\w\.(?:py|sh|m?js)\b")
_FILE_LIST = re.compile(r"\n\nFiles of this skill, .*\Z")
_FIGURE = re.compile(r"(?:(?<![\w-])-)?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?|[$€£¥%]")
_LIST_NUMBER = re.compile(r"^ *\d{1,2}[.)] (?=\S)", re.MULTILINE)
_NOTE = re.compile(r"^(?:note|warning): *(.+)", re.MULTILINE | re.IGNORECASE)
_SILENT = "The command succeeded, and printed nothing."
_STRONGER = "Try again in other words, or name a stronger model with -m."

Step = tuple[ToolCall, ToolResult]


class Brief(msgspec.Struct, frozen=True):
    """The parts of a turn's message, which the guide deals out one question at a time."""

    task: str
    files: Sequence[str]
    candidates: Sequence[Entry]
    instructions: str | None
    """Of the skill that the user chose, if any."""
    persona: str = ""
    notes: str = ""
    """A bot's prompt and memories. They go only into an answer that no command gave."""


class Guide:
    def __init__(self, model: Model, brief: Brief, warn: Callable[[str], Awaitable[None]]) -> None:
        self.name = model.name
        self._model, self._brief, self._warn = model, brief, warn

    async def respond(self, request: Request, on_text: Callable[[str], None]) -> AssistantMessage:
        submit = next((spec for spec in request.tools if spec.name == SUBMIT), None)
        reply = await self._next_step(request, on_text)
        if reply.calls or submit is None:
            return reply
        filled = await self._ask(
            prompts.result(self._brief.task, reply.text, submit), lambda _: None
        )
        call = ToolCall(f"call_{secrets.token_hex(8)}", SUBMIT, filled.text)
        return AssistantMessage(calls=(call,), usage=reply.usage + filled.usage)

    async def _next_step(
        self, request: Request, on_text: Callable[[str], None]
    ) -> AssistantMessage:
        """It follows from the history alone, so a resumed run is guided the same."""
        brief, tools = self._brief, {spec.name for spec in request.tools}
        steps = _steps(request.messages)
        commands = [step for step in steps if step[0].name == "bash"]
        reads = {call.name: result for call, result in steps if call.name != "bash"}
        if failed := next((result for result in reads.values() if result.is_error), None):
            raise SkillyardError("tool_failed", shorten(failed.text, 400), _STRONGER)

        if commands and not commands[-1][1].is_error:
            return await self._answer(commands[-1][1], on_text)
        if len(commands) > 1:  # Asked to explain a failure, this model makes up a success.
            reason = shorten(commands[-1][1].text[-400:], 400)
            raise SkillyardError("command_failed", f"The command failed twice: {reason}", _STRONGER)

        loaded = reads.get("skill_read_instructions")
        instructions = loaded.text if loaded else brief.instructions
        # Shown a list of the skill's files, this model runs whichever has the most fitting name.
        instructions = _FILE_LIST.sub("", instructions or "")
        spent = Usage()
        if (
            not steps
            and not instructions
            and brief.candidates
            and "skill_read_instructions" in tools
        ):
            question = prompts.choose(brief.task, brief.files, brief.candidates[:_CANDIDATES])
            reply, name = await self._ask_for("skill", question)
            if name != prompts.NO_SKILL:
                return _calling(reply, "skill_read_instructions", skill_id=name)
            spent = reply.usage
        if instructions and "bash" in tools and _HAS_COMMAND.search(instructions):
            failure = [(call.arguments, result.text) for call, result in commands]
            question = prompts.command(brief.task, brief.files, instructions, failure)
            reply, command = await self._ask_for("command", question)
            return _calling(reply, "bash", command=_with_quoted(brief.files, command))
        if brief.files and "read_file" in tools and "read_file" not in reads:
            return _calling(AssistantMessage(usage=spent), "read_file", path=brief.files[0])
        file = reads["read_file"].text if "read_file" in reads else ""
        system = "\n\n".join(filter(None, [brief.persona, instructions]))
        reply = await self._ask(prompts.direct(brief.task, system, file, brief.notes), on_text)
        if file and _has_new_figure(reply.text, brief.task, file, brief.notes):
            await self._warn("The answer has figures that are not in the file. Check them.")
        return msgspec.structs.replace(reply, usage=reply.usage + spent)

    async def _answer(self, result: ToolResult, on_text: Callable[[str], None]) -> AssistantMessage:
        """This model garbles figures and drops caveats, so nothing is shown until it is checked."""
        output = result.text.removesuffix("[exit code 0]").strip()
        if not output:
            on_text(_SILENT)
            return AssistantMessage(_SILENT)
        reply = await self._ask(prompts.answer(self._brief.task, output), lambda _: None)
        text = reply.text.strip()
        if not text or reply.stop != "end":
            text = output
        elif _has_new_figure(text, self._brief.task, output):
            await self._warn(
                "The local model gave a figure that the command did not print, so the answer is"
                " the command's own output."
            )
            text = output
        elif dropped := [note[0] for note in _NOTE.finditer(output) if note[1] not in text]:
            text = "\n".join([text, "", *dropped])
        on_text(text)
        return AssistantMessage(text, usage=reply.usage)

    async def _ask(self, question: Request, on_text: Callable[[str], None]) -> AssistantMessage:
        if prompts.is_cut(question):
            await self._warn(
                f"The local model was shown only the first {prompts.MOST_CHARS:,} characters of a"
                " long text. Name a stronger model with -m."
            )
        try:
            reply = await self._model.respond(question, on_text)
        except SkillyardError as error:
            if error.code != "context_too_long":
                raise
            # The question holds no history, so compacting that could not help.
            raise SkillyardError("model_failed", error.message, _STRONGER) from None
        if reply.stop == "refusal":
            raise SkillyardError("model_refused", "The model refused the task.", _STRONGER)
        return reply

    async def _ask_for(self, field: str, question: Request) -> tuple[AssistantMessage, str]:
        reply = await self._ask(question, lambda _: None)
        try:
            return reply, msgspec.json.decode(reply.text, type=dict[str, str])[field]
        except (msgspec.DecodeError, KeyError):
            message = f"The local model did not come up with a {field}."
            raise SkillyardError("model_failed", message, _STRONGER) from None


def _with_quoted(files: Sequence[str], command: str) -> str:
    """This model drops the quotes from a name such as 'Q3 budget.csv', whatever it is shown."""
    for file in sorted(files, key=len, reverse=True):
        if file in command:
            bare_or_quoted = rf"""(?<![^\s=<])({re.escape(file)})(?!\S)|"[^"]*"|'[^']*'"""
            command = re.sub(bare_or_quoted, lambda m: shlex.quote(m[1]) if m[1] else m[0], command)
    return command


def _has_new_figure(answer: str, *sources: str) -> bool:
    return not _figures(_LIST_NUMBER.sub("", answer)) <= _figures("\n".join(sources))


def _figures(text: str) -> set[Decimal | str]:
    """Numbers by value, so 1,419 is 1419.00, and the signs that give them a unit."""
    return {
        Decimal(figure.replace(",", "")) if figure[-1].isdigit() else figure
        for figure in _FIGURE.findall(text)
    }


def _calling(reply: AssistantMessage, tool: str, **arguments: Any) -> AssistantMessage:
    call = ToolCall(f"call_{secrets.token_hex(8)}", tool, msgspec.json.encode(arguments).decode())
    return AssistantMessage(calls=(call,), usage=reply.usage)


def _steps(messages: Sequence[Message]) -> list[Step]:
    """The calls of this turn so far. The guide makes one a round."""
    start = max(at for at, message in enumerate(messages) if isinstance(message, UserMessage))
    turn = messages[start + 1 :]
    calls = [message.calls[0] for message in turn if isinstance(message, AssistantMessage)]
    return list(zip(calls, (m for m in turn if isinstance(m, ToolResult)), strict=True))
