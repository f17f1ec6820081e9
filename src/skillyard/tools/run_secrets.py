"""Finds the values of secrets: in the environment, or for each scope from the host's function."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Collection, Iterable
from typing import TypeAlias

from skillyard.core.aio import call_host
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.limits import KIB, Limits
from skillyard.core.mcp import Server
from skillyard.core.scope import Scope
from skillyard.core.text import some_of, well_formed
from skillyard.storage.journal import Journal
from skillyard.tools.environment import from_environment

GetSecret: TypeAlias = Callable[[Scope, str], str | Awaitable[str | None] | None]
"""Gives one scope's value of a secret, or None if it has none."""

_MOST_BYTES = 64 * KIB

log = logging.getLogger("skillyard.secrets")


class RunSecrets:
    """Gives a run's commands and servers their secrets, and has the run redact each from then on.

    With `get_secret`, each use asks it again, and no secret comes from the environment.
    """

    def __init__(self, journal: Journal, get_secret: GetSecret | None) -> None:
        self._journal, self.get_secret = journal, get_secret

    async def for_command(self, names: Collection[str]) -> dict[str, str]:
        """Return the secrets' values. One that the scope lacks is left out, with a warning."""
        if not self.get_secret:
            return from_environment(names)
        journal = self._journal
        values = await ask(self.get_secret, journal.scope, names, journal.started.settings.limits)
        journal.redactor.add(values)
        if lacking := [name for name in names if name not in values]:
            await journal.warn(f"This scope has no {some_of(lacking)}, so commands do not get it.")
        return values

    async def for_server(self, server: Server) -> dict[str, str]:
        """Return the values of the variables that an MCP server names."""
        journal, started = self._journal, self._journal.started
        names = [name for each in (started.settings, *started.trusted) for name in each.secrets]
        plain, hidden = await variables_of(
            server, names, self.get_secret, journal.scope, started.settings.limits
        )
        journal.redactor.add(hidden)
        return plain | hidden


async def variables_of(
    server: Server,
    secrets: Collection[str],
    get_secret: GetSecret | None,
    scope: Scope,
    limits: Limits,
) -> tuple[dict[str, str], dict[str, str]]:
    """Return a server's variables: those from the environment, and those from `get_secret`."""
    hidden = _secret_names(server, secrets) if get_secret else set()
    asked = [name for name in server.variables if name in hidden]
    plain = from_environment(n for n in server.variables if n in os.environ and n not in hidden)
    values = await ask(get_secret, scope, asked, limits) if get_secret else {}
    if lacking := [name for name in server.unset(values) if name in hidden]:
        message = (
            f"The MCP server '{server.name}' needs {some_of(lacking)}, which this scope lacks."
        )
        raise bad_input("mcp_variable_unset", message, "Have get_secret give it.")
    return plain, values


def assumed_variables(
    server: Server, secrets: Collection[str], has_get_secret: bool
) -> dict[str, str]:
    """Return the variables to check a server's set-up with, assuming that `get_secret` works."""
    hidden = _secret_names(server, secrets) if has_get_secret else set()
    return os.environ | dict.fromkeys(hidden, "assumed")


def _secret_names(server: Server, secrets: Collection[str]) -> set[str]:
    return {*server.credentials, *secrets}


async def ask(
    get_secret: GetSecret, scope: Scope, names: Iterable[str], limits: Limits
) -> dict[str, str]:
    """Return the values that the scope has. Raises `secret_unavailable` if one cannot be had."""
    values = {name: await _one(get_secret, scope, name, limits) for name in dict.fromkeys(names)}
    return {name: value for name, value in values.items() if value is not None}


async def _one(get_secret: GetSecret, scope: Scope, name: str, limits: Limits) -> str | None:
    try:
        async with asyncio.timeout(limits.secret_seconds) as deadline:
            value: object = await call_host(get_secret, scope, name)
    except Exception as error:
        if deadline.expired():
            raise _unavailable(
                name, f"took over {limits.describe('secret_seconds')} (secret_seconds)"
            ) from None
        # Its text may hold a secret, or another scope's data, so only the host is told that.
        log.exception("get_secret failed for %s of %s", name, scope)
        raise _unavailable(name, f"raised {type(error).__name__}") from None
    if value is None:
        return None
    if not isinstance(value, str):
        raise _unavailable(name, f"gave a value of the type {type(value).__name__}, and not str")
    if "\0" in value or value != well_formed(value) or len(value.encode()) > _MOST_BYTES:
        raise _unavailable(name, "gave a value that is not text, or is over 64 KiB")
    return value


def _unavailable(name: str, why: str) -> SkillyardError:
    message = f"The secret {name} is unavailable: the host's get_secret {why}."
    return SkillyardError("secret_unavailable", message, "Nothing ran. Try again once that works.")
