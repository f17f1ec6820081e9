"""How an error becomes a message and an exit status."""

import errno
import itertools
import os
import sys
import traceback

import click

from skillyard.cli import process, terminal
from skillyard.core.errors import Failure, SkillyardError

_BROKEN_PIPE = 141  # what a shell reports for a program that SIGPIPE ended


class OwnFailure(Exception):
    """Marks its cause as Skillyard's failure, whose status must not look like the command's."""


def report(error: BaseException) -> int:
    if os.environ.get("_SKILLYARD_COMPLETE"):  # a message would land in the line being typed
        return 1
    flags = set(itertools.takewhile("--".__ne__, sys.argv[1:]))
    failure, status = _explain(error)
    if status == _BROKEN_PIPE:  # the reader has had enough, as `head` does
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
        case OwnFailure(__cause__=BaseException() as cause):
            failure, status = _explain(cause)
            return failure, 125 if status == 1 else status
        case SkillyardError():
            return error.failure, 2 if error.bad_input else 1
        case click.UsageError():
            return _misuse(error), 2
        case click.Abort() | KeyboardInterrupt():
            return Failure("interrupted", "Interrupted.", ""), 130
        case process.OutputLost():
            message = f"Cannot write to standard output: {error.strerror}."
            failure = Failure("system_error", message, "The command's work itself is done.")
            return failure, _BROKEN_PIPE if error.errno == errno.EPIPE else 1
        case OSError(filename=path, strerror=str(reason)):
            where = f"{os.fsdecode(path)}: " if isinstance(path, str | bytes | os.PathLike) else ""
            return Failure("system_error", f"{where}{reason}.", "Mend that, and try again."), 1
    message = f"Skillyard has a bug: {type(error).__name__}: {error}"
    return Failure("internal", message, "Please report it, with the traceback that -v shows."), 1


def _misuse(error: click.UsageError) -> Failure:
    """With the likely slip, where the shape of the command suggests one."""
    path = error.ctx.command_path if error.ctx else "skillyard"
    command = error.ctx.command if error.ctx else None
    takes = (
        {each.name for each in command.params if isinstance(each, click.Argument)}
        if command
        else set()
    )
    message, fix = error.format_message(), f"See `{path} --help`."
    if isinstance(error, click.NoSuchOption) and isinstance(command, click.Group):
        if error.option_name.startswith("--json"):
            message = error.message  # without a guess at --version
        fix = f"If it is a command's, put it after the command: {path} COMMAND {error.option_name}"
    elif (
        isinstance(error, click.NoSuchOption)
        and "--max-total-tokens" in (error.possibilities or ())
        and error.option_name == "--max-tokens"
    ):
        message, fix = error.message, "It is now --max-total-tokens."
    elif isinstance(error, click.NoSuchOption) and "argv" in takes:
        fix = f"If it is the command's, put -- before the command: {path} SKILL -- COMMAND ARG..."
    elif message.startswith("Got unexpected extra") and (text := takes & {"prompt", "text"}):
        fix = f"Quote the {text.pop()}, so that it is one argument."
    return Failure("usage", message, fix)
