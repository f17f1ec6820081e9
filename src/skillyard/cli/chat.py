"""`skillyard chat`: a conversation in which each line is a turn or a /command."""

import difflib
import itertools
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from typing import Any

import click

from skillyard.cli import changes, options, process, questions, terminal
from skillyard.cli.first_run import offer_models
from skillyard.cli.presenter import Presenter, TextStream, Watcher
from skillyard.cli.trust import asker
from skillyard.cli.turn import TURN, introduce_model, open_turn
from skillyard.core.errors import Failure, SkillyardError, bad_input
from skillyard.core.limits import Limits
from skillyard.core.results import RunResult

_COMMANDS = {
    "new": "Start a new session.",
    "diff": "Show what the last turn changed in the --workspace.",
    "undo": "Undo those changes. Repeat it to go back further.",
    "model": "Show the model. With NAME [BASE_URL], change it.",
    "resume": "Continue a turn that an outage interrupted, with the current model.",
    "help": "Show the commands.",
    "exit": "Leave the chat. Ctrl-D does too.",
}
_UNDO_HINT = "/diff shows them, and /undo puts them back."
_OUTAGE_HINT = "Here, /resume goes on, after /model if you want another. A new turn cancels it."


@click.command()
@click.argument("prompt", required=False, default="")
@TURN
@options.EPHEMERAL
@options.QUESTIONS
@options.JSON_OR_JSONL
def chat(prompt: str, yes: bool, as_json: bool, jsonl: bool, **given: Any) -> int:
    """Talk with a model that has your skills.

    Each line or paste is a turn of one session, and PROMPT is the first. /help lists the commands.
    """
    offer_models(given, yes, as_json, jsonl)
    talk = Chat(given | {"ask_trust": asker(yes, as_json, jsonl)}, yes, as_json, jsonl)
    try:
        # Keys that come during an answer wait, unchanged, for the next prompt.
        with questions.input_mode(lines=False) if terminal.is_interactive() else nullcontext():
            for line in itertools.chain([prompt], talk.lines()):
                if line.strip() and not talk.take(line):
                    break
                process.check_stdout()
    finally:
        if (session := talk.task["session"]) and not given["ephemeral"]:
            terminal.note(f"To go on: skillyard chat --session {session}", dim=True)
    return 0 if terminal.is_interactive() else talk.status


class Chat:
    """One conversation. `task` has the next turn's options, and `status` the last exit status."""

    def __init__(self, given: dict[str, Any], yes: bool, as_json: bool, jsonl: bool) -> None:
        yard, self.task = open_turn(given)
        self._yard = yard.with_open_session()
        self._given, self._yes, self._as_json, self._jsonl = given, yes, as_json, jsonl
        self._opening_skills = self.task["skills"]
        self._undone: set[str] = set()
        self.status = 0
        self._check_task()
        introduce_model(self._yard.settings_for(**self.task), yes or as_json or jsonl)

    def lines(self) -> Iterable[str]:
        if not terminal.is_interactive():
            return _piped_lines(self._yard.settings.limits)
        from skillyard.cli.line_editor import typed_lines

        terminal.note(f"Chatting with {self._model()}. /help lists the commands.", dim=True)
        return typed_lines(self._names, self._yard.redact, is_kept=not self._yard.is_ephemeral)

    def take(self, line: str) -> bool:
        """Handle one line, and return whether the chat continues."""
        try:
            match line.split() if line.startswith("/") and _is_one_line(line) else None:
                case ["/exit" | "/quit"]:
                    return False
                case ["/help" | "/"]:
                    _show_help()
                case ["/new"]:
                    self._yard.close()  # nothing that one session opened stays for the next
                    self.task |= {"session": None, "skills": self._opening_skills}
                    terminal.note("The next turn starts a new session.", dim=True)
                case ["/diff"]:
                    changes.show_diff(self._yard, self._last_turn(), self._as_json or self._jsonl)
                case ["/undo"]:
                    self._undo()
                case ["/resume"]:
                    return self._resume()
                case ["/diff" | "/undo" | "/resume" as command, *_]:
                    raise click.UsageError(f"{command} takes nothing after it.")
                case ["/model", *words] if len(words) <= 2:
                    self._change_model(*words)
                case _:
                    return self._turn(*self._prompt_and_skill(line))
        except SkillyardError as error:
            self._report(error.failure, 2 if error.bad_input else 1)
        except click.UsageError as error:
            self._report(Failure("usage", error.message, ""), 2)
        except (KeyboardInterrupt, click.Abort):
            if not terminal.is_interactive():
                raise
            terminal.note("\nStopped.", dim=True)
        return True

    def _prompt_and_skill(self, line: str) -> tuple[str, ...]:
        """Split `/SKILL TASK` into a prompt and a skill. Any other line is only a prompt.

        A `/name` that stands alone, or is close to a skill's name, is taken for a skill too. The
        user then gets an error for the typo, instead of an answer from the model.
        """
        if not (found := re.fullmatch(r"(?s)/((\w[\w.:-]*)(?:@\S+)?)(?:\s+(.*))?", line)):
            return (line,)
        reference, name, task = found.groups()
        skills = self._names().keys() - _COMMANDS
        is_mistake = (
            _is_one_line(line)
            and not os.path.exists(f"/{name}")
            and (not task or difflib.get_close_matches(name, skills, cutoff=0.8))
        )
        if name in skills or is_mistake:
            return task or f"Use the {reference} skill.", reference
        return (line,)

    def _turn(self, prompt: str, *skills: str) -> bool:
        yard = self._yard
        task: dict[str, Any] = self.task | {"skills": [*self.task["skills"], *skills]}
        return self._follow(lambda show: yard.run(prompt, **task, on_event=show))

    def _resume(self) -> bool:
        runs, session = self._yard.runs, self.task["session"]
        if not (found := session and runs.list(session=session, status="interrupted")):
            raise bad_input("run_not_found", "This session has no interrupted turn.", "")
        model = self._server()
        model["model"] = self._yard.settings_for(**self.task).model
        return self._follow(lambda show: runs.resume(found[0].run_id, on_event=show, **model))

    def _follow(self, run: Callable[[Watcher], RunResult]) -> bool:
        """Show a run and its result, and return whether the chat continues."""
        yard = self._yard
        presenter = Presenter(yard, self._as_json, self._jsonl, _markdown(), _UNDO_HINT)
        result = presenter.watch(run)
        self.task |= {"session": result.session_id, "files": (), "skills": ()}
        is_outage = result.status == "interrupted" and result.error
        unfinished = result.status in ("interrupted", "waiting") and not is_outage
        # Ctrl-C frees the session for the next turn. A question is kept, to be answered later.
        has_question = any(request.question for request in result.waiting)
        if unfinished and terminal.is_interactive() and not has_question:
            terminal.note()
            result, unfinished = yard.runs.cancel(result.run_id), False
        self.status = presenter.finish(result)
        if is_outage:
            terminal.note(_OUTAGE_HINT, dim=True)
        return not unfinished

    def _last_turn(self) -> str:
        """Return the id of the session's last run that was not undone here."""
        session = self.task["session"]
        limit = len(self._undone) + 1
        for run in self._yard.runs.list(session=session, limit=limit) if session else ():
            if run.run_id not in self._undone:
                return run.run_id
        if self._undone:
            raise bad_input("run_not_found", "You have undone every turn of this session.", "")
        raise bad_input("run_not_found", "This session has no earlier turn.", "")

    def _undo(self) -> None:
        run_id = self._last_turn()
        started = self._yard.runs.started(run_id)
        if started.workspace and started.settings.undo:
            self._yard.close()  # a background command could write again
        self.status = changes.undo(self._yard, run_id, self._as_json or self._jsonl)
        self._undone.add(run_id)

    def _change_model(self, name: str = "", base_url: str | None = None) -> None:
        """Switch models. The server's address and key carry over only within that server."""
        if name:
            now = self._yard.settings_for(**self.task)
            is_same = name.partition(":")[0] == now.model.partition(":")[0]
            if is_same and base_url in (None, now.base_url):
                server = self._server()
            else:
                server = {"base_url": base_url, "api_key_env": None, "headers": None}
            yard = options.open_yard(**self._given | {"model": name} | server)
            introduce_model(yard.settings, self._yes or self._as_json or self._jsonl)
            self.task["model"] = name
            self._yard.close()
            yard = self._yard.with_settings(yard.settings)
            self._yard = yard.with_questions(bool(now.questions)).with_open_session()
        terminal.note(f"The model is {self._model()}.", dim=True)

    def _server(self) -> dict[str, Any]:
        """Return the settings of the current model's server.

        The headers come from this Skillyard, since a session stores only their names.
        """
        now = self._yard.settings_for(**self.task)
        headers = self._yard.settings.headers if now.headers else None
        return {"base_url": now.base_url, "api_key_env": now.api_key_env, "headers": headers}

    def _check_task(self) -> None:
        """Refuse options now that would fail every turn."""
        for path in self.task["files"]:
            if not os.access(os.path.expanduser(path), os.R_OK):
                raise bad_input("file_not_found", f"Cannot read {path}.", "Check the path.")
        for reference in self.task["skills"]:
            self._yard.skills.show(reference.partition("@")[0])
        if self.task["session"]:
            self._yard.sessions.show(self.task["session"])

    def _model(self) -> str:
        settings = self._yard.settings_for(**self.task)
        address = (settings.base_url or "").partition("?")[0]  # a query can hold a key
        return f"{settings.model} at {address}" if address else settings.model

    def _names(self) -> dict[str, str]:
        skills = self._yard.skills.list().skills
        return {skill.name: skill.description for skill in skills} | _COMMANDS

    def _report(self, failure: Failure, status: int) -> None:
        self.status = status
        if self._as_json or self._jsonl:
            terminal.out_json({"status": "failed", "error": failure})
        else:
            terminal.fail(failure)


def _is_one_line(text: str) -> bool:
    return "\n" not in text.strip()


def _piped_lines(limits: Limits) -> Iterator[str]:
    while line := sys.stdin.buffer.readline(limits.prompt_bytes + 1):
        if len(line) > limits.prompt_bytes:
            raise limits.exceeded("prompt_bytes", "A piped line")
        try:
            yield line.decode("utf-8-sig").rstrip("\r\n")
        except UnicodeDecodeError:
            raise bad_input("prompt_invalid", "A piped line is not UTF-8.", "Convert it.") from None


def _show_help() -> None:
    skill = {"SKILL [ARGS]": "Load a skill, and give it a task. Tab completes its name."}
    for name, text in (skill | _COMMANDS).items():
        terminal.note(f"/{name:<14}{text}")
    terminal.note("Ctrl-C stops a turn. Up and Ctrl-R find earlier lines.", dim=True)


def _markdown() -> TextStream | None:
    if not terminal.is_interactive():
        return None
    from skillyard.cli.markdown import MarkdownStream

    return MarkdownStream()
