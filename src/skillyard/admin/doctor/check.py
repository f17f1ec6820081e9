"""One line of the doctor's report."""

from typing import Literal

import msgspec

from skillyard.core.errors import SkillyardError


class Check(msgspec.Struct, frozen=True):
    subject: str
    status: Literal["ok", "advice", "problem"]
    """A problem is something needed that does not work."""
    detail: str
    fix: str = ""


def problem(subject: str, error: SkillyardError) -> Check:
    return Check(subject, "problem", error.message, error.fix)
