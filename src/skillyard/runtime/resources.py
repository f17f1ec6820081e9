"""The open parts of a run. Its tools and its model's connection are made from them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from skillyard.core.events import Event, RunStarted
from skillyard.runtime.history import Earlier
from skillyard.runtime.services import Services
from skillyard.runtime.session import OpenSession
from skillyard.storage.journal import Journal
from skillyard.tools.guarded_sandboxes import GuardedSandboxes
from skillyard.tools.packages import Packages
from skillyard.tools.processes import Processes
from skillyard.tools.submit import Submit
from skillyard.tools.workspace_lock import WorkspaceLock
from skillyard.workspace.store import OpenWorkspace


@dataclass
class RunResources:
    services: Services
    session: OpenSession
    journal: Journal
    started: RunStarted
    earlier: Earlier
    sandboxes: GuardedSandboxes | None
    processes: Processes
    session_events: Callable[[], Iterable[Event]]
    """Gives `earlier.events` and the whole run's events, also in an agent step."""
    open_workspace: OpenWorkspace
    lock: WorkspaceLock
    packages: Packages
    submit: Submit | None

    @property
    def keeps_processes(self) -> bool:
        """Whether background commands go on between runs."""
        return bool(self.services.held) and not self.open_workspace.is_shared
