"""The rules between one node's fields, which its type cannot state."""

import re

from skillyard.core.json_text import Place
from skillyard.workflows import document as d
from skillyard.workflows.checking.findings import Findings
from skillyard.workflows.predicates import Ask

# Of each form of a node: the fields that it needs, and those that it may have.
_Forms = dict[str, tuple[tuple[str, ...], tuple[str, ...]]]
_CALLS: _Forms = {
    "tool": (("tool", "out"), ("args",)),
    "shell": (("command",), ("env", "produces", "skill")),
    "executor": (("code", "out"), ("input",)),
}
_ROUTES: _Forms = {
    "a judge": (("state", "instructions"), ("unsure",)),
    "valuePath": (("valuePath", "otherwise"), ()),
}
_ENV_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def check_form(node: d.Node, place: Place, found: Findings) -> None:
    match node:
        case d.Call() if found.is_readable((*place, "via")):
            _check_fields("A call via", _CALLS, node.via, place, found)
            _check_env(node, place, found)
        case d.Route():
            _check_route(node, place, found)
        case d.Map(failed_as=str(key)):
            at = (*place, "failedAs")
            if node.on_item_failure == "fail" and found.is_readable((*place, "onItemFailure")):
                message = "'failedAs' is never written, since the first failure ends the map."
                found.add(at, "misplaced_field", message, "Add `onItemFailure: collect`.")
            if key == node.as_:
                found.add(at, "invalid_value", "'failedAs' is the same as 'as'.", "Rename one.")
        case d.Child(workflow=d.Workflow(input=None)):
            message = "A child workflow must declare its input's schema."
            fix = "Add `input: {schemaId: ...}` to it."
            found.add((*place, "workflow", "input"), "missing_field", message, fix)
        case d.Loop(until=Ask() as ask):
            _check_ask(ask, (*place, "until"), found)
        case d.Escalate(when=Ask() as ask):
            _check_ask(ask, (*place, "when"), found)


def _check_fields(lead: str, forms: _Forms, form: str, place: Place, found: Findings) -> None:
    needed, optional = forms[form]
    for name in needed:
        if not found.is_written((*place, name)):
            found.add((*place, name), "missing_field", f"{lead} {form} needs '{name}'.", "Add it.")
    for name in (name for groups in forms.values() for group in groups for name in group):
        if name not in needed + optional and found.is_written((*place, name)):
            message = f"{lead} {form} takes no '{name}'."
            found.add((*place, name), "misplaced_field", message, "Remove it.")


def _check_env(call: d.Call, place: Place, found: Findings) -> None:
    for name in call.env:
        if not _ENV_NAME.fullmatch(name):
            message = f"'{name}' cannot name an environment variable."
            fix = "Use letters, digits and _, and do not start with a digit."
            found.add((*place, "env", name), "invalid_value", message, fix)


def _check_route(route: d.Route, place: Place, found: Findings) -> None:
    is_judged = route.value_path is None
    if found.is_readable((*place, "valuePath")):
        _check_fields("A route by", _ROUTES, "a judge" if is_judged else "valuePath", place, found)
    if not found.is_readable(at := (*place, "branches")):
        return
    if len(route.branches) < (2 if is_judged else 1):
        found.add(at, "invalid_value", "The route has too few branches to choose from.", "Add one.")
    for name in route.branches:
        if not name.strip() or "/" in name:
            message = "A branch's name is part of a step's path, so it is not blank and has no '/'."
            found.add((*at, name), "invalid_value", message, "Rename the branch.")
    if route.unsure:
        found.unknown((*place, "unsure", "branch"), "branch", route.unsure.branch, route.branches)
    if route.otherwise:
        found.unknown((*place, "otherwise"), "branch", route.otherwise, route.branches)


def _check_ask(ask: Ask, place: Place, found: Findings) -> None:
    for answer in ask.criteria:
        found.unknown((*place, "criteria", answer), "answer", answer, ("true", "false"))
