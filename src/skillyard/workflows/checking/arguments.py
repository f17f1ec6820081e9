"""Checks the `args` of each tool call against its tool, as far as they are written out."""

from collections.abc import Mapping
from typing import Any

from skillyard.core.errors import did_you_mean
from skillyard.core.json_text import Place
from skillyard.tools.function import FunctionTool
from skillyard.tools.tool import Tool
from skillyard.workflows import document as d
from skillyard.workflows import graph
from skillyard.workflows.checking.findings import Findings, one_of
from skillyard.workflows.state import fill, inserted_values


def check_arguments(workflow: d.Workflow, tools: Mapping[str, Tool], found: Findings) -> None:
    for place, node in graph.walk(workflow):
        if isinstance(node, d.Call) and node.via == "tool" and (tool := tools.get(node.tool or "")):
            _check(node.args, tool, (*place, "args"), found)


def _check(given: dict[str, Any], tool: Tool, place: Place, found: Findings) -> None:
    name, schema = tool.spec.name, tool.spec.parameters
    names = list(schema.get("properties", ()))
    missing = [each for each in schema.get("required", ()) if each not in given]
    for key, value in given.items():
        if key not in names and schema.get("additionalProperties") is False:
            guess = did_you_mean(key, [each for each in names if each not in given])
            missing = [each for each in missing if f"'{each}'" not in guess]
            message, fix = f"{name} takes no '{key}'.", guess + one_of(names, "Remove it.")
        elif isinstance(tool, FunctionTool) and (why := _misfit(tool, key, value)):
            message, fix = f"{name} cannot take this '{key}': {why}.", "Correct the value."
        else:
            continue
        found.add((*place, key), "invalid_arguments", message, fix)
    for key in missing:
        found.add(place, "invalid_arguments", f"{name} needs '{key}'.", "Add it to 'args'.")


def _misfit(tool: FunctionTool[..., Any], key: str, template: Any) -> str:
    if any(True for _ in inserted_values(template, {})):
        return ""
    return tool.signature.misfit(key, fill(template, {}))
