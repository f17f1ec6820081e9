"""Run Agent Skills with any model: sandboxed, pinned by hash, safe to kill."""

from skillyard.core.errors import SkillyardError
from skillyard.core.events import Event
from skillyard.core.judgement import Question
from skillyard.core.results import Artifact, ExecResult, RunResult, WorkflowResult
from skillyard.core.scope import Scope
from skillyard.runtime.api import Skillyard
from skillyard.serving import serve
from skillyard.tools.authorization import Call
from skillyard.tools.function import tool
from skillyard.worker.loop import Worker

__all__ = [
    "Artifact",
    "Call",
    "Event",
    "ExecResult",
    "Question",
    "RunResult",
    "Scope",
    "Skillyard",
    "SkillyardError",
    "Worker",
    "WorkflowResult",
    "serve",
    "tool",
]
