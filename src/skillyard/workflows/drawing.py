"""Draws a workflow: as plain data for the pages, as a tree of text, and for Mermaid. No I/O."""

import itertools
from collections.abc import Iterator
from typing import Any

import msgspec

from skillyard.core.json_text import Place
from skillyard.workflows import document as d
from skillyard.workflows.graph import children, pointer
from skillyard.workflows.state import as_text


def drawings(workflow: d.Workflow) -> tuple[dict[str, Any], str, str]:
    return outline(workflow), tree(workflow), mermaid(workflow)


def outline(workflow: d.Workflow) -> dict[str, Any]:
    """Return the tree of nodes as plain data, which pages and the other drawings are made of."""
    return _outline(workflow.root, ("root",))


def _outline(node: d.Node, place: Place, branch: str | int | None = None) -> dict[str, Any]:
    return {
        "path": pointer(place),
        "node": node.__struct_config__.tag,
        "label": node.label,
        "detail": _detail(node),
        "as": getattr(node, "as_", None),
        "branch": branch,
        "children": [
            _outline(child, place + at, at[1] if isinstance(node, d.Route) else None)
            for at, child in children(node)
        ],
    }


def _detail(node: d.Node) -> str:
    match node:
        case d.Submitting(verify=d.Verify(out=verifier)):
            return f"{node.out}, verified by {verifier}"
        case d.Submitting() | d.Judge():
            return node.out
        case d.Call():
            return f"tool {node.tool}" if node.via == "tool" else node.via
        case d.Code():
            return node.language
        case d.Deliver():
            return node.path or node.type
        case d.Map() | d.Pick() | d.Sift():
            return f"over {node.items_path}"
        case d.Loop():
            return f"until {_condition(node.until)}, {node.max_iters} at most"
        case d.Escalate():
            return f"when {_condition(node.when)}"
        case d.Route():
            return f"by {node.value_path or 'a judge'}"
        case d.Child():
            return node.workflow.name
    return ""


def _condition(predicate: d.Predicate) -> str:
    if isinstance(predicate, d.Ask):
        return f"ask {predicate.instructions}"
    return " ".join(map(as_text, msgspec.to_builtins(predicate).values()))


def _caption(node: dict[str, Any]) -> str:
    detail, key = node["detail"], node["as"]
    parts = [node["node"], node["label"], detail and f"({detail})", key and f"→ {key}"]
    return _one_line(" ".join(filter(None, parts)))


def _one_line(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)


def tree(workflow: d.Workflow) -> str:
    def lines(nodes: list[dict[str, Any]], indent: str) -> Iterator[str]:
        for node in nodes:
            fork, rail = ("└─ ", "   ") if node is nodes[-1] else ("├─ ", "│  ")
            branch = f"{_one_line(node['branch'])}: " if node["branch"] else ""
            yield f"{indent}{fork}{branch}{_caption(node)}"
            yield from lines(node["children"], indent + rail)

    return "\n".join([_one_line(workflow.name), *lines([outline(workflow)], "")])


def mermaid(workflow: d.Workflow) -> str:
    """Draw a flowchart in the order of execution. Dotted arrows repeat a map or a loop."""
    lines, numbers = ["flowchart TD"], itertools.count()

    def draw(node: dict[str, Any], after: list[str], arrow: str = "-->") -> list[str]:
        """Add a node to the chart, and return the boxes that the next step follows."""
        kind = node["node"]
        if node["branch"]:
            arrow = f"-->|{_quoted(node['branch'])}|"
        if kind == "chain" and node["children"]:
            for step in node["children"]:
                after, arrow = draw(step, after, arrow), "-->"
            return after
        box, caption = f"n{next(numbers)}", _quoted(_caption(node))
        lines.append(f"  {box}{{{caption}}}" if kind == "route" else f"  {box}[{caption}]")
        lines.extend(f"  {before} {arrow} {box}" for before in after)
        ends = [end for child in node["children"] for end in draw(child, [box])]
        if kind in ("map", "loop"):
            lines.extend(f"  {end} -.-> {box}" for end in ends)
        return ends or [box]

    draw(outline(workflow), [])
    return "\n".join(lines)


def _quoted(text: str) -> str:
    """Quote a caption, escaping what Mermaid could take for syntax, Markdown or HTML."""
    safe = (each if each.isalnum() or each in " _.,()→/-" else f"#{ord(each)};" for each in text)
    return f'"{"".join(safe)}"'
