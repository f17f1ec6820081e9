"""Finds everything that is wrong with a workflow, without running any of it."""

from typing import Any

from skillyard.core.json_text import Place
from skillyard.core.limits import Limits
from skillyard.workflows import document as d
from skillyard.workflows import graph
from skillyard.workflows.checking.fields import check_keys, check_quoting, warn_of_unused
from skillyard.workflows.checking.findings import CheckResult, Findings, WorkflowProblem
from skillyard.workflows.checking.host import Admission, HostCheck
from skillyard.workflows.checking.nodes import check_ending, check_files, check_form
from skillyard.workflows.checking.paths import check_paths, check_reads
from skillyard.workflows.checking.schemas import SchemaCheck
from skillyard.workflows.checking.shape import read_workflow
from skillyard.workflows.loading import Source

__all__ = ["Admission", "CheckResult", "WorkflowProblem", "check", "check_input"]


def check(source: Source, admission: Admission) -> CheckResult:
    """Return the problems, by line. If there are none, `source.data` converts to a `Workflow`.

    The document decides how long this takes, so call it through `bounded`.
    """
    found = Findings(source)
    check_quoting(source, found)
    workflow = read_workflow(source.data, found)
    host = HostCheck(admission, found)
    host.check_size(workflow)
    check_files(workflow, found)
    _check_workflow(workflow, (), host, found)
    check_paths(workflow, found, admission.limits)
    warn_of_unused(workflow, found)
    if not found.result:
        check_reads(workflow, None, found, admission.limits)
    return found.result


def check_input(source: Source, given: dict[str, Any], limits: Limits) -> CheckResult:
    """Check that this input has what a sound workflow reads. Call it through `bounded`."""
    found = Findings(source)
    check_reads(read_workflow(source.data, found), given, found, limits)
    return found.result


def _check_workflow(workflow: d.Workflow, at: Place, host: HostCheck, found: Findings) -> None:
    schemas = SchemaCheck(workflow, at, found, host.limits)
    schemas.check()
    for place, node in graph.walk(workflow, at, nested=False):
        check_form(node, place, found)
        check_keys(node, place, found)
        schemas.check_use(node, place)
        host.check(node, place)
        if isinstance(node, d.Child):
            _check_workflow(node.workflow, (*place, "workflow"), host, found)
        elif isinstance(node, d.Report | d.Deliver):
            check_ending(workflow, at, place, found)
