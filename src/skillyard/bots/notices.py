"""Says why a schedule is not doing its job, and which of those reasons are news. No I/O.

Every place that tells a schedule's owner shows what `notices_of` gives.
"""

from collections.abc import Iterator
from functools import partial
from typing import Literal, TypeAlias

import msgspec

from skillyard.core.results import ACTIVE
from skillyard.core.schedule_health import HELD
from skillyard.core.text import counted
from skillyard.storage.schedule_states import ScheduleState

Reason: TypeAlias = Literal[
    "failed",
    "interrupted",
    "failing",
    "waiting",
    "stuck",
    "late",
    "missed",
    "no_worker",
    "bot_removed",
    "imported",
    "webhook",
]
NO_WORKER = "No worker is running, so nothing fires.", "Start one: skillyard worker"
_LATE_MINUTES = 30
_LATE_MS = _LATE_MINUTES * 60_000
_HOLDS_IT_UP = ("waiting", "stuck", "late")
_NEVER_POSTED = ("webhook", "imported")  # an import names a URL that nobody has accepted yet


class Notice(msgspec.Struct, frozen=True):
    """One reason why a schedule is not doing its job. It stands for as long as that lasts."""

    schedule_id: str
    bot: str
    reason: Reason
    message: str
    fix: str = ""
    run_id: str | None = None
    code: str | None = None
    """The code of the error that caused it."""

    def __str__(self) -> str:
        return f"The schedule '{self.schedule_id}' of '{self.bot}': {self.message}"


def notices_of(state: ScheduleState, now: int, has_worker: bool = True) -> list[Notice]:
    if state.paused:
        return list(_why_paused(state))
    return [*_why_held_up(state, now, has_worker), *_what_went_wrong(state)]


def news_of(state: ScheduleState, now: int) -> tuple[list[Notice], frozenset[str]]:
    """Return the notices to post, and the keys of all that the owner then knows.

    A notice that is over is forgotten once the schedule has caught up, and is news if it returns.
    """
    standing = {_key(each, state): each for each in notices_of(state, now)}
    known = {*state.told, *_NEVER_POSTED, *(["late"] if HELD in state.told else [])}
    is_held = state.paused or any(each.reason in _HOLDS_IT_UP for each in standing.values())
    told = {*standing, *([HELD] if is_held else []), *(state.told if state.is_due(now) else [])}
    return [each for key, each in standing.items() if key not in known], frozenset(told)


def _key(notice: Notice, state: ScheduleState) -> str:
    """Name a notice, so that it is posted once. Each wait is new, and so is each error code."""
    if notice.reason == "waiting":
        return f"waiting:{state.last_run}:{state.last_seq}"
    return f"{notice.reason}:{notice.code}" if notice.code else notice.reason


def _why_paused(state: ScheduleState) -> Iterator[Notice]:
    notice = partial(Notice, state.schedule_id, state.bot)
    resume = f"`skillyard schedule resume {state.schedule_id} --bot {state.bot}`"
    if state.next_at is None:
        return
    if state.paused == "bot_removed":
        message = "It is paused, since its bot was removed."
        yield notice("bot_removed", message, "Add the bot again, or remove the schedule.")
    elif state.paused == "imported":
        message = "It is paused, since it was imported with more than your settings give."
        yield notice("imported", message, f"If you trust it, {resume} starts it.")
    elif state.paused == "failing" and (failing := state.health.failing):
        runs, error = counted(failing.count, "failed run"), failing.error
        message = f"It is paused after {runs} in a row. The last: {error.message}"
        fix = f"{error.fix} {resume} starts it again.".strip()
        yield notice("failing", message, fix, failing.run_id, error.code)


def _why_held_up(state: ScheduleState, now: int, has_worker: bool) -> Iterator[Notice]:
    notice, run_id = partial(Notice, state.schedule_id, state.bot), state.last_run
    is_idle, is_late = state.idle_ms >= _LATE_MS, state.is_due(now - _LATE_MS)
    refusal = state.health.refusal
    # One worker's refusal is no trouble at once, since another may have what the run needs.
    is_stuck = refusal and refusal.last_seq == state.last_seq and (is_idle or state.is_due(now))
    see_the_run = f"See `skillyard runs show {run_id}`."
    if state.status == "waiting":
        message = "Its run waits for a person, and it does not fire until that is answered."
        yield notice("waiting", message, see_the_run, run_id)
    elif refusal and is_stuck:
        message = f"No worker can go on with its run. {refusal.error.message}"
        yield notice("stuck", message, refusal.error.fix, run_id, refusal.error.code)
    elif not has_worker and (state.is_due(now) or state.status == "queued"):
        yield notice("no_worker", *NO_WORKER)
    elif state.status == "queued" and is_idle:
        message = f"Its run has been in the queue for over {_LATE_MINUTES} minutes."
        yield notice("late", message, see_the_run, run_id)
    elif is_late and state.status in ACTIVE:
        message = f"It is over {_LATE_MINUTES} minutes late, since its last run has not ended."
        yield notice("late", message, see_the_run, run_id)
    elif is_late:
        message = f"It is over {_LATE_MINUTES} minutes late, since no worker has made its run."
        yield notice("late", message, "The worker's log says why.")


def _what_went_wrong(state: ScheduleState) -> Iterator[Notice]:
    notice, health = partial(Notice, state.schedule_id, state.bot), state.health
    if failing := health.failing:
        what = "A run failed" if failing.status == "failed" else "A run was interrupted"
        streak = f" ({failing.count:,} in a row)" if failing.count > 1 else ""
        message = f"{what}{streak}: {failing.error.message}"
        yield notice(failing.status, message, failing.error.fix, failing.run_id, failing.error.code)
    if health.missed:
        message = f"It missed {counted(health.missed, 'time')}, and one run caught up."
        fix = "Keep a worker running, and leave more time between runs than one takes."
        yield notice("missed", message, fix, state.last_run)
    if health.webhook:
        fix = "Check the receiver, and the secret in the worker's environment."
        yield notice("webhook", f"Its webhook fails: {health.webhook}", fix)
