"""The reference of commands, from their own help."""

import inspect
import re
from collections import defaultdict

import click

from manual.markdown import joined, prose, table
from skillyard.cli.main import cli

# An option that this many top-level commands have, in the same words, is described once.
SHARED_BY = 5


def reference():
    """Describe every command. Nothing is wrapped, so the terminal's width does not matter."""
    root = click.Context(cli, info_name="skillyard", **cli.context_settings)
    commands = list(_below(root))
    takers = defaultdict(list)
    for context in commands:
        for option in _options(context):
            takers[option].append(context.command_path.split()[1])
    everywhere = [option for option, names in takers.items() if len(names) == len(commands)]
    shared = [option for option, names in takers.items() if len(set(names)) >= SHARED_BY]
    shared = [option for option in shared if option not in everywhere]
    index = [
        (f"[`{each.info_name}`](#skillyard-{each.info_name})", each.command.get_short_help_str(200))
        for each in commands
        if each.parent is root
    ]
    parts = [
        _table("Command", index),
        "## Shared options",
        f"Every command takes {_flags(everywhere)}. Its section lists which others it takes.",
        _option_table(shared + everywhere),
        "Before any command:",
        _option_table(option for option in _options(root) if option not in everywhere),
    ]
    for context in commands:
        parts += _section(context, shared, everywhere)
    return joined(parts)


def _below(context):
    for name in getattr(context.command, "commands", ()):
        if not (command := context.command.commands[name]).hidden:
            yield (inner := click.Context(command, context, name, **command.context_settings))
            yield from _below(inner)


def _section(context, shared, everywhere):
    command, options = context.command, _options(context)
    yield f"{'##' if context.parent.parent is None else '###'} {context.command_path}"
    if not isinstance(command, click.Group):
        yield f"Usage: `{' '.join([context.command_path, *command.collect_usage_pieces(context)])}`"
    yield from _paragraphs(command.help)
    yield _option_table(option for option in options if option not in shared + everywhere)
    if taken := [option for option in options if option in shared]:
        yield f"[Shared options](#shared-options): {_flags(taken)}."
    yield from _paragraphs(command.epilog)


def _paragraphs(text):
    """Click keeps the lines of a paragraph that is marked with a backspace, or is indented."""
    for paragraph in filter(None, inspect.cleandoc(text or "").partition("\f")[0].split("\n\n")):
        if paragraph.startswith(("\b", " ")):
            lines = inspect.cleandoc("\n" + paragraph.replace("\b", ""))
            yield f"```{'sh' if 'skillyard ' in lines else 'text'}\n{lines}\n```"
        else:
            yield prose(paragraph)


def _options(context):
    options = (p for p in context.command.get_params(context) if isinstance(p, click.Option))
    return list(filter(None, (option.get_help_record(context) for option in options)))


def _flags(options):
    return ", ".join(f"`{re.search(r'--[a-z-]+|$', flags)[0] or flags}`" for flags, _ in options)


def _option_table(options):
    return _table("Option", [(f"`{flags}`", text) for flags, text in options])


def _table(heading, rows):
    return table([heading, "Does"], [(name, prose(text)) for name, text in rows])
