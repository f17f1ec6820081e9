"""Guided mode: a model too small for a free tool loop is asked three short questions instead.

Which skill? Which command? What does its output say? Each is short, since a CPU reads only a few
dozen tokens a second. The guide is itself a `Model` whose replies are ordinary tool calls, so the
loop, the ledger and the sandbox are the same as for any other model.
"""

import re
import secrets
import shlex
from collections.abc import Awaitable, Callable, Sequence
from decimal import Decimal
from typing import Any

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.messages import (
    AssistantMessage,
    Message,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
    UserMessage,
)
from skillyard.core.text import shorten
from skillyard.models.model import Model, Request
from skillyard.skills.index import Entry
from skillyard.tools.submit import SUBMIT
from skillyard.tools.toolbox import LOAD

_CANDIDATES = 4
_HAS_COMMAND = re.compile(r"```(?:ba|z)?sh|```shell|```console|\w\.(?:py|sh|m?js)\b")
_FILE_LIST = re.compile(r"\n\nFiles of this skill, .*\Z")
_FIGURE = re.compile(r"(?:(?<![\w-])-)?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?|[$€£¥%]")
_LIST_NUMBER = re.compile(r"^ *\d{1,2}[.)] (?=\S)", re.MULTILINE)
_NOTE = re.compile(r"^(?:note|warning): *(.+)", re.MULTILINE | re.IGNORECASE)
_SILENT = "The command succeeded, and printed nothing."
_STRONGER = "Try again in other words, or name a stronger model with -m."
_NO_SKILL = "none"
_MOST_CHARS = 5_000
"""The limit on each text in a question, so that any question fits a window of 8,192 tokens."""
_CUT = "\n[The rest is not shown.]"
_EXAMPLES = (
    UserMessage(
        "Instructions:\n```bash\npython scripts/inspect.py INPUT.png\n```\n\n"
        "Task: How wide is my photo?\nFiles: 'my cat.jpg'"
    ),
    AssistantMessage("""{"command": "python scripts/inspect.py 'my cat.jpg'"}"""),
    UserMessage(
        "Instructions:\nRun `sh tools/trim.sh <audio> --seconds <n>`.\n\n"
        "Task: Keep the first 30 seconds\nFiles: talk.wav"
    ),
    AssistantMessage('{"command": "sh tools/trim.sh talk.wav --seconds 30"}'),
)
"""Without these, the model leaves a placeholder as it is, or makes up a script's name."""

_OnText = Callable[[str], None]


class Brief(msgspec.Struct, frozen=True):
    """The parts of a turn's opening message. Each question uses only those that it needs."""

    task: str
    files: Sequence[str]
    candidates: Sequence[Entry]
    instructions: str | None
    """The instructions of the skill that the user chose, if any."""
    persona: str = ""
    notes: str = ""
    """A bot's memories. They and its `persona` are used only when no command is run."""


class Guide:
    def __init__(self, model: Model, brief: Brief, warn: Callable[[str], Awaitable[None]]) -> None:
        self.name = model.name
        self._model, self._brief, self._warn = model, brief, warn

    async def respond(self, request: Request, on_text: _OnText) -> AssistantMessage:
        submit = next((spec for spec in request.tools if spec.name == SUBMIT), None)
        reply = await self._next_step(request, on_text)
        if reply.calls or submit is None:
            return reply
        filled = await self._ask(_result_question(self._brief.task, reply.text, submit))
        call = ToolCall(f"call_{secrets.token_hex(8)}", SUBMIT, filled.text)
        return AssistantMessage(calls=(call,), usage=reply.usage + filled.usage)

    async def _next_step(self, request: Request, on_text: _OnText) -> AssistantMessage:
        """Choose the next step from the history alone, so that a resumed run takes the same one."""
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

        loaded = reads.get(LOAD)
        instructions = loaded.text if loaded else brief.instructions
        # Shown a list of the skill's files, this model runs whichever has the most fitting name.
        instructions = _FILE_LIST.sub("", instructions or "")
        spent = Usage()
        if not steps and not instructions and brief.candidates and LOAD in tools:
            question = _skill_question(brief.task, brief.files, brief.candidates[:_CANDIDATES])
            reply, name = await self._ask_for("skill", question)
            if name != _NO_SKILL:
                return _calling(reply, LOAD, skill_id=name)
            spent = reply.usage
        if instructions and "bash" in tools and _HAS_COMMAND.search(instructions):
            failure = [(call.arguments, result.text) for call, result in commands]
            question = _command_question(brief.task, brief.files, instructions, failure)
            reply, command = await self._ask_for("command", question)
            return _calling(reply, "bash", command=_with_quoted(brief.files, command))
        if brief.files and "read_file" in tools and "read_file" not in reads:
            return _calling(AssistantMessage(usage=spent), "read_file", path=brief.files[0])
        file = reads["read_file"].text if "read_file" in reads else ""
        system = "\n\n".join(filter(None, [brief.persona, instructions]))
        reply = await self._ask(_direct_question(brief.task, system, file, brief.notes), on_text)
        if file and _has_new_figure(reply.text, brief.task, file, brief.notes):
            await self._warn("The answer has figures that are not in the file. Check them.")
        return msgspec.structs.replace(reply, usage=reply.usage + spent)

    async def _answer(self, result: ToolResult, on_text: _OnText) -> AssistantMessage:
        """Word a command's output, and check that first: the model garbles figures and caveats."""
        output = result.text.removesuffix("[exit code 0]").strip()
        if not output:
            on_text(_SILENT)
            return AssistantMessage(_SILENT)
        reply = await self._ask(_answer_question(self._brief.task, output))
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

    async def _ask(self, question: Request, on_text: _OnText = lambda _: None) -> AssistantMessage:
        if _CUT in question.system or _CUT in question.messages[-1].text:
            await self._warn(
                f"The local model was shown only the first {_MOST_CHARS:,} characters of a"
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
        reply = await self._ask(question)
        try:
            return reply, msgspec.json.decode(reply.text, type=dict[str, str])[field]
        except (msgspec.DecodeError, KeyError):
            message = f"The local model did not come up with a {field}."
            raise SkillyardError("model_failed", message, _STRONGER) from None


def _with_quoted(files: Sequence[str], command: str) -> str:
    """Quote file names such as 'Q3 budget.csv', which the model always leaves bare."""
    for file in sorted(files, key=len, reverse=True):
        if file in command:
            bare_or_quoted = rf"""(?<![^\s=<])({re.escape(file)})(?!\S)|"[^"]*"|'[^']*'"""
            command = re.sub(bare_or_quoted, lambda m: shlex.quote(m[1]) if m[1] else m[0], command)
    return command


def _has_new_figure(answer: str, *sources: str) -> bool:
    return not _figures(_LIST_NUMBER.sub("", answer)) <= _figures("\n".join(sources))


def _figures(text: str) -> set[Decimal | str]:
    """Return a text's numbers by value, so that 1,419 equals 1419.00, and its unit signs."""
    return {
        Decimal(figure.replace(",", "")) if figure[-1].isdigit() else figure
        for figure in _FIGURE.findall(text)
    }


def _calling(reply: AssistantMessage, tool: str, **arguments: Any) -> AssistantMessage:
    call = ToolCall(f"call_{secrets.token_hex(8)}", tool, msgspec.json.encode(arguments).decode())
    return AssistantMessage(calls=(call,), usage=reply.usage)


def _steps(messages: Sequence[Message]) -> list[tuple[ToolCall, ToolResult]]:
    """Return this turn's calls with their results. The guide makes one call in each round."""
    start = max(at for at, message in enumerate(messages) if isinstance(message, UserMessage))
    turn = messages[start + 1 :]
    calls = [message.calls[0] for message in turn if isinstance(message, AssistantMessage)]
    return list(zip(calls, (m for m in turn if isinstance(m, ToolResult)), strict=True))


def _skill_question(task: str, files: Sequence[str], candidates: Sequence[Entry]) -> Request:
    names = [entry.name for entry in candidates]
    lines = [f"- {entry.name}: {shorten(entry.description, 300)}" for entry in candidates]
    if not files:
        names.append(_NO_SKILL)
        lines.append(f"- {_NO_SKILL}: Any other question or task.")
    return _request(
        'Choose the skill that fits the task. Reply as {"skill": "name"}.',
        ["Skills:\n" + "\n".join(lines), _task(task, files)],
        {"skill": {"enum": names}},
    )


def _command_question(
    task: str, files: Sequence[str], instructions: str, failures: Sequence[tuple[str, str]]
) -> Request:
    tried = [f"This failed: {call}\n{output[-600:]}\nCorrect it." for call, output in failures]
    question = _request(
        "Copy the shell command from the instructions, and put the real file names and values in"
        ' place of its placeholders. Reply as {"command": "..."}.',
        [f"Instructions:\n{_cut(instructions)}", _task(task, files), *tried],
        {"command": {"type": "string"}},
    )
    return msgspec.structs.replace(question, messages=[*_EXAMPLES, *question.messages])


def _answer_question(task: str, output: str) -> Request:
    return _request(
        "A program has done the user's task. Tell the user what it found, briefly. Use only the"
        " facts and figures in its output, exactly as written.",
        [f"Task: {_cut(task)}", f"Output:\n{_cut(output)}"],
    )


def _direct_question(task: str, instructions: str, file: str, notes: str) -> Request:
    system = _cut(instructions) or "You are a helpful assistant. Answer briefly."
    return _request(system, [_cut(notes), _cut(file), _cut(task)])


def _result_question(task: str, answer: str, submit: ToolSpec) -> Request:
    question = _request(
        'Give the answer to the task as JSON. Reply as {"value": ...}.',
        [f"Task: {_cut(task)}", f"Answer:\n{_cut(answer)}"],
    )
    return msgspec.structs.replace(question, schema=submit.parameters)


def _cut(text: str) -> str:
    return text if len(text) <= _MOST_CHARS else text[:_MOST_CHARS] + _CUT


def _task(task: str, files: Sequence[str]) -> str:
    listed = f"\nFiles: {shlex.join(files[:20])}" if files else ""
    return f"Task: {_cut(task)}{listed}"


def _request(system: str, parts: list[str], fields: dict[str, Any] | None = None) -> Request:
    schema = fields and {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }
    message = UserMessage("\n\n".join(filter(None, parts)))
    return Request(system, [message], schema=schema, max_output_tokens=400)
