"""The files that a workflow names: they stay in the workspace, and what is delivered was made."""

import posixpath

from skillyard.core.errors import did_you_mean
from skillyard.core.json_text import Place
from skillyard.workflows import document as d
from skillyard.workflows.checking.findings import Findings


def check_files(nodes: list[tuple[Place, d.Node]], found: Findings) -> None:
    made: list[str] = []
    all_are_known = True
    for place, node in nodes:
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
    leaves = path.startswith("/") or ".." in path.split("/")
    if not leaves and "\0" not in path and posixpath.normpath(path) != ".":
        return True
    message = f"'{path}' is not a file in the workspace."
    found.add(at, "outside_workspace", message, "Use a relative path with no '..'.")
    return False
