"""The options that commands share. Each is named for the setting or the limit that it sets."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import click
import msgspec

from skillyard.api.yard import Skillyard
from skillyard.cli import terminal
from skillyard.core.limits import Limits
from skillyard.core.results import Status
from skillyard.core.settings import SANDBOXES
from skillyard.core.settings_sources import parse_headers

if TYPE_CHECKING:
    from skillyard.cli.completion import Completed

F = TypeVar("F", bound=Callable[..., Any])
Decorator = Callable[[Any], Any]
_LARGEST = (1 << 63) - 1


def _whole(least: int, most: int) -> Callable[[str], int]:
    """Return an option's `type` for a whole number. `IntRange` would put `[x>=1]` in the help."""

    def convert(value: str) -> int:
        with suppress(ValueError):
            if (number := int(value)) > most:
                raise click.BadParameter(f"The most is {most:,}.")
            if number >= least:
                return number
        raise click.BadParameter(f"Give a whole number, {least} or more, not {value!r}.")

    return convert


def _amount(unit: str) -> Callable[[str], float]:
    def convert(value: str) -> float:
        with suppress(ValueError):
            if (number := float(value)) > 0:
                return number
        raise click.BadParameter(f"Give a number of {unit} above 0, not {value!r}.")

    return convert


def completing(kind: "Completed") -> Callable[[click.Context, click.Parameter, str], list[Any]]:
    """Return a parameter's `shell_complete`. Its code is imported only when a shell asks."""

    def complete(context: click.Context, _: click.Parameter, start: str) -> list[Any]:
        from skillyard.cli.completion import offers

        return offers(kind, context, start)

    return complete


def group(*options: Decorator) -> Callable[[F], F]:
    """Combine several options into one decorator."""

    def apply(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def many(*names: str, metavar: str, help: str, **more: Any) -> Decorator:
    """Declare an option that can be given several times."""
    return click.option(*names, metavar=metavar, help=help, multiple=True, **more)


def argument(name: str, *, completes: "Completed", **more: Any) -> Decorator:
    return click.argument(name, shell_complete=completing(completes), **more)


def path(flag: str, metavar: str, help: str) -> Decorator:
    return click.option(flag, metavar=metavar, type=click.Path(), help=help)


def number(flag: str, help: str, least: int = 1, most: int = _LARGEST, **more: Any) -> Decorator:
    return click.option(flag, type=_whole(least, most), metavar="N", help=help, **more)


def bot(help: str) -> Decorator:
    return click.option("--bot", metavar="NAME", shell_complete=completing("bot"), help=help)


def _limit_flag(flag: str, limit: str, what: str) -> Decorator:
    text = f"The most {what}. [default: {Limits().describe(limit)}]"
    return click.option(flag, limit, type=_whole(1, _LARGEST), metavar="N", help=text)


def limit(default: int) -> Decorator:
    return number("--limit", f"How many to list. [default: {default}]", 1, 1 << 31, default=default)


def seconds(limit: str, what: str) -> Decorator:
    text = f"The most seconds for {what}. [default: {Limits().describe(limit)}]"
    return click.option("--timeout", limit, type=_amount("seconds"), metavar="S", help=text)


def _key_texts(items: tuple[str, ...]) -> dict[str, str]:
    """Parse KEY=VALUE items."""
    values = {}
    for item in items:
        key, has_value, text = item.partition("=")
        if not (key and has_value):
            raise click.BadParameter(f"{item!r} is not KEY=VALUE.")
        values[key] = text
    return values


def _key_values(_: click.Context, __: click.Parameter, items: tuple[str, ...]) -> dict[str, Any]:
    """Parse KEY=VALUE items. A value is JSON where it can be, and text otherwise."""
    values: dict[str, Any] = _key_texts(items)
    for key, text in values.items():
        with suppress(msgspec.DecodeError):
            values[key] = msgspec.json.decode(text)
    return values


FILTERS = group(
    click.option("--status", type=click.Choice(get_args(Status)), help="List only this status."),
    click.option("--search", default="", metavar="TEXT", help="List only those with these words."),
)
JSON = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
JSON_OR_JSONL = group(
    JSON, click.option("--jsonl", is_flag=True, help="Print events as JSON lines, then the result.")
)
YES = click.option("-y", "--yes", is_flag=True, help="Download the local model without asking.")
METADATA = many(
    "--metadata",
    metavar="KEY=VALUE",
    callback=lambda _, __, items: _key_texts(items),
    help="Store this for your own use. No model sees it.",
)
ASK = many("--ask", metavar="TOOL", help="Ask before each call of this tool.")
DISABLE_TOOL = many("--disable-tool", "disable_tools", metavar="TOOL", help="Turn this tool off.")
ONLY_SKILL = many(
    "--only-skill",
    "only_skills",
    metavar="NAME[@DIGEST]",
    shell_complete=completing("skill"),
    help="Offer only the skills named with this option. '' offers none.",
)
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
    path("--out", "DIR", "Where to deliver the run's files. [default: skillyard-out/RUN]"),
    path("--workspace", "DIR", "Work directly in this folder, instead of in a private one."),
    many("--expose", metavar="PATH", help="Unprotect this hidden or read-only workspace path."),
    click.option("--no-undo", is_flag=True, help="Do not record the workspace for `runs undo`."),
)
SYSTEM = click.option("--system", metavar="TEXT", help="Add this to the end of the system prompt.")
EPHEMERAL = click.option(
    "--ephemeral", is_flag=True, help="Keep nothing once the result and its files are delivered."
)
QUESTIONS = click.option(
    "--questions/--no-questions",
    default=None,
    help="Whether the model may ask you questions. [default: if a person is present]",
)
MAX_COST = click.option(
    "--max-cost",
    "cost_usd",
    type=_amount("US dollars"),
    metavar="USD",
    help="Start no model call once this much is spent.",
)
LIMITS = group(
    _limit_flag("--max-rounds", "rounds", "model calls"),
    _limit_flag("--max-tool-calls", "tool_calls", "tool calls"),
    _limit_flag("--max-total-tokens", "tokens", "tokens, in and out"),
    MAX_COST,
    click.option(
        "--max-daily-cost",
        "daily_cost_usd",
        type=_amount("US dollars"),
        metavar="USD",
        help="Start no model call once the scope has spent this much today.",
    ),
    seconds("run_seconds", "the run"),
)
RESTRICTIONS = group(
    click.option("--read-only", is_flag=True, help="Give the model only the tools that read."),
    DISABLE_TOOL,
    ONLY_SKILL,
    ASK,
    LIMITS,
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
    click.option("--api-key-env", metavar="NAME", help="The variable that holds the API key."),
    many(
        "--model-option",
        "model_options",
        metavar="KEY=VALUE",
        callback=_key_values,
        help="Send this with each model request, such as temperature=0.",
    ),
    many(
        "--header",
        "headers",
        metavar="NAME=VALUE",
        callback=lambda _, __, items: parse_headers(items),
        help="Send this header to the model. Its value is not recorded.",
    ),
    click.option("--no-stream", is_flag=True, help="Do not stream the model's replies."),
)
MCP_CONFIG = many(
    "--mcp-config", metavar="FILE", type=click.Path(), help="Use the MCP servers in this file too."
)
SANDBOX = group(
    click.option(
        "--sandbox",
        metavar="NAME",
        shell_complete=completing("sandbox"),
        help=f"The sandbox backend: {', '.join(SANDBOXES)}, or a plugin's. [default: auto]",
    ),
    many(
        "--mount",
        "mounts",
        metavar="HOST[:INSIDE][:rw]",
        shell_complete=completing("path"),
        help="Let commands read this folder or, with :rw, change it.",
    ),
    many("--env", metavar="NAME[=VALUE]", help="Give commands this variable."),
    many("--secret", "secrets", metavar="NAME", help="Give commands this variable, and redact it."),
    many("--allow-host", "allow_hosts", metavar="HOST", help="Let commands reach this host."),
    many(
        "--with",
        "packages",
        metavar="PACKAGE",
        help="Give commands this Python package; npm:NAME for Node, conda:NAME for a program.",
    ),
    click.option(
        "--no-auto-install",
        is_flag=True,
        help="Install without asking only the packages that a skill declares.",
    ),
    many("--allow-install", metavar="PATTERN", help="Let the model install matching packages."),
    MCP_CONFIG,
)


def settings_from(options: Mapping[str, Any]) -> dict[str, Any]:
    """Turn the options that were given into settings, with the limits nested in `limits`."""
    given = {name: value for name, value in options.items() if value}
    if options.get("questions") is False:
        given["questions"] = False
    for flag in [name for name in given if name.startswith("no_")]:
        given[flag.removeprefix("no_")] = not given.pop(flag)
    if limits := {name: given.pop(name) for name in Limits.__struct_fields__ if name in given}:
        given["limits"] = limits
    return given


def open_yard(**options: Any) -> Skillyard:
    """Open a Skillyard with the options that were given. It is closed when the command ends."""
    context, is_ephemeral = click.get_current_context(), options.pop("ephemeral", False)
    yard = context.with_resource(Skillyard(**settings_from(options)))
    terminal.warn(*yard.warnings)
    return context.with_resource(yard.ephemeral()) if is_ephemeral else yard


def take(given: dict[str, Any], *names: str) -> dict[str, Any]:
    """Remove these options from `given` and return them, leaving the settings."""
    return {name: given.pop(name) for name in names}
