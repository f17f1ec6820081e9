"""References in a tool's schema are inlined, unless they recurse."""

import json

from skillyard.core.messages import ToolSpec
from tests.models.asking import ask
from tests.support.model_server import say

TEXT = {"type": "string"}


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


def having(**properties):
    return {"type": "object", "properties": properties}


def sent(server, schema):
    server.script(say("ok"))
    ask(server, "ollama", tools=[ToolSpec("f", "", schema)])
    return server.requests[0]["tools"][0]["function"]["parameters"]


def test_nested_references_are_inlined(server):
    named = {"Trip": having(stops={"items": ref("City")}), "City": having(name=TEXT)}
    schema = having(trip=ref("Trip") | {"description": "Mine"}, back={"$ref": "#/properties/trip"})
    trip = having(stops={"items": having(name=TEXT)}) | {"description": "Mine"}
    assert sent(server, schema | {"$defs": named}) == having(trip=trip, back=trip)


def test_one_that_recurses_or_leads_nowhere_stays(server):
    named = {"$defs": {"Node": having(next=ref("Node"))}}
    others = {"whole": {"$ref": "#"}, "lost": ref("Lost"), "$ref": TEXT}
    schema = having(first=ref("Node"), **others) | named
    assert sent(server, schema) == schema


def test_references_that_multiply_are_bounded(server):
    named = {str(n): having(a=ref(n + 1), b=ref(n + 1)) for n in range(60)}
    assert len(json.dumps(sent(server, ref(0) | {"$defs": named}))) < 200_000
