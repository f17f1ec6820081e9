"""Decides which steps make sense now, and turns the one that the model takes into a tool call."""

import re
import shlex
from collections.abc import Collection
from typing import Any, NamedTuple

from skillyard.agent.guided import claims, programs
from skillyard.agent.guided.work import BASH, MOST_CHARS, READ, REFERENCE, WRITE, Step, Work
from skillyard.core.text import shorten
from skillyard.tools.toolbox import LOAD

NO_SKILL = {
    "small-talk": "Greet, chat, joke, write a poem or do arithmetic.",
    "read-prose": "Find out what a letter, notes or other prose says, or rewrite it.",
    "follow-up": "Go on with what was said and done above.",
}
"""Choices that mean "no skill". If "none" is offered, the model nearly always takes it."""
COMPUTING = {"python", "expression"}
_TEXT = {"type": "string"}
_CANDIDATES, _MOST_LISTED, _MOST_OPENED = 4, 30, 4
_CLEAR, _CLOSE = 2.0, 0.45
"""The least score that is no chance match, and the share of the best score that a rival needs."""
_GLANCE_BYTES, _GLANCE_LINES = 600, 4

Call = tuple[str, dict[str, Any]]


class Option(NamedTuple):
    """A kind of step: the schema of its value, and the words that offer it."""

    schema: dict[str, Any]
    hint: str


RUN_AGAIN = Option(_TEXT, '"COMMAND"} with the command of the skill, for what is still missing')


def has_script(work: Work) -> bool:
    return bool(_scripts(work))


def skill_options(work: Work, tools: Collection[str]) -> dict[str, Option]:
    """Offer the best matches for a turn that has no skill yet. It is a question of its own."""
    if work.steps or work.skill or LOAD not in tools or not work.candidates:
        return {}
    best = work.candidates[0][1]
    listed = {
        entry.name: shorten(entry.description, 220)
        for entry, strength in work.candidates[:_CANDIDATES]
        if strength >= _CLOSE * best
    }
    if best < _CLEAR:
        other = "read-prose" if work.given else "follow-up" if work.turns[1:] else "small-talk"
        listed[other] = NO_SKILL[other]
    lines = [f"- {name}: {description}" for name, description in listed.items()]
    ask = f"Which skill would know most about this? {shorten(work.task, 200)}"
    hint = "\n".join(['"NAME"}. The skills:', *lines, ask])
    return {"skill": Option({"enum": list(listed)}, hint)}


def first_look(work: Work, tools: Collection[str]) -> Call | None:
    """Open a given file: whole if it is short, or else just enough to show its format."""
    if READ not in tools or (has_script(work) and BASH in tools and not _commands(work)):
        return None
    opened = [step.arguments.get("path") for step in work.steps if step.tool == READ]
    for path in work.unseen[: max(0, _MOST_OPENED - len(opened))]:
        if path not in opened:
            most = _GLANCE_BYTES if has_script(work) else MOST_CHARS
            is_short = (work.size_of(path) or 0) <= most
            is_whole = is_short or claims.is_kind(path, claims.BINARY)
            return READ, {"path": path} | ({} if is_whole else {"limit": _GLANCE_LINES})
    return None


def options(work: Work, tools: Collection[str]) -> dict[str, Option]:
    """Offer each kind of step that can help, and `answer` only once nothing is left undone."""
    offered: dict[str, Option] = {}
    references = list(_references(work)) if REFERENCE in tools else []
    if references:
        hint = f'"PATH"}} to read one of: {", ".join(references)}'
        offered["read"] = Option({"enum": references}, hint)
        if _must_read(work):
            return offered
    if BASH in tools:
        if _scripts(work) and not _commands(work):
            values = shlex.join(work.given[:3]) or "the task's values"
            hint = f'"COMMAND"}} with the first command of the skill, and {values} in it'
            return {"run": Option(_TEXT, hint)}
        offered |= _command_options(work)
    offered |= _others(work, tools)
    if work.unseen or _is_midway(work):
        return offered
    texts = [path for path in work.unwritten if not claims.is_kind(path, claims.BINARY)]
    if WRITE in tools and (texts or _may_write(work)):
        file = {"path": {"enum": texts} if texts else _TEXT, "text": _TEXT}
        hint = f'{{"path": "{texts[0] if texts else "PATH"}", "text": "..."}}}} to write the file'
        offered["write"] = Option(closed(file), hint)
    if not work.unwritten:
        offered["answer"] = Option(_TEXT, '"..."} to tell the user the result, briefly')
        if _has_delivered(work):
            return {"answer": offered["answer"]}
    return offered


def closed(properties: dict[str, Any]) -> dict[str, Any]:
    """Return the schema of an object with exactly these properties."""
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return schema | {"additionalProperties": False}


def call_for(work: Work, kind: str, value: Any) -> Call:
    match kind:
        case "skill":
            return LOAD, {"skill_id": value}
        case "read":
            return REFERENCE, {"skill_id": _references(work)[value], "resource_ref": value}
        case "open":
            return READ, {"path": value}
        case "run":
            return BASH, {"command": _with_quoted(work.given, value)}
        case "python":
            return BASH, {"command": programs.for_code(value)}
        case "expression" if loaded := _loaded(work):
            return BASH, {"command": programs.for_expression(value, *loaded)}
        case "search":
            return BASH, {"command": f"grep -i -- {value} {shlex.quote(work.unseen[0])}"}
        case "write":
            return WRITE, value
    return kind, value


def _command_options(work: Work) -> dict[str, Option]:
    offered = {"run": Option(_TEXT, '"COMMAND"} to run a shell command')}
    if later := _scripts(work, unused=True):
        offered["run"] = Option(_TEXT, f'"COMMAND"}} to go on with {", ".join(later[:3])}')
    elif work.unseen and claims.is_kind(work.unseen[0], "txt md"):
        searched = " ".join(step.command for step in work.steps)
        words = [w for w in re.findall(r"\w{3,}", work.task) if f"-- {w} " not in searched]
        hint = '"WORD"} to find the lines that have the rarest word of the task'
        offered = {"search": Option({"enum": words[:_MOST_LISTED]}, hint)} if words else offered
    if loaded := _loaded(work):
        path, loader = loaded
        hint = f'"..."}} to compute with one Python expression. `{loader.name}` is {path}, as '
        return offered | {"expression": Option(_TEXT, hint + loader.meaning)}
    hint = '"CODE"} with a short Python program that does the work and prints the result'
    return offered | {"python": Option(_TEXT, hint)}


def _loaded(work: Work) -> tuple[str, programs.Loader] | None:
    """Return the one file that a question is about, if it can be loaded for the model."""
    files = work.given or [path for paths in work.inputs for path in paths][-1:]
    loader = programs.LOADERS.get(files[0].rpartition(".")[2].lower()) if len(files) == 1 else None
    is_to_make = work.unwritten and (work.unseen or not claims.is_kind(work.unwritten[0], "md txt"))
    return (files[0], loader) if loader and not is_to_make else None


def ignores_file(work: Work, kind: str, value: Any) -> bool:
    """Whether a step is an expression that does not use the file that was loaded for it."""
    loaded = _loaded(work)
    return kind == "expression" and loaded is not None and loaded[1].name not in value


def _others(work: Work, tools: Collection[str]) -> dict[str, Option]:
    """Offer the files that can be read whole and a host's tools."""
    offered = {}
    opened = [step.arguments.get("path") for step in work.all_steps if step.tool == READ]
    known = dict.fromkeys(path for paths in [work.given, *work.inputs] for path in paths)
    short = [p for p in known if p not in opened and 0 < (work.size_of(p) or 0) <= MOST_CHARS]
    if short and READ in tools:
        offered["open"] = Option({"enum": short[:_MOST_LISTED]}, '"FILE"} to read a given file')
    for spec in work.own_tools:
        hint = f"{{{', '.join(spec.parameters.get('properties', ()))}}}}} "
        offered[spec.name] = Option(spec.parameters, hint + shorten(spec.description, 120))
    return offered


def _commands(work: Work) -> list[Step]:
    return [step for step in work.steps if step.tool == BASH]


def _scripts(work: Work, *, unused: bool = False) -> list[str]:
    """Return the scripts that the turn's skill names in its instructions."""
    instructions, ran = work.instructions.get(work.skill, ""), ""
    if unused:
        ran = " ".join(step.command for step in work.steps if not step.failed)
    scripts = [p for p in work.skill_files.get(work.skill, ()) if claims.is_kind(p, "py sh js mjs")]
    return [path for path in scripts if path in instructions and path not in ran]


def _is_midway(work: Work) -> bool:
    """Whether the last command failed and is needed, or made a file that the next one takes."""
    if not (commands := _commands(work)):
        return False
    made = set(claims.file_names(commands[-1].command)) - set(work.given)
    lines = work.instructions.get(work.skill, "").splitlines()
    later = [line for line in lines if any(each in line for each in _scripts(work, unused=True))]
    is_needed = programs.step_of(commands[-1].command) or all(step.failed for step in commands)
    has_failed = bool(_scripts(work) and commands[-1].failed and is_needed)
    return has_failed or any(made.intersection(claims.file_names(line)) for line in later)


def _references(work: Work) -> dict[str, str]:
    """Return the unread documents that the loaded skills point to, each with its skill."""
    read = [step.arguments.get("resource_ref") for step in work.all_steps if step.tool == REFERENCE]
    found = {}
    for skill, instructions in work.instructions.items():
        for path in work.skill_files.get(skill, ()):
            folder = path.rpartition("/")[0]
            is_named = path in instructions or (folder and f"{folder}/" in instructions)
            if is_named and claims.is_kind(path, claims.TEXT) and path not in [*read, "SKILL.md"]:
                found[path] = skill
    return dict(list(found.items())[:_MOST_LISTED])


def _must_read(work: Work) -> bool:
    """Whether the turn's skill is only prose, and none of its references has been read."""
    is_prose = "```" not in work.instructions.get(work.skill, "```") and not _scripts(work)
    has_read = any(step.tool == REFERENCE for step in work.steps)
    return is_prose and not has_read and work.skill in _references(work).values()


def _has_delivered(work: Work) -> bool:
    """Whether it has just written a document. If offered a command now, it would write it again."""
    written = [s.arguments["path"] for s in work.steps[-1:] if s.tool == WRITE and not s.failed]
    return any(claims.is_kind(path, claims.TEXT) for path in written) and not _scripts(work)


def _may_write(work: Work) -> bool:
    """Whether the task speaks of a file or of changing one, and none has been written."""
    if any(step.tool == WRITE and not step.failed for step in work.steps) or _scripts(work):
        return False
    return bool(re.search(r"\b(save|fix|edit|change|add|(a|to) (\w+ )?file)\b", work.task, re.I))


def _with_quoted(files: list[str], command: str) -> str:
    """Quote file names such as 'Q3 budget.csv', which the model always leaves bare."""
    for file in sorted(files, key=len, reverse=True):
        if file in command:
            bare_or_quoted = rf"""(?<![^\s=<])({re.escape(file)})(?!\S)|"[^"]*"|'[^']*'"""
            command = re.sub(bare_or_quoted, lambda m: shlex.quote(m[1]) if m[1] else m[0], command)
    return command
