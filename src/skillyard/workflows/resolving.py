"""Holds the result that a person gives for a `call` to what that step could have given."""

from collections.abc import Iterator
from typing import Any

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.limits import Limits
from skillyard.core.text import shorten
from skillyard.workflows import document as d
from skillyard.workflows.predicates import holds
from skillyard.workflows.schemas import Schemas


class _ShellResult(msgspec.Struct, forbid_unknown_fields=True):
    code: int
    stdout: str = ""
    stderr: str = ""


def checked_result(document: dict[str, Any], key: str, value: Any, limits: Limits) -> Any:
    """`value` as later steps will read it. `key` is that of an attempt at the call."""
    workflow = msgspec.convert(document, d.Workflow)
    node, owner = next(_calls_on(key.removeprefix("/root/"), workflow.root, workflow))
    if node.via == "shell":
        try:
            value = msgspec.to_builtins(msgspec.convert(value, _ShellResult))
        except msgspec.ValidationError as error:
            message = f"That is no result of the shell step '{node.label}': {error}."
            fix = 'Give one like {"code": 0, "stdout": "", "stderr": ""}.'
            raise bad_input("answer_invalid", message, fix) from None
    schemas = Schemas(owner.schemas, limits)
    is_final = not node.poll or holds(node.poll.until, value)
    if node.out and is_final and (misfit := schemas.misfit(node.out, value)):
        message = f"That is no result of the step '{node.label}': {misfit}."
        shape = shorten(msgspec.json.encode(schemas[node.out]).decode(), 600)
        raise bad_input("answer_invalid", message, f"Give one that fits {node.out}: {shape}")
    return value


def _calls_on(path: str, node: d.Node, owner: d.Workflow) -> Iterator[tuple[d.Call, d.Workflow]]:
    """The call that `path` leads to from `node`, with the workflow whose schemas it uses."""
    inner: dict[str, d.Node] = {}
    match node:
        case d.Call():
            yield node, owner
        case d.Chain():
            inner = {f"steps/{index}/": step for index, step in enumerate(node.steps)}
        case d.Parallel():
            inner = {f"branches/{index}/": each for index, each in enumerate(node.branches)}
        case d.Route():
            inner = {f"branches/{name}/body/": each.body for name, each in node.branches.items()}
        case d.Map() | d.Loop():
            inner = {"".join(path.partition("/body/")[:2]): node.body}
        case d.Child():
            inner, owner = {"workflow/root/": node.workflow.root}, node.workflow
    for start, child in inner.items():
        if path.startswith(start):
            yield from _calls_on(path.removeprefix(start), child, owner)
