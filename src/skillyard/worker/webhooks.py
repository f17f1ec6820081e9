"""Posts the results and new notices of schedules to their webhooks."""

import logging
import os
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from skillyard.bots import webhook
from skillyard.bots.notices import news_of
from skillyard.bots.schedules import shown
from skillyard.core import events as e
from skillyard.core.clock import iso
from skillyard.core.scope import Scope
from skillyard.runtime.result import read_result
from skillyard.runtime.services import Services
from skillyard.storage import deliveries, schedule_states
from skillyard.storage.database import Connection, Database
from skillyard.storage.deliveries import Delivery
from skillyard.storage.ledger import Ledger, new_id
from skillyard.storage.schedule_states import ScheduleState
from skillyard.storage.schedules import ScheduleRows

log = logging.getLogger("skillyard.worker")


class _Message(NamedTuple):
    to: e.Webhook
    id: str
    type: str
    timestamp: str
    data: dict[str, Any]


async def tell(database: Database, state: ScheduleState, now: int) -> None:
    """Queue each new notice of a schedule for its webhook. Of several workers, only one does."""
    news, told = news_of(state, now)
    if told == state.told:
        return

    def change(db: Connection) -> bool:
        is_first = schedule_states.set_told(db, state, told)
        for notice in news if is_first else ():
            encoded = msgspec.json.encode(notice).decode()
            if notice.reason in ("failed", "interrupted"):  # the result is posted anyway
                deliveries.add_to_result(db, notice.run_id, encoded)
            else:
                deliveries.owe_notice(db, new_id("ntc"), state, encoded, now)
        return is_first

    for notice in news if await database.write(change, durable=True) else ():
        log.warning("%s %s", notice, notice.fix)


async def post(services: Services, delivery: Delivery, now: int) -> None:
    """Try once to post a result or a notice, unless another worker has claimed the attempt."""
    ledger = services.within(Scope.from_key(delivery.scope)).ledger
    until = now + 2000 * int(webhook.TIMEOUT_SECONDS)
    if not await deliveries.claim(ledger.database, delivery, until):
        return
    message = await (_result if delivery.table == "deliveries" else _notice)(ledger, delivery.id)
    if not message:
        await ledger.database.write(lambda db: deliveries.report(db, delivery, "", None))
        return
    attempt = await _send(message, now)
    delay = attempt.retry and webhook.retry_delay(delivery.attempts + 1, attempt.retry_after)
    problem = f"{'retrying' if delay else 'failed'}: {attempt.detail}"
    outcome, fault = ("delivered", "") if attempt.ok else (problem, attempt.detail)
    log.log(logging.INFO if attempt.ok else logging.WARNING, "%s: webhook %s", delivery.id, outcome)

    def change(db: Connection) -> None:
        key = delivery.scope, message.data["bot"], message.data["schedule_id"]
        schedule_states.change_health(db, key, lambda health: replace(health, webhook=fault))
        deliveries.report(db, delivery, outcome, now + int(delay * 1000) if delay else None)

    await ledger.database.write(change, durable=True)


async def _send(message: _Message, now: int) -> webhook.Attempt:
    if not (secret := os.environ.get(message.to.secret)):
        return webhook.Attempt(False, True, f"The worker lacks {message.to.secret}.")
    body = {"type": message.type, "timestamp": message.timestamp, "data": message.data}
    return await webhook.post(message.to.url, secret, message.id, msgspec.json.encode(body), now)


async def _result(ledger: Ledger, run_id: str) -> _Message:
    """Make the message for a run's result."""
    events, result = await ledger.events(run_id), await read_result(ledger, run_id)
    fired = next(e.facts_of(events, e.ScheduleFired))
    assert fired.webhook, "the delivery was made for it"
    data: dict[str, Any] = {"schedule_id": fired.schedule_id, "bot": events[0].data.bot.name}
    data |= {"due_at": shown(fired.due_at, fired.zone), "skipped": fired.skipped}
    data |= msgspec.structs.asdict(result)
    if notice := await deliveries.notice_with(ledger.database, run_id):
        data["notice"] = msgspec.Raw(notice)
    # A receiver drops an id that it has seen, so a run that ends again needs a new one.
    is_first_end = [*e.facts_of(events, e.RunEnded)] == [events[-1].data]
    message_id = run_id if is_first_end else f"{run_id}_{len(events)}"
    return _Message(fired.webhook, message_id, f"run.{result.status}", events[-1].at, data)


async def _notice(ledger: Ledger, notice_id: str) -> _Message | None:
    """Address a notice to the webhook that its schedule has now, if it has one."""
    for bot, schedule_id, notice, at in await deliveries.find_notice(ledger.database, notice_id):
        row = await ScheduleRows(ledger.database, ledger.scope).find(bot, schedule_id)
        if row and row.plan.webhook:
            data = {"schedule_id": schedule_id, "bot": bot, "notice": msgspec.Raw(notice)}
            return _Message(row.plan.webhook, notice_id, "schedule.notice", iso(at), data)
    return None
