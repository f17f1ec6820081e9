"""A scope's bill, which each model call adds to, and the cap on one day of it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import date

from skillyard.core import usage as reports
from skillyard.core.clock import iso, next_midnight, now_ms
from skillyard.core.errors import Outage, RunStopped
from skillyard.core.events import RunStarted
from skillyard.core.limits import DAILY_CAP, format_cost
from skillyard.core.messages import Usage
from skillyard.core.scope import Scope
from skillyard.models.price_list import Tier
from skillyard.models.prices import FREE
from skillyard.runtime.metering import daily_cap, price_of
from skillyard.runtime.preflight import needs_model
from skillyard.runtime.services import Services
from skillyard.storage import spending
from skillyard.storage.ledger import Ledger

_skills = ContextVar[Callable[[], Iterable[str]]]("skills", default=tuple)


@contextmanager
def charged_to(skills: Callable[[], Iterable[str]]) -> Iterator[None]:
    """Bill the model calls in this block to the skills that `skills` returns at each call."""
    token = _skills.set(skills)
    try:
        yield
    finally:
        _skills.reset(token)


class Bill:
    """A scope's bill, as one run adds to it. `tiers` are the prices of the run's model."""

    def __init__(self, services: Services, run: RunStarted, tiers: Sequence[Tier]) -> None:
        ledger = services.lasting_ledger
        self._database, self._scope = ledger.database, ledger.scope.key
        self._model = run.settings.model
        self._cap = None if tiers == FREE else daily_cap(run, services.settings)
        self._has_unpriced = False

    async def check(self) -> None:
        """Raise if the scope has reached its cap. As after an outage, the run can be resumed."""
        if self._cap is None:
            return
        if self._has_unpriced:
            message = "The model's server counted no tokens, so daily_cost_usd cannot be kept."
            fix = "`skillyard doctor --live` shows whether a server counts tokens."
            raise RunStopped("cost_unknown", message, fix, reason="daily_cost_usd")
        now = now_ms()
        if (spent := await spending.spent_on(self._database, self._scope, _day(now))) >= self._cap:
            lifts = next_midnight(now)
            error = Outage(
                DAILY_CAP,
                f"{format_cost(spent)} has been spent today, and the daily cap is"
                f" {format_cost(self._cap)} (daily_cost_usd).",
                f"It lifts at {_day(lifts)} 00:00 UTC.",
                reason="daily_cost_usd",
            )
            error.retry_after = (lifts - now) / 1000
            raise error

    async def add(self, usage: Usage) -> None:
        self._has_unpriced |= usage.cost_usd is None
        charge = spending.Charge(
            self._scope, _day(now_ms()), self._model, [*_skills.get()()], usage
        )
        await self._database.write(lambda db: spending.add(db, charge), brief=True)


async def check_cap(services: Services, started: RunStarted) -> None:
    """Refuse a new run whose first model call the cap would stop."""
    if needs_model(started) and daily_cap(started, services.settings):
        await Bill(services, started, await price_of(started, services.settings)).check()


def _day(ms: int) -> str:
    return iso(ms)[:10]


async def read_usage(
    ledger: Ledger, scope: Scope | None, since: date | str | None, by: reports.By
) -> reports.UsageReport:
    """Report what `scope` has spent, or with None what all have."""
    reports.check_by(by)
    day = None if since is None else reports.first_day(since)
    await spending.count_earlier(ledger.database, ledger.blobs)
    return reports.report(day, by, await spending.grouped(ledger.database, scope, day or "", by))
