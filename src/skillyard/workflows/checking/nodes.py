"""Checks the rules for nodes that their types cannot state."""

import posixpath
import re

from skillyard.core.errors import did_you_mean
from skillyard.core.json_text import Place
from skillyard.workflows import document as d
from skillyard.workflows import graph
from skillyard.workflows.checking.findings import Findings

# For each form of a node: its required fields, and its optional ones.
_Forms = dict[str, tuple[tuple[str, ...], tuple[str, ...]]]
_CALLS: _Forms = {
    "tool": (("tool", "out"), ("args",)),
    "shell": (("command",), ("env", "produces", "skill")),
    "executor": (("code", "out"), ("input",)),
}
_ROUTES: _Forms = {
    "a judge": (("state", "instructions"), ("unsure",)),
    "valuePath": (("valuePath",), ("otherwise",)),
}
_ENV_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def check_form(node: d.Node, place: Place, found: Findings) -> None:
    """Check that one node's fields agree with each other."""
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
        case d.Loop(until=d.Ask() as ask):
            _check_ask(ask, (*place, "until"), found)
        case d.Escalate(when=d.Ask() as ask):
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
    if route.value_path and route.value_path.isspace():
        found.add((*place, "valuePath"), "invalid_value", "'valuePath' is blank.", "Give a path.")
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


def _check_ask(ask: d.Ask, place: Place, found: Findings) -> None:
    for answer in ask.criteria:
        found.unknown((*place, "criteria", answer), "answer", answer, ("true", "false"))


def check_ending(workflow: d.Workflow, at: Place, place: Place, found: Findings) -> None:
    """Check that the report or artifact at `place` is the last step of the outer workflow."""
    last: Place = ("root",)
    if isinstance(workflow.root, d.Chain):
        last += ("steps", len(workflow.root.steps) - 1)
    if at:
        message = "A child workflow has no report or artifact."
        found.add(place, "misplaced_node", message, "Move it to the end of the outer workflow.")
    elif place != last:
        message = "A workflow has one report or artifact at most, as the last step of its root."
        found.add(place, "misplaced_node", message, "Move it there, or use an agent node here.")


def check_files(workflow: d.Workflow, found: Findings) -> None:
    """Check that named files are in the workspace, and that a delivered one is produced."""
    made: list[str] = []
    all_are_known = True
    for place, node in graph.walk(workflow):
        if isinstance(node, d.Call):
            for index, path in enumerate(node.produces):
                _check_inside(path, (*place, "produces", index), found)
                made.append(posixpath.normpath(path))
                all_are_known &= "{" not in path  # filled in at run time
        elif isinstance(node, d.Deliver) and found.is_readable((*place, "type")):
            _check_artifact(node, (*place, "path"), made if all_are_known else None, found)
        all_are_known &= found.is_readable((*place, "produces"))


def _check_artifact(node: d.Deliver, at: Place, made: list[str] | None, found: Findings) -> None:
    if node.path is None:
        if not node.is_report:
            message = f"An artifact of type '{node.type}' needs 'path'."
            found.add(at, "missing_field", message, "Name a file that a shell call produces.")
    elif not _check_inside(node.path, at, found) or node.is_report or made is None:
        return
    elif posixpath.normpath(node.path) not in made:
        fix = did_you_mean(node.path, made) + "List it in a shell call's 'produces'."
        found.add(at, "no_producer", f"No earlier step produces '{node.path}'.", fix)


def _check_inside(path: str, at: Place, found: Findings) -> bool:
    escapes = path.startswith("/") or ".." in path.split("/")
    if not escapes and "\0" not in path and posixpath.normpath(path) != ".":
        return True
    message = f"'{path}' is not a file in the workspace."
    found.add(at, "outside_workspace", message, "Use a relative path with no '..'.")
    return False
