"""What a guided model has been asked, has done and has seen, read from the session's history."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from skillyard.agent.compaction import Past
from skillyard.agent.guided import claims
from skillyard.core.messages import AssistantMessage, ToolResult, ToolSpec, UserMessage
from skillyard.skills.index import Entry
from skillyard.tools.toolbox import LOAD

BASH, READ, REFERENCE, WRITE = "bash", "read_file", "skill_read_resource", "write_file"
MOST_CHARS = 6_000
"""The most of one result that the model is shown. A CPU reads that in over a minute."""
MOST_SKILL_CHARS = 10_000
_HISTORY_CHARS = 8_000
_PARTIAL = re.compile(r"\[There is more\. |\[… [^\]]* left out|which cannot be shown|^An image of")
_SIZE = re.compile(r"\AWrote \S+ \w+ to")
_FILE_LIST = re.compile(r"\n\nFiles of this skill, .*\Z")


class Step(NamedTuple):
    tool: str
    arguments: dict[str, Any]
    result: str
    failed: bool

    @property
    def command(self) -> str:
        return str(self.arguments.get("command", "")) if self.tool == BASH else ""

    @property
    def is_whole(self) -> bool:
        """Whether it succeeded, and the model is shown all that it gave."""
        return not (self.failed or len(self.result) > MOST_CHARS or _PARTIAL.search(self.result))

    def shows(self, path: str) -> bool:
        """Whether it read or wrote all of that file."""
        return self.tool in (READ, WRITE) and self.arguments.get("path") == path and self.is_whole

    @property
    def is_evidence(self) -> bool:
        """Whether an answer may rest on it. An echo of the model's own words is no evidence."""
        may_be_chance = len(self.result) < 5 and re.search(r"\w\.\w", self.command)
        is_echo = bool(self.command) and self.result in self.command and not may_be_chance
        if self.tool in (BASH, READ):
            return self.is_whole and not is_echo
        return not self.failed


class Turn(NamedTuple):
    task: str
    steps: list[Step]
    answers: list[str]


@dataclass(frozen=True)
class Work:
    past: Past
    inputs: Sequence[Sequence[str]]
    """The files that were given with each turn so far."""
    size_of: Callable[[str], int | None]
    """Gives the size of a file of the workspace, or None if it is not there."""
    candidates: Sequence[tuple[Entry, float]]
    """The skills that match the task, best first. A rare word in common is worth about 1."""
    skill_files: Mapping[str, Sequence[str]]
    own_tools: Sequence[ToolSpec]
    """The host's tools, and a bot's."""
    persona: str
    memories: str

    @cached_property
    def turns(self) -> list[Turn]:
        """This turn, after as many of those before it as there is room for."""
        turns: list[Turn] = []
        calls = {}
        for at, message in enumerate(self.past.messages):
            match message:
                case UserMessage() if at in self.past.words:
                    turns.append(Turn(self.past.words[at], [], []))
                case UserMessage(text=objection):
                    turns[-1].answers.append(objection)
                case AssistantMessage(calls=(), text=answer):
                    turns[-1].answers.append(answer)
                case AssistantMessage():
                    calls = {call.id: call for call in message.calls}
                case ToolResult(call_id=key, text=text, is_error=failed):
                    text = _FILE_LIST.sub("", text).removesuffix("[exit code 0]").strip()
                    call = calls[key]
                    if call.name == WRITE and not failed:  # or it reports the size as a result
                        text = _SIZE.sub("Wrote", text)
                    turns[-1].steps.append(Step(call.name, _parsed(call.arguments), text, failed))
        while len(repr(turns[:-1])) > _HISTORY_CHARS:
            del turns[0]
        return turns

    @property
    def date(self) -> str:
        return self.past.standing.get("date", "")

    @property
    def task(self) -> str:
        return self.turns[-1].task

    @property
    def steps(self) -> list[Step]:
        """The steps of this turn."""
        return self.turns[-1].steps

    @cached_property
    def all_steps(self) -> list[Step]:
        return [step for turn in self.turns for step in turn.steps]

    @cached_property
    def instructions(self) -> dict[str, str]:
        """Each loaded skill's text, less its list of files: a small model would run any of them."""
        return {name: _FILE_LIST.sub("", text) for name, text in self.past.instructions.items()}

    @cached_property
    def skill(self) -> str:
        """The skill that was loaded last for this turn, if any."""
        loads = [each for each in self.steps if each.tool == LOAD and not each.failed]
        names = [each.arguments["skill_id"] for each in loads]
        return next(reversed(names or (self.instructions if len(self.inputs) == 1 else ())), "")

    @cached_property
    def given(self) -> list[str]:
        """The files that this turn is about: those given with it, and those that it names."""
        named = [name for name in claims.file_names(self.task) if self.size_of(name) is not None]
        return list(dict.fromkeys([*self.inputs[-1], *named]))

    @cached_property
    def unseen(self) -> list[str]:
        """The given files that the model has neither read whole nor run a command on."""
        return [path for path in self.given if not any(_covers(s, path) for s in self.steps)]

    @cached_property
    def unwritten(self) -> list[str]:
        """The files that the task asks for, or else its skill, and that have not been made."""
        wanted = claims.files_to_make(self.task)
        instructions = self.instructions.get(self.skill, "")
        is_job = claims.asks_to_make(self.task) or "?" not in self.task
        if instructions and is_job and not wanted and "```" not in instructions:
            named = set(claims.files_to_make(instructions)) - set(self.skill_files[self.skill])
            wanted = list(named) if len(named) == 1 else []
        return [path for path in wanted if path not in self.inputs[-1] and not self._made(path)]

    @cached_property
    def evidence(self) -> str:
        """All that an answer may take its figures and names from."""
        tasks = [turn.task for turn in self.turns]
        files = [path for paths in self.inputs for path in paths]
        skills = [f"{name} {text[:MOST_SKILL_CHARS]}" for name, text in self.instructions.items()]
        shown = "\n".join([self.persona, self.memories, self.date, *tasks, *files, *skills])
        for step in self.all_steps:
            if step.is_evidence:
                shown += "\n" + claims.without_echoes(step.result[:MOST_CHARS], step.command, shown)
        return shown

    def inventions(self, answer: str) -> list[str]:
        """Return the figures, files and names in an answer that rest on nothing."""
        said = [self.task, *(step.result for step in self.all_steps if step.tool != LOAD)]
        real = " ".join([*said, *(" ".join(each) for each in self.skill_files.values())])
        files = [n for n in claims.file_names(answer) if self.size_of(n) is None and n not in real]
        names = claims.new_names(answer, self.evidence) if self.all_steps or self.skill else []
        return [*claims.new_figures(answer, self.evidence), *files, *names]

    def _made(self, path: str) -> bool:
        has_acted = any(step.tool in (BASH, WRITE) and not step.failed for step in self.steps)
        return has_acted and self.size_of(path) is not None


def _covers(step: Step, path: str) -> bool:
    if step.tool != BASH:
        return step.shows(path)
    command, file = step.command.replace("\\ ", " "), PurePosixPath(path)
    spellings = [file.name, f"*{file.suffix}", *file.parts[:-1]]
    is_glance = re.match(r"(ls|head|stat|file|echo) [^|;&]*\Z", command)
    return step.is_evidence and not is_glance and any(each in command for each in spellings)


def _parsed(arguments: str) -> dict[str, Any]:
    """Parse a call's arguments. Another model may have written them, so they may be anything."""
    try:
        parsed = json.loads(arguments)
    except ValueError:
        return {}
    return parsed if isinstance(parsed, dict) else {}
