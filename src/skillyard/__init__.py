"""Run Agent Skills with any model: sandboxed, pinned by hash, safe to kill."""

from skillyard.core.errors import SkillyardError
from skillyard.core.events import Event
from skillyard.core.results import Artifact, RunResult
from skillyard.core.scope import Scope
from skillyard.runtime.api import Skillyard
from skillyard.tools.tool import tool

__all__ = ["Artifact", "Event", "RunResult", "Scope", "Skillyard", "SkillyardError", "tool"]
