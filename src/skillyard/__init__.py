"""Run Agent Skills with any model: sandboxed, pinned by hash, safe to kill."""

from importlib import import_module
from typing import TYPE_CHECKING

from skillyard.api.toolbox import Toolbox
from skillyard.api.yard import Skillyard
from skillyard.core.errors import Failure, SkillyardError
from skillyard.core.events import Event
from skillyard.core.judgement import Question
from skillyard.core.messages import Usage
from skillyard.core.results import (
    Artifact,
    Change,
    ExecResult,
    RunResult,
    Status,
    Undone,
    UnknownEffect,
    Wait,
    WorkflowResult,
)
from skillyard.core.scope import Scope
from skillyard.core.usage import UsageReport
from skillyard.tools.function import tool
from skillyard.tools.tool import ToolContext
from skillyard.tools.toolbox import Call, Verdict

__all__ = [
    "Artifact",
    "Call",
    "Change",
    "Event",
    "ExecResult",
    "Failure",
    "Question",
    "RunResult",
    "Scope",
    "Skillyard",
    "SkillyardError",
    "Status",
    "ToolContext",
    "Toolbox",
    "Undone",
    "UnknownEffect",
    "Usage",
    "UsageReport",
    "Verdict",
    "Wait",
    "Worker",
    "WorkflowResult",
    "serve",
    "tool",
]

if TYPE_CHECKING:
    from skillyard.serving import serve
    from skillyard.worker.loop import Worker
else:
    # Imported at first use, since most programs need neither a server nor a worker.
    _LAZY = {"serve": "skillyard.serving", "Worker": "skillyard.worker.loop"}

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LAZY[name]), name)

    def __dir__() -> list[str]:
        return [*globals(), *_LAZY]
