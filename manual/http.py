"""The tables of HTTP routes, from the server's OpenAPI description."""

import asyncio
from collections import defaultdict

from manual.markdown import joined, names, prose, table
from skillyard.core.limits import Limits
from skillyard.server.app import create_routes
from skillyard.server.errors import explain
from skillyard.server.policy import Restricting

_RESTRICTIONS = {f"`{name}`" for name in Restricting.__struct_fields__}
_PAGING = {"`?limit`", "`?cursor`"}


def description():
    """Return what `/v1/openapi.json` answers. It needs no running server."""
    return asyncio.run(create_routes(None).route_handler_method_map["/v1/openapi.json"]["GET"].fn())


def routes():
    document, by_tag = description(), defaultdict(list)
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            takes = "; ".join(filter(None, (_body(operation, document), _query(operation))))
            row = f"`{method.upper()} {path}`", prose(operation["description"]), takes
            by_tag[operation["tags"][0]].append(row)
    return joined(
        f"### {tag.capitalize()}\n\n{table(['Route', 'Does', 'Takes'], rows)}"
        for tag, rows in by_tag.items()
    )


def bounds():
    """List the limits that the server answers with another status than 400."""
    by_status = defaultdict(list)
    for name in Limits.__struct_fields__:
        by_status[explain(Limits().exceeded(name, ""))[0]].append(name)
    rows = [(str(status), names(each)) for status, each in by_status.items() if status != 400]
    return table(["Status", "Limit"], sorted(rows))


def _query(operation):
    parameters = [each for each in operation.get("parameters", ()) if each["in"] != "path"]
    shown = [f"`?{each['name']}`" for each in parameters if each["in"] == "query"]
    shown += [f"`{each['name']}`" for each in parameters if each["name"] == "Idempotency-Key"]
    return _shortened(shown, _PAGING, "paging")


def _body(operation, document):
    for content in operation.get("requestBody", {}).get("content", {}).values():
        reference = content["schema"].get("anyOf", [content["schema"]])[0]["$ref"]
        schema = document["components"]["schemas"][reference.rpartition("/")[2]]
        required = schema.get("required", ())
        shown = [f"**`{name}`**" for name in required]
        shown += [f"`{name}`" for name in schema["properties"] if name not in required]
        return _shortened(shown, _RESTRICTIONS, "restrictions")
    return ""


def _shortened(shown, group, word):
    """Join the names, with `word` in place of `group` if all of that is among them."""
    if group <= set(shown):
        shown = [*(each for each in shown if each not in group), word]
    return ", ".join(shown)
