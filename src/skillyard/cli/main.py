"""The `skillyard` command. It imports only the subcommand that is asked for."""

import gc
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import NoReturn

import click

from skillyard.cli import process
from skillyard.cli.failures import report
from skillyard.cli.process import export_traces, make_room

# Every command takes it, wherever the user puts it. `report` is what reads it.
_VERBOSE = click.option(
    "-v", "--verbose", is_flag=True, expose_value=False, help="Show a traceback with an error."
)

# Where each is in this package, as module and name.
_SUBCOMMANDS = {
    "run": "run:run",
    "chat": "chat:chat",
    "exec": "run:exec_",
    "workflow": "workflow:workflow",
    "bot": "bot:bot",
    "memory": "bot:memory",
    "schedule": "schedule:schedule",
    "worker": "serve:worker",
    "cluster": "admin:cluster",
    "mcp": "serve:mcp",
    "serve": "serve:serve",
    "token": "serve:token",
    "plugin": "config:plugin",
    "runs": "runs:runs",
    "sessions": "sessions:sessions",
    "gc": "sessions:gc",
    "doctor": "admin:doctor",
    "config": "config:config",
    "completion": "completion:completion",
    "list": "skills:list_skills",
    "search": "skills:search",
    "show": "skills:show",
    "check": "skills:check",
    "init": "skills:init",
    "pack": "skills:pack",
    "add": "install:add",
    "remove": "install:remove",
    "update": "install:update",
    "sync": "install:sync",
}


class _Subcommands(Mapping[str, click.Command]):
    """Click takes its help, completions and suggestions from this one mapping."""

    def __getitem__(self, name: str) -> click.Command:
        return _load(_SUBCOMMANDS[name])

    def __iter__(self) -> Iterator[str]:
        return iter(_SUBCOMMANDS)

    def __len__(self) -> int:
        return len(_SUBCOMMANDS)


@cache
def _load(place: str) -> click.Command:
    module, _, name = place.partition(":")
    command: click.Command = getattr(import_module(f"skillyard.cli.{module}"), name)
    _add_verbose(command)
    return command


def _add_verbose(command: click.Command) -> None:
    _VERBOSE(command)
    for each in command.commands.values() if isinstance(command, click.Group) else ():
        _add_verbose(each)


@click.group(
    commands=_Subcommands(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="skillyard", message="skillyard %(version)s")
@_VERBOSE
def cli() -> None:
    """Run Agent Skills with any model: sandboxed, pinned by hash, safe to kill."""
    export_traces()


def main() -> NoReturn:
    make_room()
    process.protect()
    try:
        status = cli.main(prog_name="skillyard", standalone_mode=False)
        process.check_stdout()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = 2
    except (Exception, KeyboardInterrupt) as error:
        status = report(error)
    gc.freeze()  # or the interpreter would search every module for garbage, as it exits
    sys.exit(status or 0)
