"""Where Skillyard keeps its own files, and which folders make up the user's project."""

import os
from pathlib import Path

import platformdirs

from skillyard.core.text import well_formed


def data_dir() -> Path:
    """Return the folder for what cannot be made again: the ledger, blobs and workspaces."""
    return _home() or platformdirs.user_data_path("skillyard")


def cache_dir() -> Path:
    """Return the folder for what is safe to delete, such as the skill index and models."""
    return home / "cache" if (home := _home()) else platformdirs.user_cache_path("skillyard")


def config_dir() -> Path:
    return _home() or platformdirs.user_config_path("skillyard")


def project_dirs() -> list[Path]:
    """List the working directory and, inside a git repository, its parents up to the root."""
    here = Path.cwd()
    folders = [here, *here.parents]
    for depth, folder in enumerate(folders):
        if os.path.exists(folder / ".git"):
            return folders[: depth + 1]
    return [here]


def this_project() -> str:
    return well_formed(str(project_dirs()[-1]))


def _home() -> Path | None:
    home = os.environ.get("SKILLYARD_HOME")
    return Path(home).expanduser().resolve() if home else None
