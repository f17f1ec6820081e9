"""Walks a workflow's nodes, and finds what they need. No I/O."""

from collections.abc import Iterator
from typing import NamedTuple

from skillyard.core.json_text import Place
from skillyard.workflows import document as d


def children(node: d.Node) -> list[tuple[Place, d.Node]]:
    """Return the nodes directly inside `node`, each with its place relative to it."""
    match node:
        case d.Chain():
            return [(("steps", index), step) for index, step in enumerate(node.steps)]
        case d.Parallel():
            return [(("branches", index), each) for index, each in enumerate(node.branches)]
        case d.Route():
            return [(("branches", name, "body"), each.body) for name, each in node.branches.items()]
        case d.Map() | d.Loop():
            return [(("body",), node.body)]
        case d.Child():
            return [(("workflow", "root"), node.workflow.root)]
    return []


def find(node: d.Node, path: str) -> tuple[Place, d.Node]:
    """Follow an execution path that starts inside `node`. Return the last node, and its place."""
    if isinstance(node, d.Map | d.Loop):
        path = path.split("/", 2)[-1]  # past items/N or iterations/N
    for place, child in children(node):
        if f"{path}/".startswith(start := "".join(f"{step}/" for step in place)):
            within, found = find(child, path[len(start) :])
            return place + within, found
    return (), node


def pointer(place: Place) -> str:
    """Write a place as a JSON Pointer, such as `/root/steps/0`."""
    return "".join(f"/{str(step).replace('~', '~0').replace('/', '~1')}" for step in place)


def walk(
    workflow: d.Workflow, at: Place = (), *, nested: bool = True
) -> Iterator[tuple[Place, d.Node]]:
    """Yield each node with its place, in the document's order. `nested` enters child workflows."""
    pending = [((*at, "root"), workflow.root)]
    while pending:
        place, node = pending.pop()
        yield place, node
        if nested or not isinstance(node, d.Child):
            pending += [(place + within, child) for within, child in reversed(children(node))]


class Needs(NamedTuple):
    """The skills that a workflow names, and whether it runs an agent or asks a judge."""

    skills: list[str]
    agent: bool
    judge: bool

    def model(self, *, has_own_judge: bool) -> bool:
        return self.agent or (self.judge and not has_own_judge)


def needs_of(workflow: d.Workflow) -> Needs:
    skills: list[str] = []
    generates = judges = False
    for _, node in walk(workflow):
        match node:
            case d.Deliver(is_report=False):
                pass
            case d.Generative():
                skills += node.skills
                generates = True
                judges |= isinstance(node, d.Submitting) and node.verify is not None
            case d.Call(skill=str(skill)):
                skills.append(skill)
            case d.Judge() | d.Pick() | d.Sift() | d.Route(value_path=None):
                judges = True
            case d.Loop(until=d.Ask()) | d.Escalate(when=d.Ask()):
                judges = True
    return Needs(list(dict.fromkeys(skills)), generates, judges)
