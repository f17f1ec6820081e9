"""What is kept of a reply that is stopped while it is written."""

import asyncio
import threading
from contextlib import aclosing

from skillyard.core.events import ReplyStopped, facts_of
from tests.support.browsing import in_two_halves


def test_a_stopped_reply_is_stored_without_the_start_of_a_secret(rig, monkeypatch):
    monkeypatch.setenv("KEY", "abcdefghijklmnopqrstuvwxyz")
    release = threading.Event()
    rig.server.script(in_two_halves("It is abcdefghijklmnopqrstuvwxyz", release))

    async def stop_at_the_first_text(yard):
        async with aclosing(yard.stream("Go.")) as events:
            async for event in events:
                if event.type == "text":
                    return event.run_id
        return None

    with rig.yard(secrets=["KEY"]) as yard:
        events = yard.runs.events(asyncio.run(stop_at_the_first_text(yard)))
    release.set()
    assert list(facts_of(events, ReplyStopped)) == [ReplyStopped("It is ")]
