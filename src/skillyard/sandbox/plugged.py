"""A sandbox backend that a plugin provides."""

from collections.abc import Sequence

import msgspec

from skillyard.core import plugins
from skillyard.sandbox.policy import Enforcement, Outcome, Policy, Sandbox


class _PluginSandbox(msgspec.Struct, frozen=True):
    """It goes by its declared name, so that no run's evidence credits a backend of ours."""

    name: str
    plugin_id: str
    backend: Sandbox

    def enforcement(self, policy: Policy) -> Enforcement:
        with plugins.blamed_on(self.plugin_id):
            return plugins.checked(self.backend.enforcement(policy), Enforcement)

    async def run(self, argv: Sequence[str], policy: Policy) -> Outcome:
        with plugins.blamed_on(self.plugin_id):
            return plugins.checked(await self.backend.run(argv, policy), Outcome)


def plugin_sandbox(plugin_id: str, name: str) -> Sandbox:
    """Not to be trusted before the canary check."""
    with plugins.blamed_on(plugin_id):
        return _PluginSandbox(name, plugin_id, plugins.load(plugin_id).sandboxes[name]())
