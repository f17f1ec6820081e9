"""JSON from outside, parsed within the limits."""

from typing import Any

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.limits import Limits


def load_json(text: str, limits: Limits, what: str) -> Any:
    """Raises `json_invalid` or `limit`. `what` names the text, to start a sentence."""
    if len(text) > limits.parse_bytes:
        raise limits.exceeded("parse_bytes", what)
    try:
        value = msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise bad_input("json_invalid", f"{what} cannot be read: {error}.", "Correct it.") from None
    except RecursionError:
        raise limits.exceeded("parse_depth", what) from None
    level, values = [value], 1
    for _ in range(limits.parse_depth):
        level = [child for each in level for child in _children(each)]
        values += len(level)
        if values > limits.parse_values:
            raise limits.exceeded("parse_values", what)
        if not level:
            return value
    raise limits.exceeded("parse_depth", what)


def _children(value: Any) -> Any:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
