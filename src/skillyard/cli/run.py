"""`skillyard run`."""

import select
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from skillyard.cli import options, terminal
from skillyard.cli.presenter import Presenter
from skillyard.core.errors import bad_input
from skillyard.core.json_text import load_json
from skillyard.core.limits import format_size
from skillyard.core.settings import Settings, with_model
from skillyard.core.text import decode
from skillyard.models.connect import check, is_local, key_hint, model_choice, pending_download
from skillyard.runtime.api import Skillyard

TURN = options.group(
    options.FILES,
    click.option("--session", metavar="ID", help="Go on with this session."),
    click.option(
        "-c",
        "--continue",
        "latest",
        is_flag=True,
        help="Go on with this project's last session.",
    ),
    click.option("--bot", metavar="NAME", help="Run as this bot, with its memory and workspace."),
    click.option(
        "--schema",
        type=click.File("rb"),
        metavar="FILE",
        help="A JSON Schema that the result must fit.",
    ),
    options.many(
        "--skill",
        "skills",
        metavar="NAME[@DIGEST]",
        help="Load this skill before the model starts.",
    ),
    options.RESTRICTIONS,
    options.MODEL,
    options.SKILLS,
    options.SANDBOX,
    click.option("-y", "--yes", is_flag=True, help="Download the local model without asking."),
)


@click.command()
@click.argument("prompt", required=False, default="")
@TURN
@options.JSON
@options.JSONL
def run(prompt: str, yes: bool, as_json: bool, jsonl: bool, **given: Any) -> int:
    """Do a task with the skill that fits it.

    Prints the answer, and delivers the files that were made. Piped input is added to PROMPT.

    \b
      skillyard run "Give me a report on this table" -f sales.csv
    """
    yard, task = open_turn(given)
    prompt, piped_files = with_piped_input(prompt, yard.settings)
    task["files"] = [*task["files"], *piped_files]
    if not prompt.strip():
        raise click.UsageError("There is no task. Give a PROMPT, or pipe one in.")
    introduce_model(settings_for(yard, task), yes)
    presenter = Presenter(yard, as_json, jsonl)
    return presenter.follow(lambda show: yard.run(prompt, **task, on_event=show))


def open_turn(given: dict[str, Any]) -> tuple[Skillyard, dict[str, Any]]:
    """The Skillyard that the options of `TURN` describe, and the options for its `run`."""
    names = ("files", "skills", "out", "workspace", "session", "bot")
    task = {name: given.pop(name) for name in names} | {"model": given["model"]}
    latest, schema = given.pop("latest"), given.pop("schema")
    yard = options.open_yard(given)
    if latest and task["session"]:
        raise click.UsageError("Give either -c or --session.")
    if latest:
        managed = yard.bots.show()
        bot = task["bot"] or (managed.name if managed.managed else "")
        sessions = yard.sessions.list(limit=1, here=True, bot=bot)
        if not sessions:
            message = f"This project has no session{bot and f' of {bot!r}'} to go on with."
            raise bad_input("session_not_found", message, "Leave out -c.")
        task["session"] = sessions[0].session_id
    if schema:
        limits = yard.settings.limits
        text = decode(schema.read(limits.parse_bytes + 1)) or ""
        task["schema"] = load_json(text, limits, f"The schema in {schema.name}")
        if not isinstance(task["schema"], dict):
            raise bad_input("schema_invalid", f"{schema.name} is no JSON object.", "Give a schema.")
    return yard, task


def settings_for(yard: Skillyard, task: dict[str, Any]) -> Settings:
    """With the model that the task's bot chooses, if it does."""
    name = yard.sessions.show(task["session"]).bot if task.get("session") else task.get("bot")
    bot = yard.bots.show(name)
    if bot.model and (name or bot.managed) and not task.get("model"):
        return with_model(yard.settings, bot.model)
    return yard.settings


def introduce_model(settings: Settings, yes: bool) -> None:
    choice = model_choice(settings)
    check(choice)
    if is_local(choice) and (hint := key_hint()):
        terminal.note(hint, dim=True)
    if size := pending_download(choice):
        terminal.note(f"The local model needs a download of {format_size(size)}, once.")
        if terminal.is_interactive() and not yes and not click.confirm("Go on?", True, err=True):
            raise click.UsageError("Nothing was downloaded. Name another model with -m.")


def with_piped_input(prompt: str, settings: Settings) -> tuple[str, list[Path]]:
    """Short text joins the prompt. Anything else becomes a file in the workspace."""
    if not sys.stdin or sys.stdin.isatty():
        return prompt, []
    if not select.select([sys.stdin], [], [], 2)[0]:
        terminal.note("Waiting for piped input. If there is none, add </dev/null.", dim=True)
    start = sys.stdin.buffer.read(settings.limits.shown_bytes + 1)
    text = decode(start)
    if text is not None and len(start) <= settings.limits.shown_bytes:
        return "\n\n".join(filter(None, [prompt, text.strip("\r\n")])), []
    folder = click.get_current_context().with_resource(tempfile.TemporaryDirectory())
    path = Path(folder, "stdin.bin" if text is None else "stdin.txt")
    with path.open("wb") as file:
        file.write(start)
        file.writelines(iter(lambda: sys.stdin.buffer.read(1 << 20), b""))
    return prompt or f"Do what {path.name} asks.", [path]
