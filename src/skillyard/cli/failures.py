"""How an error becomes a message and an exit status."""

import itertools
import os
import sys
import traceback

import click

from skillyard.cli import terminal
from skillyard.core.errors import Failure, SkillyardError


class OwnFailure(Exception):
    """Marks its cause as Skillyard's failure, whose status must not look like the command's."""


def report(error: BaseException) -> int:
    flags = set(itertools.takewhile("--".__ne__, sys.argv[1:]))
    failure, status = _explain(error)
    if flags & {"-v", "--verbose"}:
        terminal.note("".join(traceback.format_exception(error)))
    if flags & {"--json", "--jsonl"}:
        line = {"type": "result"} if "--jsonl" in flags else {}
        terminal.out_json({**line, "status": "failed", "error": failure})
    else:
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
            command = error.ctx.command_path if error.ctx else "skillyard"
            return Failure("usage", error.format_message(), f"See `{command} --help`."), 2
        case click.Abort() | KeyboardInterrupt():
            return Failure("interrupted", "Interrupted.", ""), 130
        case OSError(filename=path, strerror=str(reason)):
            where = f"{os.fsdecode(path)}: " if isinstance(path, str | bytes | os.PathLike) else ""
            return Failure("system_error", f"{where}{reason}.", "Mend that, and try again."), 1
    message = f"Skillyard has a bug: {type(error).__name__}: {error}"
    return Failure("internal", message, "Please report it, with the traceback that -v shows."), 1
