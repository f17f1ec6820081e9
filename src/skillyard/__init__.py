"""Run Agent Skills with any model: sandboxed, pinned by hash, safe to kill."""

from importlib import import_module
from typing import TYPE_CHECKING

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
    from skillyard.serving import serve
    from skillyard.tools.function import tool
    from skillyard.tools.tool import ToolContext
    from skillyard.tools.toolbox import Call, Verdict
    from skillyard.worker.loop import Worker
else:
    # Each name is imported at its first use, so that a process loads only the parts that it needs.
    _NAMES_IN = {
        "api.toolbox": "Toolbox",
        "api.yard": "Skillyard",
        "core.errors": "Failure SkillyardError",
        "core.events": "Event",
        "core.judgement": "Question",
        "core.messages": "Usage",
        "core.results": "Artifact Change ExecResult RunResult Status Undone UnknownEffect Wait"
        " WorkflowResult",
        "core.scope": "Scope",
        "core.usage": "UsageReport",
        "serving": "serve",
        "tools.function": "tool",
        "tools.tool": "ToolContext",
        "tools.toolbox": "Call Verdict",
        "worker.loop": "Worker",
    }

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_IN.items():
            if name in names.split():
                return getattr(import_module(f"skillyard.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
