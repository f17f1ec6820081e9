"""Metadata: a user's own JSON object on a session, run, message, memory or schedule."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.json_text import copy_json
from skillyard.core.limits import KIB, Limits, format_size

Metadata: TypeAlias = dict[str, Any]

_MOST_BYTES = 16 * KIB
_MOST_DEPTH = 32


def checked_metadata(given: object) -> Metadata:
    """Return a copy of `given`, or {} for None. Raises `metadata_invalid`."""
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
        raise _invalid("is not an object with text for keys")
    try:
        copy: Metadata = copy_json(dict(given), Limits(parse_depth=_MOST_DEPTH + 1), "It")
    except ValueError as error:
        raise _invalid(f"is not JSON: {error}") from None
    except SkillyardError:
        raise _invalid("is too large or too deeply nested") from None
    if (size := len(msgspec.json.encode(copy))) > _MOST_BYTES:
        raise _invalid(f"is {size:,} bytes as JSON")
    return copy


def metadata_json(metadata: Metadata) -> str:
    return msgspec.json.encode(metadata).decode()


def _invalid(what: str) -> SkillyardError:
    fix = f"Give a JSON object of up to {format_size(_MOST_BYTES)} and {_MOST_DEPTH} levels."
    return bad_input("metadata_invalid", f"The metadata {what}.", fix)
