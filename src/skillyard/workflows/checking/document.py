"""The check of a whole document: its shape, then each workflow in it, node by node."""

from collections.abc import Iterator

from skillyard.core.json_text import Place
from skillyard.workflows import document as d
from skillyard.workflows import graph
from skillyard.workflows.checking.files import check_files
from skillyard.workflows.checking.findings import Admission, Findings, WorkflowProblem
from skillyard.workflows.checking.forms import check_form
from skillyard.workflows.checking.host import Host
from skillyard.workflows.checking.paths import check_paths
from skillyard.workflows.checking.schemas import Catalog
from skillyard.workflows.checking.shape import read_workflow
from skillyard.workflows.loading import Source


def check(source: Source, admission: Admission) -> list[WorkflowProblem]:
    """In the order of their lines. With none, `source.data` converts to a `Workflow`.

    The document decides what this costs, so call it through `bounded`.
    """
    found = Findings(source)
    workflow = read_workflow(source.data, found)
    host = Host(admission, found)
    host.check_size(workflow)
    check_files(list(_nodes(workflow.root, ("root",), with_children=True)), found)
    _check_workflow(workflow, (), host, found)
    return found.problems


def _check_workflow(workflow: d.Workflow, at: Place, host: Host, found: Findings) -> None:
    catalog = Catalog(workflow, at, found, host.limits)
    catalog.check()
    check_paths(workflow, at, found)
    for place, node in _nodes(workflow.root, (*at, "root"), with_children=False):
        check_form(node, place, found)
        catalog.check_use(node, place)
        host.check(node, place)
        if isinstance(node, d.Child):
            _check_workflow(node.workflow, (*place, "workflow"), host, found)
        elif isinstance(node, d.Report | d.Deliver):
            _check_ending(workflow, at, place, found)


def _check_ending(workflow: d.Workflow, at: Place, place: Place, found: Findings) -> None:
    last: Place = ("root",)
    if isinstance(workflow.root, d.Chain):
        last += ("steps", len(workflow.root.steps) - 1)
    if at:
        message = "A child workflow has no report or artifact."
        found.add(place, "misplaced_node", message, "Move it to the end of the outer workflow.")
    elif place != last:
        message = "A workflow has one report or artifact at most, as the last step of its root."
        found.add(place, "misplaced_node", message, "Move it there, or use an agent node here.")


def _nodes(node: d.Node, place: Place, with_children: bool) -> Iterator[tuple[Place, d.Node]]:
    yield place, node
    if with_children or not isinstance(node, d.Child):
        for within, each in graph.children(node):
            yield from _nodes(each, place + within, with_children)
