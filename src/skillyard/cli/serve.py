"""The long-running commands, `serve` and `worker`, and the tokens that `serve` accepts."""

import asyncio
import logging
import signal
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import click

from skillyard import serving
from skillyard.api.tokens import Token
from skillyard.cli import options, terminal
from skillyard.cli.first_run import offer_models
from skillyard.cli.turn import introduce_model
from skillyard.core.errors import SkillyardError
from skillyard.core.events import Event
from skillyard.core.results import ENDED
from skillyard.core.scope import Scope
from skillyard.core.states import status_after
from skillyard.worker.loop import Worker


@click.command()
@click.option("--host", default="127.0.0.1", help="The address to bind. [default: 127.0.0.1]")
@options.number(
    "--port", f"0 picks a free port. [default: {serving.PORT}]", 0, 65535, default=serving.PORT
)
@options.many("--url", "urls", metavar="URL", help="Its public address, as behind a proxy.")
@options.many(
    "--workflow", "workflows", metavar="FILE", type=click.Path(), help="Offer this workflow."
)
@options.number(
    "--slots",
    f"How many runs to advance at once. [default: {serving.SLOTS}; with Temporal, 0]",
    0,
    10_000,
)
@options.SYSTEM
@options.RESTRICTIONS
@options.QUESTIONS
@click.option("--allow-code", is_flag=True, help="Let workflows have code nodes.")
@click.option("--allow-shell", is_flag=True, help="Let workflows run shell commands.")
@options.MODEL
@options.SKILLS
@options.SANDBOX
@options.YES
@options.JSON
def serve(yes: bool, as_json: bool, **given: Any) -> None:
    """Serve the HTTP API, the pages and MCP, and do a worker's job.

    The first start prints a sign-in link. No request can loosen the options given here.
    """
    own = options.take(given, "host", "port", "urls", "workflows", "slots")
    offer_models(given, yes, as_json)
    yard = options.open_yard(**given)
    try:
        introduce_model(yard.settings, yes or as_json)
    except SkillyardError as error:  # bots and workflows may do without it
        terminal.warn(str(error))

    def ready(url: str) -> None:
        token = None if yard.tokens.list() else yard.tokens.create("first start").token
        link = token and f"{[*own['urls'], url][0].rstrip('/')}/signin#token={token}"
        if as_json:
            return terminal.out_json({"url": url, "token": token, "sign_in": link})
        terminal.out(f"Serving on {url}", bold=True)
        if link:
            terminal.out(f"Sign in: {link}")
            return terminal.note(
                "Its token works for the API too, and is shown only now.", dim=True
            )
        return terminal.note("For another token: skillyard token create", dim=True)

    log_to_stderr()
    _run_until_signal(serving.serve(yard, on_ready=ready, **own))


@click.group()
def token() -> None:
    """Make, list and revoke the tokens that `serve` accepts."""


@token.command()
@click.argument("name", default="")
@options.group(
    *(
        click.option(f"--{part}", default="", metavar="ID", help=f"The {part} of its scope.")
        for part in Scope.__struct_fields__
    )
)
@click.option("--can-trust", is_flag=True, help="Let it trust skills, for every scope.")
@options.JSON
def create(name: str, can_trust: bool, as_json: bool, **scope: str) -> None:
    """Make a token, and print it once. With no scope, it sees what the command line sees."""
    made = options.open_yard().tokens.create(name, scope=Scope(**scope), can_trust=can_trust)
    if as_json:
        terminal.out_json(made)
    else:
        terminal.out(made.token)
        terminal.note(f"That is {made.token_id}. It cannot be shown again.", dim=True)


@token.command("list")
@options.JSON
def list_tokens(as_json: bool) -> None:
    """List the tokens, without their secrets."""
    tokens = options.open_yard().tokens.list()
    if as_json:
        terminal.out_json({"tokens": tokens})
        return
    rows = [(t.token_id, terminal.local_time(t.created_at), _rights(t), t.name) for t in tokens]
    terminal.table(rows, "No tokens.")


def _rights(token: Token) -> str:
    return f"{token.scope} {'can-trust' * token.can_trust}".strip() or "-"


@token.command()
@click.argument("token_id", metavar="ID")
@options.JSON
def revoke(token_id: str, as_json: bool) -> None:
    """Refuse a token from now on. What was made with it stays."""
    options.open_yard().tokens.revoke(token_id)
    terminal.report(as_json, {"revoked": token_id}, f"Revoked {token_id}.")


@click.command()
@options.number("--slots", "How many runs to advance at once. [default: 8]", 1, 10_000, default=8)
@click.option("--once", is_flag=True, help="Do what is due now, and exit.")
@options.JSON
def worker(slots: int, once: bool, as_json: bool) -> None:
    """Fire schedules, and advance queued runs.

    It runs until SIGTERM or Ctrl-C. With --json it then prints how many runs it brought to each
    status.
    """
    counts = dict.fromkeys((*ENDED, "waiting", "interrupted"), 0)

    def count(event: Event) -> None:
        if (status := status_after(event.data)) in counts:
            counts[status] += 1

    yard = options.open_yard()
    log_to_stderr()
    own = Worker(yard, slots=slots, on_event=count if as_json else None)
    if not once:
        logging.getLogger("skillyard.worker").info("The worker is running.")
    _run_until_signal(own.drain() if once else own.run())
    if as_json:
        terminal.out_json({"advanced": counts})


def _run_until_signal(work: Coroutine[Any, Any, None]) -> None:
    """Run `work` until SIGTERM or SIGINT cancels it. That is a clean end, with status 0."""

    async def main() -> None:
        task = asyncio.create_task(work)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(main())


def log_to_stderr() -> None:
    logger = logging.getLogger("skillyard")
    logger.setLevel(logging.INFO)
    logger.addHandler(_TerminalHandler())


class _TerminalHandler(logging.Handler):
    """Logs through `terminal`, since a line may quote a model or a skill."""

    def emit(self, record: logging.LogRecord) -> None:
        colour = "yellow" if record.levelno >= logging.WARNING else None
        terminal.note(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {self.format(record)}", fg=colour)
