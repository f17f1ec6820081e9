"""Reads one assertion: a sentence for the judge, or an object that names a check."""

import re
from pathlib import PurePosixPath
from typing import Any

from skillyard.core.cases import Check, Command, FileExists, Judged, Pattern, Phrase
from skillyard.core.errors import did_you_mean
from skillyard.core.json_text import Place
from skillyard.evals.cases.source import Source, as_text

# The field that each type needs.
_NEEDS = {
    "contains_phrase": "phrase",
    "contains_pattern": "pattern",
    "file_exists": "path",
    "command": "command",
}
_OTHER_NAMES = {
    "contains": "contains_phrase",
    "regex": "contains_pattern",
    "matches": "contains_pattern",
}
_FOR_THE_JUDGE = ("", "judged", "judge", "llm", "llm_judge", "semantic", "qualitative", "rubric")
_SENTENCES = ("text", "assertion", "description", "criterion", "check", "name")
_WEIGHTS = ("weight", "severity", "critical", "priority")
_LABELS = ("id", "type", "category", "note", "notes")


def read_assertion(source: Source, given: Any, place: Place) -> Check:
    if isinstance(given, str) and given.strip():
        return Judged(given)
    if not isinstance(given, dict):
        fix = "Write a sentence, or an object with `text` and `type`."
        raise source.error(place, f"the assertion {given!r} says nothing to check.", fix)
    said = {key: given[key] for key in _SENTENCES if isinstance(given.get(key), str)}
    text = next((said[key] for key in said if said[key].strip()), "")
    rest = {key: value for key, value in given.items() if key not in (*said, *_LABELS)}
    for key in rest.keys() & _WEIGHTS:
        source.warn((*place, key), f"`{key}` is ignored: all checks count the same.")
        del rest[key]
    written = as_text(given.get("type"))
    positive = written.removeprefix("not_")
    kind = _OTHER_NAMES.get(positive, positive)
    if kind in _NEEDS:
        if check := _exact_check(
            source, place, kind, text, dict(rest), negated=written != positive
        ):
            return check
        if not rest and (written in _NEEDS or not text):
            field = _NEEDS[kind]
            raise source.error(place, f"a `{written}` check has no `{field}`.", "Add it.")
    elif written not in _FOR_THE_JUDGE:
        _refuse_misspelt_type(source, (*place, "type"), written, text, rest)
    if not (text or rest):
        raise source.error(place, "the assertion says nothing to check.", "Give it a `text`.")
    if written not in _FOR_THE_JUDGE:
        source.warn(place, f"a judge decides this `{written}` check: it cannot be run as written.")
        rest = {"type": written, **rest} if rest else {}
    elif rest:
        source.warn(place, f"a judge reads `{'`, `'.join(rest)}` as part of the assertion.")
    if said.get("check", text) != text:
        text += f": {said['check']}"
    return Judged(f"{text} {as_text(rest or None)}".strip())


def _refuse_misspelt_type(
    source: Source, place: Place, written: str, text: str, rest: dict[str, Any]
) -> None:
    """Refuse a misspelt `type`. Any other is allowed, since many files use it as a label."""
    guess = did_you_mean(written, [kind for kind, field in _NEEDS.items() if field in rest])
    if guess or not text:
        fix = f"{guess}Use one of {', '.join(_NEEDS)}, or write a sentence for the judge."
        raise source.error(place, f"there is no check of type `{written}`.", fix)


def _exact_check(
    source: Source, place: Place, kind: str, text: str, rest: dict[str, Any], *, negated: bool
) -> Check | None:
    """Build a check that needs no judge. None if `rest` asks for something that it cannot do."""
    field = _NEEDS[kind] if _NEEDS[kind] in rest else "value"
    given, absent = rest.pop(field, None), rest.pop("absent", negated)
    if rest or type(given) not in (str, int, float) or not isinstance(absent, bool):
        return None
    value, place = as_text(given), (*place, field)
    if not value:
        raise source.error(place, f"`{field}` is empty.", "Fill it in, or remove the check.")
    has = "lacks" if absent else "has"
    match kind:
        case "contains_phrase":
            return Phrase(text or f"The answer {has} '{value}'", value, absent)
        case "contains_pattern":
            try:
                re.compile(value)
            except (re.error, OverflowError, RecursionError) as error:
                fix = "Correct it, or use `contains_phrase` for plain text."
                raise source.error(place, f"the pattern is invalid: {error}.", fix) from None
            return Pattern(text or f"The answer {has} a match for {value}", value, absent)
        case "file_exists":
            if value.startswith("/") or ".." in PurePosixPath(value).parts:
                problem = f"'{value}' is outside the attempt's folder."
                raise source.error(place, problem, "Give a relative path, with no `..`.")
            return FileExists(text or f"The output {has} the file {value}", value, absent)
    return None if absent else Command(text or f"`{value}` succeeds", value)
