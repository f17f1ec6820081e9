"""What the commands that give a model a task share: its options, its model and piped input."""

import select
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from skillyard.api.yard import Skillyard
from skillyard.cli import options, questions, terminal
from skillyard.core.errors import bad_input
from skillyard.core.limits import MIB, format_size
from skillyard.core.settings import Settings
from skillyard.core.text import decode, encoding_note, encoding_of
from skillyard.models.connect import check, is_local, key_hint, model_choice, pending_download

TURN = options.group(
    options.FILES,
    click.option(
        "--session",
        metavar="ID",
        shell_complete=options.completing("session"),
        help="Continue this session.",
    ),
    click.option(
        "-c", "--continue", "latest", is_flag=True, help="Continue this project's last session."
    ),
    options.bot("Run as this bot, with its memory and workspace."),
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
        shell_complete=options.completing("skill"),
        help="Load this skill before the model starts.",
    ),
    options.SYSTEM,
    options.METADATA,
    options.RESTRICTIONS,
    options.MODEL,
    options.SKILLS,
    options.SANDBOX,
    options.YES,
)


def with_questions_if(is_present: bool, yard: Skillyard) -> Skillyard:
    """Let the model ask questions if a person is present, unless a setting says otherwise."""
    return yard.with_questions(True) if is_present and yard.settings.questions is None else yard


def open_turn(given: dict[str, Any]) -> tuple[Skillyard, dict[str, Any]]:
    """Turn the options of `TURN` into a Skillyard, and the options for its `run`."""
    task = options.take(given, "files", "skills", "out", "workspace", "session", "bot", "metadata")
    task["model"] = given["model"]
    latest, schema = given.pop("latest"), given.pop("schema")
    if given.get("ephemeral") and (latest or task["session"] or task["bot"]):
        raise click.UsageError("--ephemeral keeps nothing, so it takes no --session, -c or --bot.")
    yard = with_questions_if(bool(given.get("ask_trust")), options.open_yard(**given))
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
        from skillyard.workflows.loading import from_bytes

        limits = yard.settings.limits
        content = schema.read(limits.parse_bytes + 1)
        task["schema"] = from_bytes(content, limits, "schema", schema.name).data
        if not isinstance(task["schema"], dict):
            raise bad_input("schema_invalid", f"{schema.name} is no JSON object.", "Give a schema.")
    return yard, task


def introduce_model(settings: Settings, yes: bool) -> None:
    """Check the model's settings, and ask before a download of the local model."""
    choice = model_choice(settings)
    check(choice)
    if is_local(choice) and (hint := key_hint()):
        terminal.note(hint, dim=True)
    confirm_download(settings, yes)


def confirm_download(settings: Settings, yes: bool) -> None:
    if size := pending_download(model_choice(settings)):
        terminal.note(f"The local model needs a download of {format_size(size)}, once.")
        if terminal.is_interactive() and not yes and not questions.confirm("Go on?", default=True):
            raise click.UsageError("Nothing was downloaded. Name another model with -m.")


def with_piped_input(prompt: str, settings: Settings) -> tuple[str, list[Path]]:
    """Add piped input to the prompt if it is short text, and otherwise return it as a file."""
    if sys.stdin.isatty():
        return prompt, []
    if not select.select([sys.stdin], [], [], 2)[0]:
        terminal.note("Waiting for piped input. If there is none, add </dev/null.", dim=True)
    limits = settings.limits
    start = sys.stdin.buffer.read(limits.shown_bytes + 1)
    if not start:
        return prompt, []
    text = decode(start)
    if text is not None and len(start) <= limits.shown_bytes:
        if note := encoding_note(encoding_of(start)):
            terminal.note(note.strip(), dim=True)
        return "\n\n".join(filter(None, [prompt, text.strip("\r\n")])), []
    folder = click.get_current_context().with_resource(tempfile.TemporaryDirectory())
    path = Path(folder, "stdin.bin" if text is None else "stdin.txt")
    with path.open("wb") as file:
        chunk = start
        while chunk:
            if file.tell() + len(chunk) > limits.input_bytes:
                raise limits.exceeded("input_bytes", "The piped input")
            file.write(chunk)
            chunk = sys.stdin.buffer.read(MIB)
    return prompt or f"Do what {path.name} asks.", [path]
