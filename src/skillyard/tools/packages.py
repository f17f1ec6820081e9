"""Gives each command the packages that it should have, and the `install_packages` tool."""

from collections.abc import Sequence
from typing import Any

from skillyard.core.events import Event
from skillyard.core.settings import Settings
from skillyard.sandbox.packages.provision import Provision
from skillyard.sandbox.policy import Outcome
from skillyard.storage.journal import Journal
from skillyard.tools.session_skills import SessionSkills
from skillyard.tools.tool import Output


class Packages:
    def __init__(
        self, skills: SessionSkills, journal: Journal, settings: Settings, earlier: Sequence[Event]
    ) -> None:
        self._skills, self._journal, self._settings = skills, journal, settings
        self._earlier = earlier

    async def provide(self, skill: str | None) -> Provision:
        return Provision()

    async def install_packages(self, names: list[str]) -> Output:
        """Add packages for the rest of the session: Python requirements, or npm:NAME."""
        return Output("No installer is available.", is_error=True)

    def needs_approval(self, arguments: dict[str, Any]) -> bool:
        return True

    def hint(self, outcome: Outcome) -> str:
        return ""
