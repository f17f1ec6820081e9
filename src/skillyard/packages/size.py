"""Measures an install while it runs, and stops one that grows too large."""

import asyncio
import os
import time
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillyard.packages import cache

_POLL_SECONDS = 0.5


async def stays_within(most_bytes: int, install: Coroutine[Any, Any, None], draft: Path) -> bool:
    """Run an install into `draft`. Stop it and return False once it takes more than that.

    Installers fill their download cache first, so what is new there is watched too.
    """
    began, task = time.time(), asyncio.create_task(install)

    def taken() -> int:
        downloads = cache.root().glob("*-downloads")
        return max(of(draft), sum(of(folder, since=began) for folder in downloads))

    try:
        while not task.done():
            await asyncio.wait([task], timeout=_POLL_SECONDS)
            if not task.done() and await asyncio.to_thread(taken) > most_bytes:
                return False
        task.result()
        return await asyncio.to_thread(of, draft) <= most_bytes
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


def of(folder: Path | str, since: float = 0) -> int:
    """Return the bytes of a folder's files. What last changed before `since` is skipped."""
    total = 0
    with suppress(OSError), os.scandir(folder) as entries:  # an installer is moving files about
        for entry in entries:
            with suppress(OSError):
                if (status := entry.stat(follow_symlinks=False)).st_ctime >= since:
                    is_folder = entry.is_dir(follow_symlinks=False)
                    total += of(entry.path, since) if is_folder else status.st_size
    return total
