"""The backend `none`. A command gets its own variables, limits and clean-up, but no sandbox."""

import sys
from typing import ClassVar

from skillyard.sandbox.launch import GROUP_ONLY, GROUP_ONLY_WARNING
from skillyard.sandbox.policy import PROTECTIONS, Enforcement, Policy
from skillyard.sandbox.process import Supervised


class Unconfined(Supervised, frozen=True):
    name: ClassVar[str] = "none"

    def enforcement(self, policy: Policy) -> Enforcement:
        warning = "There is no sandbox: a command can read, change and send whatever you can."
        if sys.platform == "darwin":
            return Enforcement.without((*PROTECTIONS, *GROUP_ONLY), [warning, GROUP_ONLY_WARNING])
        return Enforcement.without(PROTECTIONS, [warning])
