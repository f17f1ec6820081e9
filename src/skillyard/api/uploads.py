"""`Skillyard.uploads`: files that a server's clients send ahead of the runs that use them."""

import os
from collections.abc import Callable, Iterable
from typing import IO

from skillyard.core.events import Input
from skillyard.runtime.services import Services
from skillyard.storage import uploads


class Uploads:
    """Internal: stores the files that the server's clients upload for later runs."""

    def __init__(self, services: Callable[[], Services]) -> None:
        self._services = services

    async def astore(self, name: str, file: IO[bytes]) -> uploads.Upload:
        """Keep a file for a day, if the scope's quota has room for it."""
        services = self._services()
        ledger, limits = services.ledger, services.settings.limits
        size = file.seek(0, os.SEEK_END)
        if await uploads.stored_today(ledger) + size > limits.scope_upload_bytes:
            raise limits.exceeded("scope_upload_bytes", "A day's uploads")
        file.seek(0)
        return await uploads.store(ledger, name, file)

    async def ainputs(self, upload_ids: Iterable[str]) -> list[Input]:
        """Return these uploads as the `files` of a run."""
        ledger = self._services().ledger
        found = [await uploads.find(ledger, each) for each in dict.fromkeys(upload_ids)]
        return [Input(each.name, each.size, each.sha256) for each in found]
