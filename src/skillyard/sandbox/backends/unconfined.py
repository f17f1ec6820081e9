"""The backend `none`: a built environment, limits and clean-up, and no confinement at all."""

import sys
from collections.abc import Sequence
from typing import ClassVar

import msgspec

from skillyard.sandbox.hints import with_hints
from skillyard.sandbox.launch import GROUP_ONLY, GROUP_ONLY_WARNING, Launch
from skillyard.sandbox.policy import PROTECTIONS, Enforcement, Outcome, Policy
from skillyard.sandbox.process import run_supervised
from skillyard.sandbox.short_tmp import short_path


class Unconfined(msgspec.Struct, frozen=True):
    name: ClassVar[str] = "none"

    def enforcement(self, policy: Policy) -> Enforcement:
        warning = "There is no sandbox: a command can read, change and send whatever you can."
        if sys.platform == "darwin":
            return Enforcement.without((*PROTECTIONS, *GROUP_ONLY), [warning, GROUP_ONLY_WARNING])
        return Enforcement.without(PROTECTIONS, [warning])

    async def run(self, argv: Sequence[str], policy: Policy) -> Outcome:
        with short_path(policy.tmp) as tmpdir:
            outcome = await run_supervised(argv, policy, Launch(tmpdir=tmpdir))
        return with_hints(outcome, policy, self.name)
