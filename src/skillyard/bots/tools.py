"""A bot's tools for its own memory.

Those that change it only say so in a fact, which the ledger applies together with their result.

A bot's tools for its own schedules.

A schedule that a run makes is a copy of that run with another prompt, so it has no more rights.
"""

import math
from typing import Annotated, Any

import msgspec

from skillyard.bots import schedules as due
from skillyard.bots import schedules as plans
from skillyard.bots import search
from skillyard.bots.memory import Memory
from skillyard.bots.times import parse_timing
from skillyard.core.clock import now_ms
from skillyard.core.errors import bad_input
from skillyard.core.events import (
    VERSION,
    MemoryForgotten,
    MemorySaved,
    Plan,
    ScheduleCancelled,
    ScheduleCreated,
    ScheduleFired,
    facts_of,
)
from skillyard.core.jobs import Turn
from skillyard.core.text import shorten
from skillyard.storage.journal import Journal
from skillyard.storage.schedules import ScheduleRows
from skillyard.tools.function import FunctionTool
from skillyard.tools.tool import Output, Tool

Offset = Annotated[int, msgspec.Meta(ge=0)]
_PAGE = 10
_BYTES_A_CHAR = 5  # room for any script and for JSON's own marks, so that a result is not cut
_SHORTEST_S = 60


def memory_tools(memory: Memory) -> list[Tool]:
    chars = max(memory.limits.shown_bytes // _BYTES_A_CHAR, _PAGE)

    async def text_of(key: str) -> str:
        if (text := await memory.text_of(key)) is None:
            fix = "memory_search shows the keys."
            raise bad_input("memory_not_found", f"No memory has the key '{key}'.", fix)
        return text

    async def memory_search(query: str = "", key: str = "", offset: Offset = 0) -> dict[str, Any]:
        """Search your memories by words or parts of words; with no query, list the newest.

        A long one comes as an excerpt: give its key to read it all.
        """
        if key:
            text, end = await text_of(key), offset + chars
            return {"key": key, "text": text[offset:end]} | _next(end, bool(text[end:]))
        found, asked = await memory.search(query, _PAGE + 1, offset), search.parse(query)
        width = chars // max(len(found[:_PAGE]), 1)
        shown = [
            {"key": each.key, "excerpt": search.excerpt(asked, each.text, width)}
            if len(each.text) > width
            else {"key": each.key, "text": each.text}
            for each in found[:_PAGE]
        ]
        return {"memories": shown} | _next(offset + _PAGE, len(found) > _PAGE)

    async def memory_save(key: str, text: str) -> Output:
        """Keep a fact for later conversations, under a short key. It replaces that key's text."""
        memory.check(key, text)
        return Output(f"Saved '{key}'.", facts=(MemorySaved(key, text),))

    async def memory_forget(key: str) -> Output:
        """Delete the memory with this key."""
        await text_of(key)
        return Output(f"Forgot '{key}'.", facts=(MemoryForgotten(key),))

    return [
        FunctionTool(memory_search, read_only=True),
        FunctionTool(memory_save, repeatable=True),
        FunctionTool(memory_forget, repeatable=True),
    ]


def _next(offset: int, has_more: bool) -> dict[str, int]:
    return {"next_offset": offset} if has_more else {}


def schedule_tools(rows: ScheduleRows, bot: str, journal: Journal) -> list[Tool]:
    started, limits = journal.started, journal.started.settings.limits
    fired = next(facts_of(journal.events, ScheduleFired), None)

    async def schedule_create(
        prompt: str,
        at: str | None = None,
        every: str | None = None,
        cron: str | None = None,
        tz: str | None = None,
        id: str | None = None,
        idempotency_key: str = "",
    ) -> Output:
        """Have yourself run `prompt` later, in a new conversation, so make it stand alone.

        Give one of: at ('2027-03-01 09:00' or 'in 10m'), every ('30m', '1d'), cron ('0 9 * * 1-5').
        tz is a zone such as 'Europe/Paris'.
        """
        now, schedule_id = now_ms(), id or f"sch_{idempotency_key[:16]}"
        plans.check_prompt(prompt, limits)
        if journal.redactor.text(schedule_id) != schedule_id:
            raise bad_input("secret_invalid", "id: it holds a secret's value.", "Choose another.")
        timing = parse_timing(
            at=at or None, every=every or None, cron=cron or None, tz=tz or None, now=now
        )
        first = due.next_after(timing, now) or now
        second = due.next_after(timing, first) or first + _SHORTEST_S * 1000
        # Or a chain of single runs, each making the next, would get round the limit.
        if min(second - first, first - now if fired else math.inf) < _SHORTEST_S * 1000:
            message = f"{'at' if at else 'every' if every else 'cron'}: that is too soon."
            raise bad_input("span_invalid", message, "Leave a minute or more between runs.")
        await plans.check_free(rows, bot, schedule_id)
        if sum(row.next_at is not None for row in await rows.of(bot)) >= limits.bot_schedules:
            raise limits.exceeded("bot_schedules", "The number of schedules")
        run = msgspec.structs.replace(started, job=Turn(prompt), inputs=(), skills=())
        run = plans.out_dir_for(run, journal.run_id, plans.EACH_RUN)
        plan = Plan(VERSION, now, timing, run, keeps_model=True)
        text = f"Scheduled '{schedule_id}'. Its first run is at {due.shown(first, timing.zone)}."
        return Output(text, facts=(ScheduleCreated(schedule_id, plan, first),))

    async def schedule_list() -> dict[str, Any]:
        """List your schedules that have a run to come."""
        schedules = [
            {
                "id": row.schedule_id,
                "prompt": shorten(row.plan.run.job.title, 300),
                "when": due.describe(row.plan.timing),
                "next": "paused" if row.paused else due.shown(row.next_at, row.plan.timing.zone),
            }
            for row in await rows.of(bot)
            if row.next_at is not None
        ]
        return {"schedules": schedules}

    async def schedule_cancel(id: str) -> Output:
        """Delete one of your schedules."""
        row = await plans.require(rows, bot, id, "schedule_list shows them.")
        if fired and not row.plan.run.bot and id != fired.schedule_id:
            message = f"A person made '{id}', and none is here to ask."
            raise bad_input("forbidden", message, "Say in your answer that it should be removed.")
        return Output(f"Cancelled '{id}'.", facts=(ScheduleCancelled(id),))

    return [
        FunctionTool(schedule_create, repeatable=True),
        FunctionTool(schedule_list, read_only=True),
        FunctionTool(schedule_cancel, repeatable=True),
    ]
