"""Builds the ASGI application: every route behind the guard, and the OpenAPI description."""

from collections.abc import Mapping
from functools import cache
from types import ModuleType
from typing import Any

import msgspec
from litestar import Litestar, Response, Router, get
from litestar.di import Provide
from litestar.handlers import HTTPRouteHandler

from skillyard.server import errors, openapi, policy
from skillyard.server.context import (
    AnyRequest,
    Server,
    Shared,
    Yard,
    callers_name,
    callers_signer,
    callers_yard,
)
from skillyard.server.guard import Addresses, App, Guard, Message, Receive, Send
from skillyard.server.health import HealthStatus
from skillyard.server.pages import evals as eval_pages
from skillyard.server.pages import routes as pages
from skillyard.server.pages import skill as skill_page
from skillyard.server.pages import usage as usage_page
from skillyard.server.pages import workflows as workflow_pages
from skillyard.server.pages.rendering import html
from skillyard.server.routes import (
    bots,
    chat,
    evals,
    events,
    files,
    runs,
    schedules,
    sessions,
    skills,
    trust,
    usage,
    workflows,
)
from skillyard.server.wording import for_page

_PROMETHEUS = "text/plain; version=0.0.4"
_V1 = {
    "runs": [runs, events],
    "files": [files],
    "sessions": [sessions],
    "skills": [skills],
    "trust": [trust],
    "evals": [evals],
    "workflows": [workflows],
    "bots": [bots],
    "schedules": [schedules],
    "chat": [chat],
    "usage": [usage],
}
"""The modules with the routes under /v1, by their tag in the OpenAPI description."""
_PAGES = (pages, skill_page, workflow_pages, eval_pages, usage_page)


def create_app(server: Server, addresses: Addresses, mounts: Mapping[str, App]) -> App:
    """Build the application. `mounts` are other ASGI applications by path, also guarded."""
    own = create_routes(server)

    async def route(scope: Message, receive: Receive, send: Send) -> None:
        app: App = own
        if mounted := mounts.get(path := scope["path"].rstrip("/")):
            app, scope["path_template"] = mounted, path
        await app(scope, receive, send)

    guard = Guard(route, server.yard, addresses, html("signin").encode())
    return server.metrics.measuring(guard)


def create_routes(server: Server) -> Litestar:
    async def shared() -> Server:
        return server

    dependencies = {
        "yard": Provide(callers_yard),
        "caller": Provide(callers_name),
        "sign": Provide(callers_signer),
        "server": Provide(shared),
    }
    api = [Router("/v1", route_handlers=_handlers(*_V1[tag]), tags=[tag]) for tag in _V1]
    api.append(Router("/", route_handlers=[health, metrics], tags=["status"]))
    described = cache(lambda: openapi.describe(api, dependencies))

    @get("/v1/openapi.json", sync_to_thread=True)
    def description() -> dict[str, Any]:
        return described()

    return Litestar(
        [*api, description, *_handlers(*_PAGES)],
        dependencies=dependencies,
        exception_handlers={Exception: _error_response},
        openapi_config=None,
        request_max_body_size=None,  # the guard's job
        logging_config=None,
    )


@get("/health", security=[{}])
async def health(server: Shared) -> HealthStatus:
    """Report whether the server can work: 503 if it cannot store a run. It needs no token."""
    return await server.health.status()


@get("/metrics", media_type=_PROMETHEUS)
async def metrics(yard: Yard, server: Shared) -> Response[bytes]:
    """Get the Prometheus metrics. They count every scope, so the token must have none."""
    if yard.scope != server.yard.scope:
        raise policy.forbidden("The metrics count every scope.", "Use a token that has none.")
    unfinished = await yard.runs.acount_unfinished()
    return Response(server.metrics.text(unfinished), media_type=_PROMETHEUS)


def _handlers(*modules: ModuleType) -> list[HTTPRouteHandler]:
    """List the route handlers that these modules define."""
    values = (value for module in modules for value in vars(module).values())
    return [value for value in values if isinstance(value, HTTPRouteHandler)]


def _error_response(request: AnyRequest, error: Exception) -> Response[Any]:
    status, failure = errors.explain(error)
    if failure.code == "request_invalid" and (fix := request.route_handler.opt.get("fix")):
        failure = msgspec.structs.replace(failure, fix=fix)
    if "text/html" in request.headers.get("accept", ""):
        failure = for_page(failure)
        if not request.scope["path"].startswith("/v1/"):
            return pages.error_page(request, status, failure)
    headers = errors.headers_for(status, failure.code) | (getattr(error, "headers", None) or {})
    return Response(
        errors.Problem(failure), status_code=status, headers=headers, media_type="application/json"
    )
