"""A skill's files in memory: just those that its digest covers."""

from pathlib import Path

from skillyard.core.limits import Limits
from skillyard.skills.snapshot import sha256_of, survey


def contents_of(folder: Path, limits: Limits, left_out: list[str]) -> dict[str, bytes]:
    """The bytes of each file, sorted by its path in the skill."""
    by_hash: dict[str, bytes] = {}

    def keep(data: bytes) -> str:
        sha256 = sha256_of(data)
        by_hash[sha256] = data
        return sha256

    snapshot = survey(folder, limits, left_out, keep)
    return {path: by_hash[sha256] for path, sha256 in snapshot.files.items()}
