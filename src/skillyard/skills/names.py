"""What a skill may be called."""

import re
import unicodedata

MAX_NAME = 64
_USUAL = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)*")


def usable_name(text: str) -> str:
    """A name that is safe as a folder, in a shell and in a prompt. Empty if `text` has none."""
    if _USUAL.fullmatch(text) and len(text) <= MAX_NAME:
        return text
    kept = (
        char if char in "_." or unicodedata.category(char)[0] in "LNM" else "-"
        for char in unicodedata.normalize("NFKC", text[: 4 * MAX_NAME]).lower()
    )
    name = re.sub(r"[-.]{2,}", "-", "".join(kept)).strip("-.")[:MAX_NAME]
    return name.encode()[:240].decode(errors="ignore").rstrip("-.")
