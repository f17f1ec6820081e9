"""Text as the index of memories holds it: folded, and cut into grams. No I/O.

Every piece of one to three characters is a gram, so the index need know nothing of any script.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable

# Accents, Hebrew and Arabic vowel points, soft hyphens, joiners and variation selectors. The marks
# of other scripts are letters to their readers.
_OPTIONAL = re.compile(
    "[\u00ad\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670"
    "\u200b-\u200f\ufe00-\ufe0f]"
)
# Unicode does not take these apart.
_PLAINER = {"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "\u2019": "'"}
# An index would split a gram at ASCII punctuation, so private characters stand in for that.
_UNSPLIT = {code: 0xE000 + code for code in range(128) if not chr(code).isalnum() and code != 32}


def fold(text: str) -> str:
    """Without case or accents, and with one space between words."""
    if not text.isascii():
        text = _OPTIONAL.sub("", unicodedata.normalize("NFKD", text).casefold())
        text = unicodedata.normalize("NFC", text)
        for letter, plain in _PLAINER.items():
            text = text.replace(letter, plain)
    return " ".join(text.lower().split())


def held_by(scope: str, bot: str, folded: str) -> list[str]:
    """All the grams of a text."""
    words = set(_words(folded))
    grams = {w[at : at + size] for w in words for size in (1, 2, 3) for at in range(len(w))}
    return _tagged(scope, bot, grams)


def needed_for(scope: str, bot: str, folded: str) -> list[str]:
    """Grams that any text with this one inside it has."""
    grams = (w[at : at + 3] for w in _words(folded) for at in range(max(1, len(w) - 2)))
    return _tagged(scope, bot, dict.fromkeys(grams))


def _words(folded: str) -> list[str]:
    return folded.translate(_UNSPLIT).split()


def _tagged(scope: str, bot: str, grams: Iterable[str]) -> list[str]:
    """So that one bot's search does not wade through another's memories. It is no access check."""
    tag = hashlib.sha256(f"{scope}\0{bot}".encode()).hexdigest()[:8]
    return [tag + gram for gram in grams]
