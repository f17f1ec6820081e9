"""What the program that uses Skillyard brings to all its runs."""

from collections.abc import Sequence

import msgspec

from skillyard.core.judgement import HostJudge
from skillyard.core.scope import Scope
from skillyard.core.settings import Settings
from skillyard.models.model import Model
from skillyard.storage.ledger import Ledger
from skillyard.tools.authorization import Authorize
from skillyard.tools.tool import Tool


class Host(msgspec.Struct, frozen=True):
    ledger: Ledger
    settings: Settings
    warnings: Sequence[str]
    """About the settings."""
    tools: Sequence[Tool]
    authorize: Authorize | None
    judge: HostJudge | None
    model: Model | None
    """One of the host's own, instead of one that the settings name."""

    def within(self, scope: Scope) -> "Host":
        ledger = Ledger(self.ledger.database, self.ledger.blobs, scope)
        return msgspec.structs.replace(self, ledger=ledger)
