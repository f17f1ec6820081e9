"""Finds characters that a model or an interpreter reads, and a person does not see. No I/O."""

import re
import unicodedata
from collections.abc import Iterator
from typing import TYPE_CHECKING

from skillyard.core.text import counted, some_of

if TYPE_CHECKING:
    from skillyard.skills.front_matter import Note

_HIDDEN = re.compile(
    "[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u180e\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff9-\ufffb\U000e0000-\U000e01ef]"
)
_DIRECTION = re.compile("[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")
# The flags of England, Scotland and Wales are the only emoji that are spelled in tag characters.
_FLAG = re.compile(
    "|".join(
        "\U0001f3f4" + "".join(chr(0xE0000 + ord(char)) for char in f"{region}\x7f")
        for region in ("gbeng", "gbsct", "gbwls")
    )
)
_SELECTOR = re.compile("[\ufe00-\ufe0f\U000e0100-\U000e01ef]")
_EMOJI = re.compile("[\u2190-\u2bff\ufe0f\U0001f000-\U0001faff]")
# Arabic to Myanmar, Khmer and Mongolian, where a joiner changes the shape of a letter.
_JOINING = re.compile("[\u0600-\u109f\u1780-\u18af\ufb50-\ufdff\ufe70-\ufefc]")
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff]")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u061b\u061d-\u08ff]")


def invisible_characters(text: str) -> Iterator["Note"]:
    """Yield a note for each line that has invisible characters."""
    from skillyard.skills.front_matter import Note  # brings YAML

    for number, line in enumerate(_FLAG.sub("\U0001f3f4", text).split("\n"), 1):
        found = [match for match in _HIDDEN.finditer(line) if not _belongs(line, match.start())]
        if not found:
            continue
        chars = list(dict.fromkeys(match[0] for match in found))
        reorders = any(map(_DIRECTION.match, chars))
        what = counted(len(found), f"{'direction-changing' if reorders else 'invisible'} character")
        yield Note(
            "direction_character" if reorders else "invisible_character",
            f"{what}, from column {found[0].start() + 1}: {some_of([*map(_named, chars)], 3)}.",
            "Delete each, or write it as an escape if it is meant.",
            number,
        )


def made_visible(text: str) -> str:
    """Spell out each invisible character, and each carriage return, as `<U+200B>`."""

    def spelled(match: re.Match[str]) -> str:
        return match[0] if _belongs(text, match.start()) else f"<U+{ord(match[0]):04X}>"

    return _HIDDEN.sub(spelled, text).replace("\r", "<U+000D>")


def _belongs(line: str, at: int) -> bool:
    """Whether an invisible character is needed there, as a joiner is in an emoji or in Persian."""
    before, char, after = line[at - 1 : at], line[at], line[at + 1 : at + 2]
    if _SELECTOR.match(char):  # one picks a form of a symbol; a run of them can carry a message
        return after == "\u20e3" or not (before.isascii() or _HIDDEN.match(before))
    if char == "\u200d" and _EMOJI.match(before) and _EMOJI.match(after):
        return True
    if char in "\u200c\u200d\u180e":
        return bool(_JOINING.match(before))
    if char == "\u200b":  # marks the end of a word in scripts that have no spaces
        return bool(_UNSPACED.match(before))
    # Direction marks are normal near right-to-left text. Direction overrides are always reported.
    return char in "\u200e\u200f\u061c" and bool(
        _RIGHT_TO_LEFT.search(line[max(0, at - 80) : at + 80])
    )


def _named(char: str) -> str:
    return f"U+{ord(char):04X} {unicodedata.name(char, '')}".rstrip()
