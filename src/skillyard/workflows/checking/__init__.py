"""Admission: all that is wrong with a workflow, found without running any of it."""

from skillyard.workflows.checking.document import check
from skillyard.workflows.checking.findings import Admission, WorkflowProblem

__all__ = ["Admission", "WorkflowProblem", "check"]
