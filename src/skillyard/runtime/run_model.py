"""Connects a run to its model, with a meter on it and a watch for outages."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext

from skillyard.core.events import ReplyDiscarded
from skillyard.core.results import OnProgress
from skillyard.models.connect import connect, model_choice
from skillyard.models.meter import Meter
from skillyard.models.model import Model
from skillyard.runtime.billing import Bill
from skillyard.runtime.metering import price_of, usage_of
from skillyard.runtime.outage import Waits, WatchedModel
from skillyard.runtime.resources import RunResources


@asynccontextmanager
async def open_model(run: RunResources) -> AsyncIterator[Model]:
    """Open a run's model, once. Its subagents, steps and judges share it."""
    journal, settings, breakers = run.journal, run.started.settings, run.services.breakers
    breaker = breakers.of(settings) if breakers and settings.limits.outage_seconds else None
    waits = Waits(journal)
    async with _connection(run, waits.on_progress) as model:
        tiers = await price_of(journal.started, run.services.settings)
        meter = Meter(
            model,
            tiers,
            journal.started.settings.limits,
            spent=usage_of(journal.whole.events),
            on_wasted=lambda usage: journal.append(ReplyDiscarded(usage)),
            account=Bill(run.services, journal.started, tiers),
        )
        yield WatchedModel(meter, waits, breaker)


def _connection(run: RunResources, on_progress: OnProgress) -> AbstractAsyncContextManager[Model]:
    """Connect to the run's model, unless that is an object of the host's."""
    if run.started.own_model and run.services.model:
        return nullcontext(run.services.model)
    choice = model_choice(run.started.settings, run.services.settings)
    return connect(choice, on_progress, run.session.keep, run.journal.warn)
