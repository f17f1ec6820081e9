"""The API's description."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import msgspec
from litestar import Litestar, Router
from litestar.di import Provide
from litestar.openapi import OpenAPIConfig
from litestar.openapi.spec import Components, SecurityScheme

from skillyard.server import errors


def describe(routers: Sequence[Router], dependencies: Mapping[str, Provide]) -> dict[str, Any]:
    """By an application that is never served, since it adds a page with scripts from a CDN."""
    config = OpenAPIConfig(
        "Skillyard",
        version("skillyard"),
        components=Components(security_schemes={"token": SecurityScheme("http", scheme="bearer")}),
        security=[{"token": []}],
        use_handler_docstrings=True,
        operation_id_creator=lambda handler, *_: handler.handler_name,
    )
    app = Litestar(routers, dependencies=dependencies, openapi_config=config, logging_config=None)
    return _with_our_errors(app.openapi_schema.to_schema())


def _with_our_errors(schema: dict[str, Any]) -> dict[str, Any]:
    """Litestar describes its own."""
    [problem], components = msgspec.json.schema_components(
        [errors.Problem], ref_template="#/components/schemas/Error{name}"
    )
    schema["components"]["schemas"] |= {f"Error{name}": each for name, each in components.items()}
    failure = {"description": "An error", "content": {"application/json": {"schema": problem}}}
    for operation in (each for methods in schema["paths"].values() for each in methods.values()):
        operation["responses"].pop("400", None)
        operation["responses"]["default"] = failure
    return schema
