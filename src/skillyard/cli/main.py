"""The `skillyard` command: loads the one subcommand that is asked for, and reports errors."""

import errno
import gc
import itertools
import os
import sys
import traceback
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import NoReturn

import click

from skillyard.cli import process, terminal
from skillyard.core.errors import Failure, SkillyardError

# Every command and group accepts it. `report` reads it from sys.argv.
_VERBOSE = click.option(
    "-v", "--verbose", is_flag=True, expose_value=False, help="Show a traceback with an error."
)

# Where each command is defined in this package, as module:name.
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
    "mcp": "mcp:mcp",
    "serve": "serve:serve",
    "token": "serve:token",
    "plugin": "config:plugin",
    "runs": "runs:runs",
    "sessions": "sessions:sessions",
    "usage": "usage:usage",
    "gc": "admin:gc",
    "doctor": "admin:doctor",
    "config": "config:config",
    "completion": "admin:completion",
    "list": "skills:list_skills",
    "search": "skills:search",
    "show": "skills:show",
    "review": "review:review",
    "check": "skills:check",
    "init": "skills:init",
    "eval": "eval:eval_",
    "pack": "skills:pack",
    "trust": "trust:trust",
    "add": "install:add",
    "remove": "install:remove",
    "update": "install:update",
    "sync": "install:sync",
}


class _Subcommands(Mapping[str, click.Command]):
    """The subcommands by name, each imported when click first asks for it."""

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
    process.imports_done()
    process.export_traces()


def main() -> NoReturn:
    process.tune()
    process.protect_streams()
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


def report(error: BaseException) -> int:
    """Print an error as the flags ask, and return the exit status."""
    if os.environ.get("_SKILLYARD_COMPLETE"):  # a message would land in the line being typed
        return 1
    flags = set(itertools.takewhile("--".__ne__, sys.argv[1:]))
    failure, status = _explain(error)
    if status == process.BROKEN_PIPE:  # the reader has had enough, as `head` does
        return status
    if flags & {"-v", "--verbose"}:
        terminal.note("".join(traceback.format_exception(error)))
    if flags & {"--json", "--jsonl"}:
        line = {"type": "result"} if "--jsonl" in flags else {}
        terminal.out_json({**line, "status": "failed", "error": failure})
    if not flags & {"--json", "--jsonl"} or process.stdout_error():
        terminal.fail(failure)
    return status


def _explain(error: BaseException) -> tuple[Failure, int]:
    match error:
        case process.OwnFailure(__cause__=BaseException() as cause):
            failure, status = _explain(cause)
            return failure, 125 if status == 1 else status
        case SkillyardError():
            return error.failure, 2 if error.bad_input else 1
        case click.UsageError():
            return _usage_failure(error), 2
        case click.Abort() | KeyboardInterrupt():
            return Failure("interrupted", "Interrupted.", ""), 130
        case process.OutputLost():
            message = f"Cannot write to standard output: {error.strerror}."
            failure = Failure("system_error", message, "The command's work itself is done.")
            return failure, process.BROKEN_PIPE if error.errno == errno.EPIPE else 1
        case OSError(filename=path, strerror=str(reason)):
            where = f"{os.fsdecode(path)}: " if isinstance(path, str | bytes | os.PathLike) else ""
            return Failure("system_error", f"{where}{reason}.", "Fix that, and try again."), 1
    message = f"Skillyard has a bug: {type(error).__name__}: {error}"
    return Failure("internal", message, "Please report it, with the traceback that -v shows."), 1


def _usage_failure(error: click.UsageError) -> Failure:
    """Describe a usage error, with a hint for the usual mistakes."""
    path = error.ctx.command_path if error.ctx else "skillyard"
    command = error.ctx.command if error.ctx else None
    params = command.params if command else []
    arguments = {each.name for each in params if isinstance(each, click.Argument)}
    unknown = error.option_name if isinstance(error, click.NoSuchOption) else None
    message, fix = error.format_message(), f"See `{path} --help`."
    if unknown and isinstance(command, click.Group):
        if unknown.startswith("--json"):
            message = error.message  # without a guess at --version
        fix = f"If it is a command's, put it after the command: {path} COMMAND {unknown}"
    elif unknown == "--max-tokens" and any(each.name == "tokens" for each in params):
        message, fix = error.message, "It is now --max-total-tokens."
    elif unknown and "argv" in arguments:
        first = "SKILL" if "skill" in arguments else "NAME"
        fix = f"If it is the command's, put -- before the command: {path} {first} -- COMMAND ARG..."
    elif message.startswith("Got unexpected extra") and (text := arguments & {"prompt", "text"}):
        fix = f"Quote the {text.pop()}, so that it is one argument."
    return Failure("usage", message, fix)
