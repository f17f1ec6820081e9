"""What is known to be wrong with a schedule. It is stored with it, and exported."""

from typing import Literal, TypeAlias

import msgspec

from skillyard.core.errors import Failure

Pause: TypeAlias = Literal["", "by_user", "bot_removed", "imported", "failing"]
HELD = "held"
"""Marks that the owner was told why the schedule is held up, and needs no notice of lateness."""


class Failing(msgspec.Struct, frozen=True):
    """The runs that have failed or been interrupted since one completed."""

    count: int
    run_id: str
    """The last of them, whose `status` and `error` these are."""
    status: Literal["failed", "interrupted"]
    error: Failure


class Refusal(msgspec.Struct, frozen=True):
    """Why a worker could not advance the last run. It holds while the run has this `last_seq`."""

    last_seq: int
    error: Failure


class Health(msgspec.Struct, frozen=True, omit_defaults=True):
    failing: Failing | None = None
    refusal: Refusal | None = None
    missed: int = 0
    """How many times were skipped just before the last run, for no reason that was given."""
    webhook: str = ""
    """Why the last post failed, if it did."""
