"""The questions of guided mode. Each is short: a CPU reads a few dozen tokens a second."""

import shlex
from collections.abc import Sequence
from typing import Any

import msgspec

from skillyard.core.messages import AssistantMessage, ToolSpec, UserMessage
from skillyard.core.text import shorten
from skillyard.models.model import Request
from skillyard.skills.index import Entry

NO_SKILL = "none"
MOST_CHARS = 5_000
"""Of each text in a question, so that any question fits a window of 8,192 tokens."""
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


def choose(task: str, files: Sequence[str], candidates: Sequence[Entry]) -> Request:
    names = [entry.name for entry in candidates]
    lines = [f"- {entry.name}: {shorten(entry.description, 300)}" for entry in candidates]
    if not files:
        names.append(NO_SKILL)
        lines.append(f"- {NO_SKILL}: Any other question or task.")
    return _request(
        'Choose the skill that fits the task. Reply as {"skill": "name"}.',
        ["Skills:\n" + "\n".join(lines), _task(task, files)],
        {"skill": {"enum": names}},
    )


def command(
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


def answer(task: str, output: str) -> Request:
    return _request(
        "A program has done the user's task. Tell the user what it found, briefly. Use only the"
        " facts and figures in its output, exactly as written.",
        [f"Task: {_cut(task)}", f"Output:\n{_cut(output)}"],
    )


def direct(task: str, instructions: str, file: str, notes: str = "") -> Request:
    system = _cut(instructions) or "You are a helpful assistant. Answer briefly."
    return _request(system, [_cut(notes), _cut(file), _cut(task)])


def result(task: str, answer: str, submit: ToolSpec) -> Request:
    question = _request(
        'Give the answer to the task as JSON. Reply as {"value": ...}.',
        [f"Task: {_cut(task)}", f"Answer:\n{_cut(answer)}"],
    )
    return msgspec.structs.replace(question, schema=submit.parameters)


def is_cut(question: Request) -> bool:
    return any(_CUT in text for text in (question.system, question.messages[-1].text))


def _cut(text: str) -> str:
    return text if len(text) <= MOST_CHARS else text[:MOST_CHARS] + _CUT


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
