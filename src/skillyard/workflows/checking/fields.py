"""Finds fields that would do something other than they seem to: nothing, or overwrite a key."""

import re

from skillyard.core.json_text import Place, leaves
from skillyard.workflows import document as d
from skillyard.workflows import graph
from skillyard.workflows.checking.findings import Findings
from skillyard.workflows.checking.results import sure_keys
from skillyard.workflows.loading import Source

_ONE_MODEL = "Every step uses the run's model, as it is set up."
_UNUSED = {
    "budget": "What a run may cost is set by --max-cost (in Python, the limit cost_usd).",
    "samples": "A step is run once.",
    "voteField": "A step is run once, so there is no vote.",
    "effort": _ONE_MODEL,
    "thinking": _ONE_MODEL,
    "tier": _ONE_MODEL,
}


def check_quoting(source: Source, found: Findings) -> None:
    """Find each `{name}` with no quotes, which YAML reads as a mapping."""
    lines = source.yaml.split("\n")
    for place, value in leaves(source.data) if source.yaml else ():
        if value is None and place and (number := source.line_of(place) or 0) <= len(lines):
            name = str(place[-1])
            if re.search(rf"""(?<!["'])\{{ *{re.escape(name)} *\}}""", lines[number - 1]):
                message = f"YAML reads a bare {{{name}}} as a mapping, not as a placeholder."
                found.add(place[:-1], "invalid_value", message, f'Put it in quotes: "{{{name}}}".')
                found.give_up_on(place[:-1])


def warn_of_unused(workflow: d.Workflow, found: Findings) -> None:
    """Warn once for each name that is accepted for AgentRun's sake, and has no effect."""
    places: list[Place] = [()]
    for place, node in graph.walk(workflow):
        places += [place, (*place, "workflow")] if isinstance(node, d.Child) else [place]
    for name, instead in _UNUSED.items():
        if first := next((at for x in places if found.is_written(at := (*x, name))), None):
            found.warn(first, f"'{name}' has no effect. {instead}")


def check_keys(node: d.Node, place: Place, found: Findings) -> None:
    """Check the keys that a node writes."""
    keys = {"as": getattr(node, "as_", None), "failedAs": getattr(node, "failed_as", None)}
    if isinstance(node, d.Submitting | d.Code) and not found.is_written((*place, "as")):
        keys["label"] = node.label
    for field, key in keys.items():
        if "$" in (key or ""):
            message = f"'{key}' would be a key of the state, where $ marks those such as a$answers."
            found.add((*place, field), "invalid_value", message, "Rename it.")
    if isinstance(node, d.Parallel):
        taken: set[str] = set()
        for within, branch in graph.children(node):
            own = sure_keys(branch) if found.is_whole(place + within) else set()
            for key in sorted(own & taken):
                message = f"This branch and an earlier one both write '{key}'."
                found.add(place + within, "write_conflict", message, "Give each its own `as`.")
            taken |= own
