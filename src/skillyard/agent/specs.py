"""Shortens the built-in tools' schemas, which go to the model with every request. No I/O."""

from typing import Any

from msgspec.structs import replace

from skillyard.core.messages import ToolSpec
from skillyard.tools.function import FunctionTool
from skillyard.tools.toolbox import RunToolbox

_FAR = 1 << 32


def specs_for_model(toolbox: RunToolbox) -> list[ToolSpec]:
    """Return the tools' specs, the built-in ones shortened. Calls are checked against the full."""
    tools = toolbox.offered.items()
    ours = {name for name, tool in tools if isinstance(tool, FunctionTool) and tool.is_built_in}
    return [_short(spec) if spec.name in ours else spec for spec in toolbox.specs]


def _short(spec: ToolSpec) -> ToolSpec:
    properties = {name: _parameter(each) for name, each in spec.parameters["properties"].items()}
    return replace(spec, parameters=spec.parameters | {"properties": properties})


def _parameter(schema: dict[str, Any]) -> dict[str, Any]:
    """Leave out that it may be null, an empty default, and bounds that no model would pass."""
    match schema:
        case {"anyOf": [only, {"type": "null"}], **rest}:
            schema = only | rest
    return {key: value for key, value in schema.items() if not _goes_without_saying(key, value)}


def _goes_without_saying(key: str, value: Any) -> bool:
    return (key in ("default", "minimum") and not value) or (key == "maximum" and value > _FAR)
