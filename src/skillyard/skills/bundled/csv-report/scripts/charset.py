"""Finds a file's encoding. Each bundled skill has a copy of this, so that it stands alone."""

import os
import sys

if libraries := os.environ.get("SKILLYARD_LIBRARIES"):  # Skillyard's own chardet, for use offline
    sys.path.insert(0, libraries)
try:
    import chardet
except ImportError:
    sys.exit("This script needs chardet. Run: pip install 'chardet>=7.8'")

# Hidden from chardet, which would call a coloured log binary.
_TERMINAL_CODES = bytes.maketrans(b"\a\x1b", b"  ")


def encoding_of(data: bytes, notes: list[str], fix: str = "save it as UTF-8") -> str | None:
    """The name of the codec that `data` was saved with, or None when it is binary."""
    found = chardet.detect(
        data.translate(_TERMINAL_CODES),
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(data) + 1,
        compat_names=False,
        no_match_encoding="utf-8",
    )["encoding"]
    if found not in (None, "ascii", "utf-8", "utf-8-sig"):
        notes.append(f"Read as {found}, not UTF-8. If letters look wrong, {fix}.")
    return found
