"""`skillyard serve`, and the tokens that it asks for."""

from typing import Any

import click
import msgspec

from skillyard import serving
from skillyard.cli import options, terminal
from skillyard.cli.runs import local_time
from skillyard.cli.turn import introduce_model
from skillyard.cli.worker import log_to_stderr, until_stopped
from skillyard.core.errors import SkillyardError
from skillyard.core.scope import Scope


@click.command()
@click.option("--host", default="127.0.0.1", help="The address to bind. [default: 127.0.0.1]")
@click.option(
    "--port",
    type=options.whole(0, 65535),
    default=serving.PORT,
    metavar="N",
    help=f"0 takes any that is free. [default: {serving.PORT}]",
)
@options.many("--url", "urls", metavar="URL", help="Where clients reach it, as behind a proxy.")
@options.many(
    "--workflow", "workflows", metavar="FILE", type=click.Path(), help="Offer this workflow."
)
@click.option(
    "--slots",
    type=options.whole(0, 10_000),
    metavar="N",
    help=f"How many runs to advance at once. [default: {serving.SLOTS}; with Temporal, 0]",
)
@options.RESTRICTIONS
@click.option("--allow-code", is_flag=True, help="Let workflows have code nodes.")
@click.option("--allow-shell", is_flag=True, help="Let workflows run shell commands.")
@options.MODEL
@options.SKILLS
@options.SANDBOX
@click.option("-y", "--yes", is_flag=True, help="Download the local model without asking.")
@options.JSON
def serve(yes: bool, as_json: bool, **given: Any) -> None:
    """Serve the HTTP API, the pages and MCP, and do a worker's job.

    The first start prints a sign-in link. No request can loosen the options given here.
    """
    own = {name: given.pop(name) for name in ("host", "port", "urls", "workflows", "slots")}
    yard = options.open_yard(given)
    try:
        introduce_model(yard.settings, yes)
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
    until_stopped(serving.serve(yard, on_ready=ready, **own))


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
@options.JSON
def create(name: str, as_json: bool, **scope: str) -> None:
    """Make a token, and print it, once. With no scope, it sees what the command line sees."""
    made = options.open_yard({}).tokens.create(name, scope=Scope(**scope))
    if as_json:
        terminal.out_json(made)
    else:
        terminal.out(made.token)
        terminal.note(f"That is {made.token_id}. It cannot be shown again.", dim=True)


@token.command("list")
@options.JSON
def list_tokens(as_json: bool) -> None:
    """List the tokens, without their secrets."""
    tokens = options.open_yard({}).tokens.list()
    if as_json:
        terminal.out_json({"tokens": tokens})
        return
    terminal.table(
        [(t.token_id, local_time(t.created_at), _scope(t.scope), t.name) for t in tokens]
    )
    if not tokens:
        terminal.note("No tokens.", dim=True)


@token.command()
@click.argument("token_id", metavar="ID")
@options.JSON
def revoke(token_id: str, as_json: bool) -> None:
    """Refuse a token from now on. What was made with it stays."""
    options.open_yard({}).tokens.revoke(token_id)
    terminal.out_json({"revoked": token_id}) if as_json else terminal.out(f"Revoked {token_id}.")


def _scope(scope: Scope) -> str:
    parts = msgspec.structs.asdict(scope).items()
    return " ".join(f"{part}={value}" for part, value in parts if value) or "-"
