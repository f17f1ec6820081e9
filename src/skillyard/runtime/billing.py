"""A scope's bill: each model call is added to it as soon as its reply has come."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import date

from skillyard.core import usage as reports
from skillyard.core.clock import iso, now_ms
from skillyard.core.messages import Usage
from skillyard.core.scope import Scope
from skillyard.storage import spending
from skillyard.storage.ledger import Ledger

_skills = ContextVar[Callable[[], Iterable[str]]]("skills", default=tuple)


@contextmanager
def charged_to(skills: Callable[[], Iterable[str]]) -> Iterator[None]:
    """Put the calls that are made inside down to the skills that `skills` then gives."""
    token = _skills.set(skills)
    try:
        yield
    finally:
        _skills.reset(token)


class Bill:
    """The bill of a ledger's scope, as a run with this `model` adds to it."""

    def __init__(self, ledger: Ledger, model: str) -> None:
        self._database, self._scope, self._model = ledger.database, ledger.scope.key, model

    async def add(self, usage: Usage) -> None:
        day = iso(now_ms())[:10]
        charge = spending.Charge(self._scope, day, self._model, [*_skills.get()()], usage)
        await self._database.write(lambda db: spending.add(db, charge))


async def read_usage(
    ledger: Ledger, scope: Scope | None, since: date | str | None, by: reports.By
) -> reports.UsageReport:
    """Report what `scope` has spent, or with None what all have."""
    reports.check_by(by)
    day = None if since is None else reports.first_day(since)
    await spending.count_earlier(ledger.database, ledger.blobs)
    return reports.report(day, by, await spending.grouped(ledger.database, scope, day or "", by))
