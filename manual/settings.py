"""The tables of settings, limits and environment variables."""

import json

import click

from manual.markdown import joined, names, prose, table
from manual.source import field_docs, field_groups, read_table
from skillyard.cli.main import cli
from skillyard.core.limits import Limits
from skillyard.core.settings import Grants, Settings


def settings():
    rows = [
        (f"`{name}`", _flags(name), _default(getattr(Settings(), name)), prose(text))
        for name, text in (field_docs(Settings) | field_docs(Grants)).items()
    ]
    return table(["Setting", "Flag", "Default", "Meaning"], rows)


def limits():
    docs, parts = field_docs(Limits), []
    for title, group in field_groups(Limits).items():
        rows = [(f"`{x}`", Limits().describe(x), prose(docs[x]), _flags(x)) for x in group]
        parts += [f"## {title}", table(["Limit", "Default", "Limits", "Flag"], rows)]
    return joined(parts)


def variables(section):
    rows = read_table("variables")[section].items()
    return table(["Variable", "Meaning"], [(names(key.split()), prose(text)) for key, text in rows])


def _flags(name):
    """Return the flags that set this. Each option is named for its setting or limit."""
    context = click.Context(cli)
    workflow = cli.get_command(context, "workflow").get_command(context, "run")
    options = [*cli.get_command(context, "run").params, *workflow.params]
    found = (option for option in options if option.name in (name, f"no_{name}"))
    return names(dict.fromkeys(flag for x in found for flag in (x.opts[-1], *x.secondary_opts)))


def _default(value):
    return f"`{json.dumps(value)}`" if value != "" and isinstance(value, bool | str) else ""
