"""Where Skillyard keeps its own files, and which folders make up the user's project."""

import os
from pathlib import Path

import platformdirs

from skillyard.core.text import well_formed


def data_dir() -> Path:
    """The ledger, blobs and workspaces: what cannot be made again."""
    return _home() or platformdirs.user_data_path("skillyard")


def cache_dir() -> Path:
    """What is safe to delete: the skill index, models."""
    return home / "cache" if (home := _home()) else platformdirs.user_cache_path("skillyard")


def config_dir() -> Path:
    return _home() or platformdirs.user_config_path("skillyard")


def project_dirs() -> list[Path]:
    """The working directory and its parents up to the git root; outside git, itself alone."""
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
