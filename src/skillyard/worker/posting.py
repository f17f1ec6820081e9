"""Posts the results of scheduled runs to their webhooks, at least once each."""

import logging
import os

import msgspec

from skillyard.assistant import webhook
from skillyard.assistant.due import shown
from skillyard.core.events import ScheduleFired, facts_of
from skillyard.core.scope import Scope
from skillyard.runtime.host import Host
from skillyard.runtime.summary import read_result
from skillyard.storage import deliveries

log = logging.getLogger("skillyard.worker")


async def post(host: Host, delivery: deliveries.Delivery, now: int) -> None:
    """One attempt, unless another worker has claimed it."""
    ledger, run_id = host.within(Scope.from_key(delivery.scope)).ledger, delivery.run_id
    if not await deliveries.claim(
        ledger.database, delivery, now + 2000 * int(webhook.TIMEOUT_SECONDS)
    ):
        return
    events, result = await ledger.events(run_id), await read_result(ledger, run_id)
    fired = next(facts_of(events, ScheduleFired))
    assert fired.webhook, "the delivery was made for it"
    about = {"schedule_id": fired.schedule_id, "bot": events[0].data.bot.name}
    about |= {"due_at": shown(fired.due_at, fired.zone), "skipped": fired.skipped}
    data = about | msgspec.structs.asdict(result)
    body = {"type": f"run.{result.status}", "timestamp": events[-1].at, "data": data}
    if secret := os.environ.get(fired.webhook.secret):
        attempt = await webhook.post(
            fired.webhook.url, secret, run_id, msgspec.json.encode(body), now
        )
    else:
        attempt = webhook.Attempt(False, True, f"The worker lacks {fired.webhook.secret}.")
    delay = None
    if attempt.retry:
        delay = webhook.retry_delay(delivery.attempts + 1, attempt.retry_after)
    outcome = (
        "delivered" if attempt.ok else f"{'retrying' if delay else 'failed'}: {attempt.detail}"
    )
    log.log(logging.INFO if attempt.ok else logging.WARNING, "%s: webhook %s", run_id, outcome)
    await deliveries.report(
        ledger.database, run_id, outcome, now + int(delay * 1000) if delay else None
    )
