"""The Python SDK's MCP server behind its OAuth routes. It approves everyone, and rotates tokens."""

import secrets
import time
from contextlib import contextmanager

import anyio
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.shared.auth import OAuthToken

from tests.support.mcp_sdk_server import make_server
from tests.support.mcp_servers import serving


class Provider:
    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.lifetime, self.refresh_takes, self.declines = 3600, 0, False
        self.issued, self.refreshes, self.calls = [], 0, []

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        code = secrets.token_hex()
        self.codes[code] = AuthorizationCode(
            **params.model_dump() | {"scopes": params.scopes or []},
            code=code,
            client_id=client.client_id,
            expires_at=time.time() + 60,
        )
        answer = {"error": "access_denied"} if self.declines else {"code": code}
        return construct_redirect_uri(str(params.redirect_uri), state=params.state, **answer)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def load_refresh_token(self, client, token):
        self.refreshes += 1
        return self.refresh.pop(token, None)

    async def exchange_refresh_token(self, client, old, scopes):
        await anyio.sleep(self.refresh_takes)
        return await self.exchange_authorization_code(client, old)

    async def exchange_authorization_code(self, client, grant):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        about = {"client_id": client.client_id, "scopes": grant.scopes, "resource": grant.resource}
        expiry = int(time.time()) + self.lifetime
        self.access[access] = AccessToken(token=access, expires_at=expiry, **about)
        self.refresh[refresh] = RefreshToken(token=refresh, **about)
        self.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.lifetime)


@contextmanager
def protected(registers=True):
    """Gives the `Provider`, with the server's `url`."""
    provider = Provider()

    def make_app(origin):
        provider.url = f"{origin}/mcp"
        auth = AuthSettings(
            issuer_url=origin,
            resource_server_url=provider.url,
            validate_token_resource=True,
            client_registration_options=ClientRegistrationOptions(enabled=registers),
        )
        server = make_server(provider.calls, auth=auth, auth_server_provider=provider)

        @server.tool()
        def whoami() -> str:
            return f"You sent {get_access_token().token}."

        return server.streamable_http_app()

    with serving(make_app):
        yield provider
