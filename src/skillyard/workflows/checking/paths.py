"""Checks that each path a step reads is given by the input or an earlier step.

A path passes if that cannot be known before the run.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

from skillyard.core.errors import did_you_mean
from skillyard.core.json_text import Place, leaves
from skillyard.workflows import document as d
from skillyard.workflows import graph
from skillyard.workflows.checking.findings import Findings, one_of
from skillyard.workflows.state import paths_in, steps_of

_Keys: TypeAlias = dict[str, "_Keys"] | None
"""The keys that a value may have, and those inside each of them. None means any keys."""

_ITEM: dict[str, _Keys] = {"item": None, "item_index": None}
_ADD_KEYS = {"$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties", "dependentSchemas"}


def check_paths(workflow: d.Workflow, at: Place, found: Findings) -> None:
    flow = _PathCheck(workflow.schemas, found)
    keys = _keys_of(workflow.schemas.get(workflow.input.schema_id, {})) if workflow.input else None
    keys = flow.after(workflow.root, (*at, "root"), keys)
    flow.read(workflow.output.path, (*at, "output", "path"), keys)


class _PathCheck:
    def __init__(self, schemas: dict[str, dict[str, Any]], found: Findings) -> None:
        self._schemas = schemas
        self._found = found

    def after(self, node: d.Node, place: Place, keys: _Keys) -> _Keys:
        """Check what `node` reads, and return the state's keys once it has run."""
        if keys is None or isinstance(node, d.Code | d.Loop):
            return None
        if isinstance(node, d.Chain):
            for within, step in graph.children(node):
                keys = self.after(step, place + within, keys)
            return keys if self._found.is_readable((*place, "steps")) else None
        for within, path in _reads(node):
            self.read(path, place + within, keys | _ITEM if isinstance(node, d.Sift) else keys)
        written = keys | self._writes(node)
        match node:
            case d.Map() | d.Parallel() | d.Route():
                inside = keys | _ITEM if isinstance(node, d.Map) else written
                for within, body in graph.children(node):
                    self.after(body, place + within, inside)
                return None
            case d.Submitting(verify=d.Verify(state=template)):
                for within, path in _placeholders(template, ("verify", "state")):
                    self.read(path, place + within, written | {"submission": None})
        return written if self._found.is_whole(place) else None

    def read(self, path: str, place: Place, keys: _Keys) -> None:
        for step in steps_of(path, keys or ()):
            if keys is None:
                return
            if step not in keys:
                fix = did_you_mean(step, keys) or f"Declare or write '{step}' first. {one_of(keys)}"
                message = f"Neither the input nor an earlier step gives '{path}'."
                self._found.add(place, "no_producer", message, fix.strip())
                return
            keys = keys[step]

    def _writes(self, node: d.Step) -> dict[str, _Keys]:
        key = getattr(node, "as_", None) or node.label
        match node:
            case d.Report() | d.Deliver():
                return {"report_markdown": None, "artifact": None}
            case d.Submitting() | d.Judge():
                # Their results hold only the keys that the schema names.
                schema = self._schemas.get(node.out, {})
                record = "answers" if isinstance(node, d.Judge) else "verify"
                value = _keys_of(schema) if "properties" in schema else None
                return {key: value, f"{key}${record}": None}
            case d.Pick() | d.Route():
                return {key: None, f"{key}$answers": None}
            case d.Call() | d.Sift() | d.Child():
                return {key: None}
        return {}


def _reads(node: d.Step) -> Iterator[tuple[Place, str]]:
    for index, path in enumerate(getattr(node, "requires", ())):
        yield ("requires", index), path
    for name in ("state", "args", "input", "env", "produces"):
        yield from _placeholders(getattr(node, name, None), (name,))
    match node:
        case d.Map() | d.Pick() | d.Sift():
            yield ("itemsPath",), node.items_path
        case d.Route(value_path=str(path)):
            yield ("valuePath",), path
        case d.Escalate(when=d.Ask(state=template)):
            yield from _placeholders(template, ("when", "state"))
        case d.Escalate(when=d.Empty() | d.NoNewItems()):
            pass  # these two ask whether something is absent
        case d.Escalate(when=predicate):
            yield ("when", "path"), getattr(predicate, "path", "")


def _placeholders(template: Any, place: Place) -> Iterator[tuple[Place, str]]:
    for within, text in leaves(template, place):
        if isinstance(text, str):
            yield from ((within, path) for path in paths_in(text))


def _keys_of(schema: dict[str, Any]) -> _Keys:
    properties, required = schema.get("properties", {}), schema.get("required", [])
    others = schema.get("additionalProperties")
    if not isinstance(properties, dict) or not isinstance(required, list):
        return None
    if _ADD_KEYS & schema.keys() or others not in (None, False):
        return None
    keys: _Keys = dict.fromkeys(map(str, [*properties, *required]))
    return keys if keys or others is False else None
