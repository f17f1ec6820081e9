"""`yard.runs`, `yard.skills` and the like. Each is imported at its first use, to start faster."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING

from skillyard.core.judgement import HostJudge
from skillyard.core.settings import Settings
from skillyard.runtime.host import Host
from skillyard.tools.tool import Tool

if TYPE_CHECKING:
    from skillyard.runtime.bots import Bots
    from skillyard.runtime.cluster import Cluster
    from skillyard.runtime.config import Config
    from skillyard.runtime.installer import Installer
    from skillyard.runtime.memories import Memories
    from skillyard.runtime.plugins import Plugins
    from skillyard.runtime.runs import Runs
    from skillyard.runtime.schedules import Schedules
    from skillyard.runtime.sessions import Sessions
    from skillyard.runtime.skills import Skills
    from skillyard.runtime.tokens import Tokens
    from skillyard.runtime.workflows import Workflows


class Parts(ABC):
    _settings: Settings
    _tools: list[Tool]
    _judge: HostJudge | None

    @abstractmethod
    def _host(self) -> Host: ...

    def _forget_parts(self) -> None:
        """For a copy: those that it came with work for the original, in the original's scope."""
        for name, member in vars(Parts).items():
            if isinstance(member, cached_property):
                vars(self).pop(name, None)

    @cached_property
    def skills(self) -> "Skills":
        from skillyard.runtime.skills import Skills

        return Skills(self._settings)

    @cached_property
    def installer(self) -> "Installer":
        from skillyard.runtime.installer import Installer

        return Installer(self._settings)

    @cached_property
    def runs(self) -> "Runs":
        from skillyard.runtime.runs import Runs

        return Runs(self._host)

    @cached_property
    def sessions(self) -> "Sessions":
        from skillyard.runtime.sessions import Sessions

        return Sessions(self._host)

    @cached_property
    def workflows(self) -> "Workflows":
        from skillyard.runtime.workflows import Workflows

        return Workflows(self._settings, self._tools, self._judge is not None, self._host)

    @cached_property
    def bots(self) -> "Bots":
        from skillyard.runtime.bots import Bots

        return Bots(self._host)

    @cached_property
    def memory(self) -> "Memories":
        from skillyard.runtime.memories import Memories

        return Memories(self._host)

    @cached_property
    def schedules(self) -> "Schedules":
        from skillyard.runtime.schedules import Schedules

        return Schedules(self._host)

    @cached_property
    def plugins(self) -> "Plugins":
        from skillyard.runtime.plugins import Plugins

        return Plugins(self._settings)

    @cached_property
    def config(self) -> "Config":
        from skillyard.runtime.config import Config

        return Config()

    @cached_property
    def tokens(self) -> "Tokens":
        from skillyard.runtime.tokens import Tokens

        return Tokens(self._host)

    @cached_property
    def cluster(self) -> "Cluster":
        from skillyard.runtime.cluster import Cluster

        return Cluster(self._settings, self._host)
