"""The `skillyard` command: its subcommands, and how an error becomes a message and a status."""

import io
import itertools
import os
import sys
import traceback
from typing import NoReturn

import click

from skillyard.cli import authoring, config, doctor, install, run, runs, sessions, skills, terminal
from skillyard.cli.bot import bot
from skillyard.cli.chat import chat
from skillyard.cli.cluster import cluster
from skillyard.cli.exec import OwnFailure, exec_
from skillyard.cli.mcp import mcp
from skillyard.cli.memory import memory
from skillyard.cli.plugin import plugin
from skillyard.cli.schedule import schedule
from skillyard.cli.serve import serve, token
from skillyard.cli.worker import worker
from skillyard.cli.workflow import workflow
from skillyard.core.errors import Failure, SkillyardError

_COLLECTORS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="skillyard", message="skillyard %(version)s")
def cli() -> None:
    """Run Agent Skills with any model: sandboxed, pinned by hash, safe to kill."""
    if any(map(os.environ.get, _COLLECTORS)) and os.environ.get("OTEL_TRACES_EXPORTER") != "none":
        _export_traces()


def _export_traces() -> None:
    """The exporter reads the rest of its settings from the standard variables."""
    try:
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        return  # the variable may be meant for other programs
    resource = Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "skillyard"}))
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    click.get_current_context().call_on_close(provider.shutdown)


def _add(parent: click.Command, *commands: click.Command) -> None:
    """Every command takes -v, wherever the user puts it. `main` is what reads it."""
    text = "Show a traceback with an error."
    parent.params.append(
        click.Option(["-v", "--verbose"], is_flag=True, expose_value=False, help=text)
    )
    if isinstance(parent, click.Group):
        parent.commands.update({str(command.name): command for command in commands})
        for command in parent.commands.values():
            _add(command)


_add(
    cli,
    run.run,
    chat,
    exec_,
    workflow,
    bot,
    memory,
    schedule,
    worker,
    cluster,
    mcp,
    serve,
    token,
    plugin,
    runs.runs,
    sessions.sessions,
    sessions.gc,
    doctor.doctor,
    config.config,
    skills.list_skills,
    skills.search,
    skills.show,
    authoring.check,
    authoring.init,
    authoring.pack,
    install.add,
    install.remove,
    install.update,
    install.sync,
)


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = cli.main(prog_name="skillyard", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = 2
    except (Exception, KeyboardInterrupt) as error:
        status = _report(error)
    sys.exit(status or 0)


def _report(error: BaseException) -> int:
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
