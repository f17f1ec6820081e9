"""Checks what a user gives a session: its title, and a message to append."""

from typing import cast, get_args

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.limits import KIB, format_size
from skillyard.core.results import Role
from skillyard.core.text import shorten, well_formed

MESSAGE_BYTES = 64 * KIB
_TITLE_CHARS = 200


def checked_title(title: str) -> str:
    """Return the title on one line. Raises `title_invalid`."""
    if not isinstance(title, str) or "\0" in title or len(title) > _TITLE_CHARS:
        fix = f"Give plain text of up to {_TITLE_CHARS} characters."
        raise bad_input("title_invalid", "The title is not usable.", fix)
    return shorten(well_formed(title), _TITLE_CHARS)


def checked_message(role: str, text: str) -> tuple[Role, str]:
    """Return the role and the text to store. Raises `message_invalid`."""
    if role not in (roles := get_args(Role)):
        raise _invalid(f"has the role {shorten(repr(role), 80)}", f"Use one of {', '.join(roles)}.")
    if not isinstance(text, str) or not text.strip():
        raise _invalid("has no text", "Give some.")
    if "\0" in text:
        raise _invalid("has a NUL character", "Take that out.")
    if len((text := well_formed(text)).encode()) > MESSAGE_BYTES:
        raise too_long()
    return cast(Role, role), text


def too_long() -> SkillyardError:
    return _invalid(f"is over {format_size(MESSAGE_BYTES)}", "Split it into several.")


def _invalid(what: str, fix: str) -> SkillyardError:
    return bad_input("message_invalid", f"The message {what}.", fix)
