"""Describes the API as an OpenAPI document.

Litestar finds the routes and their parameters. msgspec describes the JSON, since it is what reads
and writes it: Litestar's schemas have no docstrings, and refuse some values that are valid.
"""

from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from typing import Any, TypeAlias, get_args, get_type_hints

import msgspec
from litestar import Litestar, Router
from litestar.di import Provide
from litestar.openapi import OpenAPIConfig
from litestar.openapi.spec import Components, SecurityScheme
from litestar.routes import HTTPRoute

from skillyard.core.limits import Limits
from skillyard.core.results import Artifact, ExecResult, RunResult, WorkflowResult
from skillyard.server.ephemeral import Inlined
from skillyard.server.errors import Problem
from skillyard.server.shown import DATA

Json: TypeAlias = dict[str, Any]

_JSON = "application/json"
_STAND_IN_FOR = {WorkflowResult: RunResult, ExecResult: RunResult, Inlined: Artifact}
"""Subclasses that a route may return in place of the type that it declares."""


def describe(routers: Sequence[Router], dependencies: Mapping[str, Provide]) -> Json:
    """Build the document.

    Litestar needs an application for that. It is never served, since Litestar's own documentation
    pages would load scripts from a CDN.
    """
    config = OpenAPIConfig(
        "Skillyard",
        version("skillyard"),
        components=Components(security_schemes={"token": SecurityScheme("http", scheme="bearer")}),
        security=[{"token": []}],
        use_handler_docstrings=True,
        operation_id_creator=lambda handler, *_: handler.handler_name,
    )
    app = Litestar(routers, dependencies=dependencies, openapi_config=config, logging_config=None)
    document = app.openapi_schema.to_schema()
    bodies = list(_bodies(app, document))
    kinds = [*(kind for _, kind in bodies), *DATA.values(), *_STAND_IN_FOR]
    found, schemas = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/{name}"
    )
    schema_of = dict(zip(kinds, found, strict=True))
    for content, kind in bodies:
        content["schema"] = schema_of[kind]
    schemas["Event"]["oneOf"] = [
        {"title": name, "properties": {"type": {"const": name}, "data": schema_of[kind]}}
        for name, kind in DATA.items()
    ]
    for kind, declared in _STAND_IN_FOR.items():
        schemas[declared.__name__]["properties"] |= schemas.pop(kind.__name__)["properties"]
    for schema in schemas.values():
        if limits := schema.get("properties", {}).get("limits"):
            limits["propertyNames"] = {"enum": Limits.__struct_fields__}
    document["components"]["schemas"] = schemas | {
        "Form": document["components"]["schemas"]["Form"]
    }
    return document


def _bodies(app: Litestar, document: Json) -> Iterator[tuple[Json, Any]]:
    """Yield each place in the document where there is JSON, with the type of that JSON.

    A route whose annotation cannot say what it returns names the types in its `opt`: `json` for a
    whole answer, and `events` for each event of a stream.
    """
    for route in app.routes:
        for handler in route.route_handlers if isinstance(route, HTTPRoute) else ():
            [method] = handler.http_methods
            if not (operation := document["paths"].get(route.path_format, {}).get(method.lower())):
                continue
            hints, responses = get_type_hints(handler.fn), operation["responses"]
            if body := operation.get("requestBody", {}).get("content", {}).get(_JSON):
                yield body, hints["data"]
                operation["requestBody"]["required"] = type(None) not in get_args(hints["data"])
            success = responses[str(handler.status_code)].get("content", {})
            if isinstance(whole := handler.opt.get("json", hints["return"]), type(msgspec.Struct)):
                yield success[_JSON], whole
            if event := handler.opt.get("events"):
                yield success.setdefault("text/event-stream", {}), event
            responses.pop("400", None)  # Litestar's own
            failure: Json = {}
            responses["default"] = {"description": "An error", "content": {_JSON: failure}}
            yield failure, Problem
