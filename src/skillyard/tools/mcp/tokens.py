"""Locates and deletes the stored logins to MCP servers. It works without the SDK."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path

from skillyard.core.paths import data_dir


def folder_of(name: str) -> Path:
    """Return the folder for the logins to servers of this name. In it, each is bound to a URL."""
    return data_dir() / "logins" / hashlib.sha256(name.encode()).hexdigest()[:32]


def forget(name: str) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(folder_of(name))
