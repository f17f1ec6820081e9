"""Shows how a skill's text changes, for a person to read before they accept it. No I/O."""

import difflib
from collections.abc import Iterator, Mapping

from skillyard.core.limits import Limits
from skillyard.core.text import decode, some_of
from skillyard.skills.authoring.invisible import made_visible
from skillyard.skills.discovery import skill_file

_MOST_LINES = 5_000  # the time that difflib takes grows with the square of this


def text_diff(old: Mapping[str, bytes], new: Mapping[str, bytes], limits: Limits) -> str:
    """Return a unified diff, SKILL.md first, with hidden characters made visible.

    It ends at `diff_bytes`, and then names the files that it does not show in full.
    """
    changed = [path for path in old.keys() | new.keys() if old.get(path) != new.get(path)]
    changed.sort(key=lambda path: (not skill_file([path]), path))
    shown: list[str] = []
    room = limits.diff_bytes
    for at, path in enumerate(changed):
        for line in map(made_visible, _lines(path, old.get(path), new.get(path))):
            room -= len(line.encode(errors="replace")) + 1
            if room < 0:
                limit, rest = limits.describe("diff_bytes"), made_visible(some_of(changed[at:]))
                return "\n".join([*shown, f"! Cut at {limit} (diff_bytes). Not all shown: {rest}"])
            shown.append(line)
    return "\n".join(shown)


def _lines(path: str, old: bytes | None, new: bytes | None) -> Iterator[str]:
    if new is None:
        yield f"! {path} is removed."
        return
    before, after = decode(old) if old else "", decode(new) if new else ""
    if before is None or after is None:
        yield f"! {path} is {'new' if old is None else 'changed'}, and is not text."
    elif before == after:
        yield f"! {path} {'is new and empty' if old is None else 'has another encoding'}."
    elif before and max(before.count("\n"), after.count("\n")) > _MOST_LINES:
        yield f"! {path} is changed, and has too many lines to compare."
    else:
        source = "/dev/null" if old is None else path
        yield from difflib.unified_diff(_split(before), _split(after), source, path, lineterm="")


def _split(text: str) -> list[str]:
    """Split at line feeds only: any other break is a character to show."""
    *lines, last = text.split("\n")
    return [*lines, last, "\\ No newline at end of file"] if last else lines
