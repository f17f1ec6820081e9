"""Protects the user's own folder: hides secrets, and keeps files that programs trust read-only.

`hidden` finds the secrets, and `rules` adds the read-only paths to make a `Guard`. The sandbox
mounts what it can, and `revert` puts back the rest after each command.
"""

from skillyard.workspace.guard.revert import Watch, recover
from skillyard.workspace.guard.rules import (
    Guard,
    exposed_in_vain,
    exposed_paths,
    guards_for,
    is_under,
)

__all__ = [
    "Guard",
    "Watch",
    "exposed_in_vain",
    "exposed_paths",
    "guards_for",
    "is_under",
    "recover",
]
