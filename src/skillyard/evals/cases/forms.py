"""Reads the cases of one file. The known formats differ in little but the names of their fields."""

from typing import Any

from skillyard.core.cases import Case, Check, Judged, RanScript
from skillyard.core.errors import did_you_mean
from skillyard.core.json_text import Place
from skillyard.evals.cases.assertions import read_assertion
from skillyard.evals.cases.inputs import Inputs
from skillyard.evals.cases.source import Source, as_text, each

_LISTS = ("evals", "cases", "test_cases", "tests", "scenarios", "queries", "evaluations", "expects")
_PROMPTS = ("prompt", "question", "query", "user_prompt", "user_request", "input", "task")
_EXPECTED = ("expected_output", "ground_truth", "expected", "expected_outcome")
_ASSERTIONS = (
    *("assertions", "expectations", "expected_behavior", "expected_behaviors"),
    *("success_criteria", "checks"),
)
# Lists whose items become sentences for the judge.
_REQUIRED = ("must_include", "must_contain", "expected_outputs", "expected_output_contains")
_FORBIDDEN = ("must_not", "must_not_include", "must_not_contain", "failure_conditions")
_ACCEPTABLE = ("acceptable_skills", "acceptable_alternates")
_READ = (
    *(*_EXPECTED, *_ASSERTIONS, *_REQUIRED, *_FORBIDDEN, *_ACCEPTABLE),
    *("id", "files", "input_files"),
    *("should_trigger", "expected_skill", "expected_script", "model_written"),
)
# These describe a case or a file, and change nothing in how it runs.
_LABELS = (
    *("name", "eval_name", "title", "description", "category", "kind", "type", "tags", "note"),
    *("notes", "skill", "skills", "skill_name", "version", "schema_version", "$schema", "from_run"),
)


def entries_of(data: Any) -> list[tuple[Any, Place]]:
    """List what should be cases: a bare list, the lists in an object, or the object itself."""
    if not isinstance(data, dict):
        return each(data, ()) if isinstance(data, list) else []
    if _prompt_key(data):
        return [(data, ())]
    return [entry for key in _lists_in(data) for entry in each(data[key], (key,))]


def holds_cases(data: Any) -> bool:
    """Whether a file holds cases. The keys `input` and `task` do not count: fixtures have them."""
    return any(_prompt_key(entry) in _PROMPTS[:-2] for entry, _ in entries_of(data))


def read_file(source: Source, skill: str, inputs: Inputs) -> list[Case]:
    entries = entries_of(source.data)
    if not entries:
        fix = 'Write {"evals": [{"id": 1, "prompt": "…", "assertions": ["…"]}]}.'
        raise source.error((), "there are no cases in it.", fix)
    names = {skill}
    if isinstance(top := source.data, dict) and not _prompt_key(top):
        names.add(as_text(top.get("skill_name")) or skill)
        _warn_of_others(source, top, (), (*_lists_in(top), *_LABELS))
    cases: dict[str, Case] = {}
    for number, (entry, place) in enumerate(entries, 1):
        unnamed = f"{source.path.stem}-{number}" if place else source.path.stem
        case = _case(source, entry, place, unnamed, names, inputs)
        if not case.prompt.strip():
            source.warn(place, "the case is left out: a run cannot start from an empty prompt.")
        elif cases.setdefault(case.id, case) is not case:
            problem = f"an earlier case has the id '{case.id}' too."
            raise source.error((*place, "id"), problem, "Give each case its own `id`.")
    expected = {as_text(entry.get("expected_skill")) for entry, _ in entries} - {""}
    if expected and not any(case.should_trigger for case in cases.values()):
        source.warn((), f"its cases expect '{min(expected)}' to load, and none expects '{skill}'.")
    return list(cases.values())


def _case(
    source: Source, entry: Any, place: Place, unnamed: str, names: set[str], inputs: Inputs
) -> Case:
    if not (key := _prompt_key(entry)):
        raise source.error(place, "the case has no prompt.", "Give it a `prompt`, as text.")
    _warn_of_others(source, entry, place, (key, *_READ, *_LABELS))
    expected = "\n".join(as_text(entry[key]) for key in _EXPECTED if entry.get(key) is not None)
    acceptable = [as_text(name) for key in _ACCEPTABLE for name, _ in each(entry.get(key), ())]
    should_trigger = _should_trigger(source, entry, place, names, acceptable)
    checks = _checks(source, entry, place, expected)
    if not checks and should_trigger is None:
        source.warn(place, "the case has no check, so a judge decides whether the task was done.")
        checks = [Judged("The result does what the prompt asks.")]
    return Case(
        id=as_text(entry.get("id")) or unnamed,
        prompt=entry[key],
        checks=tuple(checks),
        expected_output=expected,
        files=inputs.of(entry, place, entry[key]),
        should_trigger=should_trigger,
        acceptable_skills=tuple(acceptable),
        model_written=entry.get("model_written") is True,
    )


def _checks(source: Source, entry: dict[str, Any], place: Place, expected: str) -> list[Check]:
    checks = [
        read_assertion(source, given, at)
        for key in _ASSERTIONS
        for given, at in each(entry.get(key), (*place, key))
    ]
    for keys, start in ((_REQUIRED, "The result includes"), (_FORBIDDEN, "The result avoids")):
        items = [item for key in keys for item, _ in each(entry.get(key), ())]
        checks += [Judged(f"{start}: {as_text(item)}") for item in items]
    if not checks and expected.strip():
        checks.append(Judged(f"The result matches this description: {expected}"))
    scripts = each(entry.get("expected_script"), ())
    return checks + [RanScript(f"The script {name} was run", as_text(name)) for name, _ in scripts]


def _should_trigger(
    source: Source, entry: dict[str, Any], place: Place, names: set[str], acceptable: list[str]
) -> bool | None:
    if (given := entry.get("should_trigger")) is not None:
        if (word := as_text(given).lower()) not in ("true", "false", "yes", "no"):
            problem = f"`should_trigger` is {given!r}."
            raise source.error((*place, "should_trigger"), problem, "Write true or false.")
        return word in ("true", "yes")
    if "expected_skill" not in entry:
        return None
    if any(as_text(name) in names for name, _ in each(entry["expected_skill"], ())):
        return True
    return None if names.intersection(acceptable) else False


def _prompt_key(entry: Any) -> str | None:
    keys = [key for key in _PROMPTS if isinstance(entry, dict) and isinstance(entry.get(key), str)]
    return max(keys, key=lambda key: bool(entry[key].strip()), default=None)


def _lists_in(top: dict[str, Any]) -> list[str]:
    """Name the lists of cases: those with a usual name, and any other with a prompt in it."""
    lists = {key: value for key, value in top.items() if isinstance(value, list)}
    return [key for key in lists if key in _LISTS or any(map(_prompt_key, lists[key]))]


def _warn_of_others(
    source: Source, given: dict[str, Any], place: Place, known: tuple[str, ...]
) -> None:
    for key, value in given.items():
        if key not in known and value not in (None, "", [], {}):
            guess = did_you_mean(key, {"assertions", "files", "should_trigger"} - given.keys())
            source.warn((*place, key), f"`{key}` is not supported, and is ignored. {guess}".strip())
