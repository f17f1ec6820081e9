"""The options that commands share. Each is named for the setting or the limit that it sets."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, TypeAlias, TypeVar

import click
import msgspec

from skillyard.api.yard import Skillyard
from skillyard.cli import terminal
from skillyard.core.limits import Limits
from skillyard.core.settings import SANDBOXES

F = TypeVar("F", bound=Callable[..., Any])
Decorator = Callable[[Any], Any]
Completed: TypeAlias = Literal["skill", "skill or path", "path", "run", "session", "bot", "sandbox"]


def whole(least: int = 1, most: int = (1 << 63) - 1) -> Callable[[str], int]:
    """For an option's `type`. Click's own ranges would put the likes of `[x>=1]` into the help."""

    def convert(value: str) -> int:
        with suppress(ValueError):
            if (number := int(value)) > most:
                raise click.BadParameter(f"The most is {most:,}.")
            if number >= least:
                return number
        raise click.BadParameter(f"Give a whole number, {least} or more, not {value!r}.")

    return convert


def _seconds(value: str) -> float:
    with suppress(ValueError):
        if (number := float(value)) > 0:
            return number
    raise click.BadParameter(f"Give a number of seconds above 0, not {value!r}.")


def completing(kind: Completed) -> Callable[[click.Context, click.Parameter, str], list[Any]]:
    """For a parameter's `shell_complete`. The work is imported only when a shell asks."""

    def complete(context: click.Context, _: click.Parameter, start: str) -> list[Any]:
        from skillyard.cli.completion import offers

        return offers(kind, context, start)

    return complete


def group(*options: Decorator) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def many(*names: str, metavar: str, help: str, **more: Any) -> Decorator:
    return click.option(*names, metavar=metavar, help=help, multiple=True, **more)


def count(flag: str, limit: str, what: str) -> Decorator:
    text = f"The most {what}. [default: {Limits().describe(limit)}]"
    return click.option(flag, limit, type=whole(), metavar="N", help=text)


def limit(default: int) -> Decorator:
    kind, text = whole(1, 1 << 31), f"How many to list. [default: {default}]"
    return click.option("--limit", type=kind, default=default, metavar="N", help=text)


def seconds(limit: str, what: str) -> Decorator:
    text = f"The most seconds for {what}. [default: {Limits().describe(limit)}]"
    return click.option("--timeout", limit, type=_seconds, metavar="S", help=text)


def _key_values(_: click.Context, __: click.Parameter, items: tuple[str, ...]) -> dict[str, Any]:
    """A value is JSON where it can be, and text otherwise."""
    values = {}
    for item in items:
        key, has_value, text = item.partition("=")
        if not (key and has_value):
            raise click.BadParameter(f"{item!r} is not KEY=VALUE.")
        try:
            values[key] = msgspec.json.decode(text)
        except msgspec.DecodeError:
            values[key] = text
    return values


JSON = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
JSONL = click.option("--jsonl", is_flag=True, help="Print events as JSON lines, then the result.")
SKILLS = many(
    "--skills-dir",
    "skill_dirs",
    metavar="DIR",
    type=click.Path(),
    help="Look for skills here, instead of in the usual places.",
)
FILES = group(
    many(
        "-f",
        "--file",
        "files",
        metavar="PATH",
        type=click.Path(),
        help="A file or folder to work on. It is copied in under its base name.",
    ),
    click.option(
        "--out",
        metavar="DIR",
        type=click.Path(),
        help="Where the files that it makes go. [default: skillyard-out/RUN]",
    ),
    click.option(
        "--workspace",
        metavar="DIR",
        type=click.Path(),
        help="Work in this folder, and change it, instead of in a private one.",
    ),
)
RESTRICTIONS = group(
    click.option("--read-only", is_flag=True, help="Leave the model only the tools that read."),
    many("--disable-tool", "disable_tools", metavar="TOOL", help="Take this tool away."),
    many("--ask", metavar="TOOL", help="Ask before each call of this tool."),
    count("--max-rounds", "rounds", "model calls"),
    count("--max-tool-calls", "tool_calls", "tool calls"),
    count("--max-total-tokens", "tokens", "tokens, in and out"),
    seconds("run_seconds", "the run"),
)
MODEL = group(
    click.option(
        "-m",
        "--model",
        metavar="MODEL",
        help="Such as anthropic:NAME, openai:NAME, openai-chat:NAME or ollama:NAME."
        " [default: local]",
    ),
    click.option("--base-url", metavar="URL", help="The model's server, with its /v1."),
    click.option("--api-key-env", metavar="NAME", help="The variable that holds its key."),
    many(
        "--model-option",
        "model_options",
        metavar="KEY=VALUE",
        callback=_key_values,
        help="Sent with each request, such as temperature=0.",
    ),
)
SANDBOX = group(
    click.option(
        "--sandbox",
        metavar="NAME",
        shell_complete=completing("sandbox"),
        help=f"What confines commands: {', '.join(SANDBOXES)}, or a plugin's. [default: auto]",
    ),
    many("--env", metavar="NAME[=VALUE]", help="Give commands this variable."),
    many("--secret", "secrets", metavar="NAME", help="Give them this one, and redact its value."),
    many("--allow-host", "allow_hosts", metavar="HOST", help="Let them reach this host."),
    many(
        "--with", "packages", metavar="PACKAGE", help="Give them this package; npm:NAME for Node."
    ),
    many("--allow-install", metavar="PATTERN", help="Let the model add such packages unasked."),
)


def open_yard(options: dict[str, Any]) -> Skillyard:
    """A Skillyard with the options that were given, closed when the command ends."""
    given = {name: value for name, value in options.items() if value}
    limits = {name: given.pop(name) for name in Limits.__struct_fields__ if name in given}
    yard = Skillyard(limits=limits, **given)
    for warning in yard.warnings:
        terminal.warn(warning)
    return click.get_current_context().with_resource(yard)
