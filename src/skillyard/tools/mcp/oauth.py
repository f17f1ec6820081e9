"""Logs in to a remote MCP server, and signs a run's requests to it.

The SDK does the protocol. It stores what a later process needs for a refresh, and lets only one
process refresh at a time, since a refresh token may work only once.
"""

import asyncio
import os
import sys
import webbrowser
from collections.abc import Callable
from functools import partial

import httpx2
from mcp.client.oauth import (
    AuthContext,
    AuthorizationRequiredError,
    FileOAuthStore,
    OAuthApp,
    OAuthUnavailableError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    ServerSettingsLookup,
    UserAuth,
    authorize_in_browser,
)
from mcp.client.oauth import OAuthError as OAuthError

from skillyard.core.aio import call_host
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.fs.write import private_folder
from skillyard.core.http import async_client, trust_store
from skillyard.core.mcp import Server
from skillyard.core.scope import Scope
from skillyard.sandbox.proxy.client import guarded_client
from skillyard.sandbox.proxy.hosts import HostGuard, Refused
from skillyard.tools.mcp.tokens import folder_of

LOGIN_S = 300
_READ_S = 30
_FOR_A_BROWSER = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
_NO_PROXY = dict.fromkeys(("all://localhost", "all://127.0.0.1", "all://[::1]"))


def auth_for(server: Server, scope: Scope) -> UserAuth:
    """Return what adds this scope's token to a request, if it has one. It opens no browser."""

    async def settings(_: AuthContext) -> ServerSettings | None:
        # The SDK stores no configured secret. A refresh sends it to the issuer of the login alone.
        tokens = server.oauth.client_secret and await _auth(server, scope).get_tokens()
        return _settings(server, tokens.authorization_server.issuer) if tokens else None

    return _auth(server, scope, settings)


async def login(
    server: Server,
    scope: Scope,
    show: Callable[[str], None],
    paste: Callable[[], str] | None = None,
    timeout_s: float = LOGIN_S,
) -> None:
    """Have the user approve in a browser, and store the tokens.

    `show` gets the URL to open. `paste` may block, and returns the address at which a browser on
    another machine ended, or "" if there will be none.
    """
    if not server.url:
        message = f"The MCP server '{server.name}' is a local one, which has no login."
        raise bad_input("mcp_login_failed", message, "Give it its key as a variable.")
    private_folder(folder_of(server.name).parent)
    try:
        issuer = (await _auth(server, scope).discover()).authorization_server.issuer
        auth = _auth(server, scope, {server.url: _settings(server, issuer)})
        await authorize_in_browser(auth, open_url=partial(_visit, show, paste), timeout=timeout_s)
    except OAuthError as error:
        fix = f"Run `{_command(server)}` again. If it takes a key, put that in a header."
        if isinstance(error, PreRegistrationRequiredError):
            fix = (
                "Register an application there, with the redirect URI "
                "http://localhost:PORT/callback. Then set the server's oauth.clientId and "
                "oauth.callbackPort."
            )
            error = OAuthError(f"{error.issuer} does not register clients by itself")
        if isinstance(error.__cause__, Refused):
            error = OAuthError(str(error.__cause__).partition(";")[0])
            fix = f"To allow that, name it: skillyard trust {server.skill} --allow-host ADDRESS"
        message = f"The login to the MCP server '{server.name}' failed: {error}."
        raise SkillyardError("mcp_login_failed", message, fix) from None


def explain(server: Server, error: OAuthError) -> SkillyardError:
    """Turn an error of `auth_for` into ours, less the server's text, which may hold a secret."""
    if isinstance(error, OAuthUnavailableError):
        message = f"The login to the MCP server '{server.name}' could not be renewed: {error}."
        return SkillyardError("mcp_login_failed", message, "Try again later.")
    cause = "" if isinstance(error, AuthorizationRequiredError) else f" {error}."
    message = f"The MCP server '{server.name}' needs a login.{cause}"
    return SkillyardError("mcp_login_needed", message, f"The user can run `{_command(server)}`.")


def _command(server: Server) -> str:
    return f"skillyard mcp login {server.name}"


def _auth(
    server: Server,
    scope: Scope,
    settings: dict[str, ServerSettings] | ServerSettingsLookup | None = None,
) -> UserAuth:
    app = OAuthApp(
        "Skillyard",
        store=FileOAuthStore(folder_of(server.name), encryption_key=None),
        server_settings=settings,
        http_client_factory=partial(_client, server),
    )
    return app.auth(server.url, user_id=scope.key)


def _client(server: Server) -> httpx2.AsyncClient:
    """Build the client for a login. A skill's server may use public hosts, and its allowed ones."""
    if server.skill:
        return guarded_client(HostGuard(("*", *server.allow_hosts)), _READ_S)
    return httpx2.AsyncClient(verify=trust_store(), mounts=_NO_PROXY)


def _settings(server: Server, issuer: str) -> ServerSettings:
    given, port = server.oauth, server.oauth.callback_port
    if not given.client_id:
        callback = f"http://127.0.0.1:{port}/{{issuer_hash}}/callback"
        return ServerSettings(redirect_uri=callback, scopes=given.scopes or None)
    secret = given.client_secret or None
    return ServerSettings(
        client=RegisteredClient(issuer=issuer, client_id=given.client_id, client_secret=secret),
        redirect_uri=f"http://localhost:{port}/callback",  # what other hosts have users register
        allow_fixed_redirect_uri=True,
        scopes=given.scopes or None,
    )


async def _visit(show: Callable[[str], None], paste: Callable[[], str] | None, start: str) -> None:
    """Send the user to the login page, to which the SDK's listener at `start` redirects."""
    async with async_client(start, _READ_S) as listener:
        show(page := (await listener.get(start)).headers["location"])
        async with asyncio.TaskGroup() as tasks:
            # With no display, `webbrowser` would start a text browser over the prompt.
            if sys.platform == "darwin" or any(map(os.environ.get, _FOR_A_BROWSER)):
                tasks.create_task(call_host(webbrowser.open, start))
            while paste and (line := await call_host(paste)):
                if not await _hand_over(line, start, listener):
                    show(page)


async def _hand_over(pasted: str, start: str, listener: httpx2.AsyncClient) -> bool:
    """Give a pasted address to the listener, as the browser would. False if it is another one."""
    try:
        url = httpx2.URL("http://" + pasted.strip(" \r\n\t'\"").removeprefix("http://"))
    except httpx2.InvalidURL:
        return False
    if not {"code", "error"} & set(url.params):  # the login page has the right `state` too
        return False
    return (await listener.get(httpx2.URL(start).copy_with(raw_path=url.raw_path))).is_success
