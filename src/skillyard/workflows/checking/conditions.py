"""Checks that a predicate can hold, for what is known of the value that it tests."""

from skillyard.core.errors import did_you_mean
from skillyard.core.json_text import Place
from skillyard.workflows import document as d
from skillyard.workflows.checking.findings import Findings, one_of
from skillyard.workflows.checking.known import Known, is_typo
from skillyard.workflows.predicates import compared_types, holds
from skillyard.workflows.state import as_text


def check_condition(
    predicate: d.Mechanical, place: Place, known: Known, found: Findings, *, is_loose: bool
) -> None:
    """Report a predicate that can never hold.

    With `is_loose`, the value may differ from `known`, so only a likely typo gets a warning.
    """

    def refuse(field: str, why: str, fix: str) -> None:
        found.add((*place, field), "invalid_value", f"This condition cannot hold: {why}.", fix)

    if isinstance(predicate, d.Empty | d.NoNewItems | d.Not) or not found.is_whole(place):
        return
    path, types, (least, most) = predicate.path, known.types, known.bounds
    wanted = _wanted_types(predicate)
    match predicate:
        case d.In(values=[]):
            refuse("values", "'values' is empty", "List the values to look for.")
        case _ if types and types.isdisjoint(wanted) and not is_loose:
            is_text = "string" in types and isinstance(predicate, d.FieldEquals | d.In)
            why = f"'{path}' is of type {' or '.join(sorted(types))}, not {' or '.join(wanted)}"
            refuse("path", why, "Put the value in quotes." if is_text else "Test another path.")
        case d.FieldEquals() | d.In() if known.values is not None:
            field = "values" if isinstance(predicate, d.In) else "value"
            listed = [as_text(value) for value in known.values]
            for value in _never_met(predicate, known.values):
                fix = did_you_mean(value, listed) + one_of(listed)
                if not is_loose:
                    refuse(field, f"'{path}' is never {value}", fix)
                elif is_typo(value, listed):
                    found.warn((*place, field), f"No schema lists {value} for '{path}'. {fix}")
        case d.Gte(n=n) if n > most and not is_loose:
            refuse("n", f"'{path}' is at most {most}", "Lower 'n'.")
        case d.Lt(n=n) if n <= least and not is_loose:
            refuse("n", f"'{path}' is at least {least}", "Raise 'n'.")


def _wanted_types(predicate: d.Mechanical) -> list[str]:
    match predicate:
        case d.FieldType():
            return [predicate.type]
        case d.QuoteMissing():
            return ["array", "object" if predicate.field else "string"]
    return compared_types(predicate)


def _never_met(predicate: d.FieldEquals | d.In, possible: list[object]) -> list[str]:
    sought = predicate.values if isinstance(predicate, d.In) else [predicate.value]
    return [as_text(x) for x in sought if not any(holds(d.FieldEquals("", x), y) for y in possible)]
