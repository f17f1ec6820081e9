"""Puts the routes together, behind the guard."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import msgspec
from litestar import Litestar, Response, Router, get
from litestar.di import Provide
from litestar.openapi import OpenAPIConfig
from litestar.openapi.spec import Components, SecurityScheme

from skillyard.server import errors, pages
from skillyard.server.context import AnyRequest, Server, callers_yard
from skillyard.server.guard import App, Guard, Message, Receive, Send
from skillyard.server.routes import (
    bots,
    chat,
    events,
    files,
    runs,
    schedules,
    sessions,
    skills,
    status,
    workflows,
)

_V1 = (runs, events, files, sessions, skills, workflows, bots, schedules, chat)


def create_app(server: Server, mounts: Mapping[str, App]) -> App:
    """`mounts` are other applications, each at one path. They are behind the guard too."""

    own = create_routes(server)

    async def route(scope: Message, receive: Receive, send: Send) -> None:
        app: App = own
        if mounted := mounts.get(path := scope["path"].rstrip("/")):
            app, scope["path_template"] = mounted, path
        await app(scope, receive, send)

    guard = Guard(route, server.yard, server.addresses, pages.sign_in_page())
    return server.metrics.measuring(guard)


def create_routes(server: Server) -> Litestar:
    async def shared() -> Server:
        return server

    return Litestar(
        [
            Router("/v1", route_handlers=[openapi, *(each.router for each in _V1)]),
            status.router,
            pages.router,
        ],
        dependencies={"yard": Provide(callers_yard), "server": Provide(shared)},
        exception_handlers={Exception: _failed},
        openapi_config=_openapi_config(),
        request_max_body_size=None,  # the guard's job
        logging_config=None,
    )


@get("/openapi.json", include_in_schema=False)
async def openapi(request: AnyRequest) -> dict[str, Any]:
    """Litestar would describe its own errors, and not ours."""
    schema: dict[str, Any] = request.app.openapi_schema.to_schema()
    [problem], components = msgspec.json.schema_components(
        [errors.Problem], ref_template="#/components/schemas/Error{name}"
    )
    schema["components"]["schemas"] |= {f"Error{name}": each for name, each in components.items()}
    failure = {"description": "An error", "content": {"application/json": {"schema": problem}}}
    for operation in (each for methods in schema["paths"].values() for each in methods.values()):
        operation["responses"].pop("400", None)
        operation["responses"]["default"] = failure
    return schema


def _openapi_config() -> OpenAPIConfig:
    return OpenAPIConfig(
        "Skillyard",
        version("skillyard"),
        components=Components(security_schemes={"token": SecurityScheme("http", scheme="bearer")}),
        security=[{"token": []}],
        use_handler_docstrings=True,
        operation_id_creator=lambda handler, *_: handler.handler_name,
        render_plugins=[],
        path="/v1/schema",
    )


def _failed(request: AnyRequest, error: Exception) -> Response[Any]:
    status, failure = errors.explain(error)
    if not request.scope["path"].startswith("/v1/") and "text/html" in request.headers.get(
        "accept", ""
    ):
        return pages.error_page(request, status, failure)
    headers = errors.headers_for(status) | (getattr(error, "headers", None) or {})
    return Response(
        errors.Problem(failure), status_code=status, headers=headers, media_type="application/json"
    )
