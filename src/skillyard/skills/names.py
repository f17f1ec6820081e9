"""Rules for skills' names, and for `NAME@DIGEST`, which names one version of a skill."""

import re
import string
import unicodedata
from collections.abc import Sequence

from skillyard.core.errors import bad_input

MAX_NAME = 64
_SHORTEST_DIGEST = 12
_USUAL = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)*")


def usable_name(text: str) -> str:
    """Turn text into a name that is safe as a folder, in a shell and in a prompt, if it can."""
    if _USUAL.fullmatch(text) and len(text) <= MAX_NAME:
        return text
    kept = (
        char if char in "_." or unicodedata.category(char)[0] in "LNM" else "-"
        for char in unicodedata.normalize("NFKC", text[: 4 * MAX_NAME]).lower()
    )
    name = re.sub(r"[-.]{2,}", "-", "".join(kept)).strip("-.")[:MAX_NAME]
    return name.encode()[:240].decode(errors="ignore").rstrip("-.")


def split_digests(references: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Split `NAME[@DIGEST]`s into their names, and the digest prefix given for each."""
    names, digests = [], {}
    for reference in references:
        name, has_digest, digest = reference.partition("@")
        names.append(name)
        if has_digest:
            digests[name] = digest.lower().removeprefix("sha256:")
            if len(digests[name]) < _SHORTEST_DIGEST or digests[name].strip(string.hexdigits):
                message = f"A digest needs {_SHORTEST_DIGEST} digits or more."
                raise bad_input("digest_invalid", message, f"`skillyard show {name}` prints it.")
    return names, digests
