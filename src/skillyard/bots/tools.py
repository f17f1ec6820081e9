"""A bot's tools for its own memory and schedules.

A tool that changes either only returns a fact, which the ledger applies together with its result.
"""

from typing import Annotated, Any

import msgspec

from skillyard.bots import schedules, search
from skillyard.bots.memory import Memory
from skillyard.bots.schedules import shown
from skillyard.bots.times import parse_timing
from skillyard.core.clock import Once, Timing, now_ms
from skillyard.core.errors import bad_input
from skillyard.core.events import (
    VERSION,
    MemoryForgotten,
    MemorySaved,
    Plan,
    ScheduleCancelled,
    ScheduleCreated,
    ScheduleFired,
    Warned,
)
from skillyard.core.jobs import Turn
from skillyard.core.text import shorten
from skillyard.storage.schedules import ScheduleRows
from skillyard.tools.function import ToolSet
from skillyard.tools.tool import READ_ONLY, CallContext, Output, Traits

Offset = Annotated[int, msgspec.Meta(ge=0)]
_PAGE = 10
_BYTES_A_CHAR = 5  # room for any script and for JSON's own marks, so that a result is not cut
_SHORTEST_MS = 60_000
_CHANGES = Traits(repeatable=True, ordered=True)


class MemoryTools:
    tools = ToolSet()

    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    @tools.add(READ_ONLY)
    async def memory_search(
        self, query: str = "", key: str = "", offset: Offset = 0
    ) -> dict[str, Any]:
        """Search your memories by words or parts of words; with no query, list the newest.

        A long one comes as an excerpt: give its key to read it all.
        """
        chars = max(self._memory.limits.shown_bytes // _BYTES_A_CHAR, _PAGE)
        if key:
            text, end = await self._text_of(key), offset + chars
            return {"key": key, "text": text[offset:end]} | _next(end, bool(text[end:]))
        found, asked = await self._memory.search(query, _PAGE + 1, offset), search.parse(query)
        width = chars // max(len(found[:_PAGE]), 1)
        listed = [
            {"key": each.key, "excerpt": search.excerpt(asked, each.text, width)}
            if len(each.text) > width
            else {"key": each.key, "text": each.text}
            for each in found[:_PAGE]
        ]
        return {"memories": listed} | _next(offset + _PAGE, len(found) > _PAGE)

    @tools.add(_CHANGES)
    async def memory_save(self, key: str, text: str) -> Output:
        """Keep a fact for later conversations, under a short key. It replaces that key's text."""
        self._memory.check(key, text)
        return Output(f"Saved '{key}'.", facts=(MemorySaved(key, text),))

    @tools.add(_CHANGES)
    async def memory_forget(self, key: str) -> Output:
        """Delete the memory with this key."""
        await self._text_of(key)
        return Output(f"Forgot '{key}'.", facts=(MemoryForgotten(key),))

    async def _text_of(self, key: str) -> str:
        if (text := await self._memory.text_of(key)) is None:
            fix = "memory_search shows the keys."
            raise bad_input("memory_not_found", f"No memory has the key '{key}'.", fix)
        return text


def _next(offset: int, has_more: bool) -> dict[str, int]:
    return {"next_offset": offset} if has_more else {}


class ScheduleTools:
    """A schedule that a run makes copies that run with another prompt, so it has no more rights."""

    tools = ToolSet()

    def __init__(self, rows: ScheduleRows, bot: str) -> None:
        self._rows, self._bot = rows, bot

    @tools.add(_CHANGES)
    async def schedule_create(
        self,
        context: CallContext,
        prompt: str,
        at: str | None = None,
        every: str | None = None,
        cron: str | None = None,
        tz: str | None = None,
        id: str | None = None,
    ) -> Output:
        """Have yourself run `prompt` later, in a new conversation, so make it stand alone.

        Give one of: at ('2027-03-01 09:00' or 'in 10m'), every ('30m', '1d'), cron ('0 9 * * 1-5').
        tz is a zone such as 'Europe/Paris'.
        """
        journal, limits = context.journal, context.settings.limits
        now, schedule_id = now_ms(), id or f"sch_{context.idempotency_key[:16]}"
        schedules.check_prompt(prompt, limits)
        if journal.redactor.text(schedule_id) != schedule_id:
            raise bad_input("secret_invalid", "id: it holds a secret's value.", "Choose another.")
        timing = parse_timing(
            at=at or None, every=every or None, cron=cron or None, tz=tz or None, now=now
        )
        first = schedules.next_after(timing, now) or now
        second = schedules.next_after(timing, first) or first + _SHORTEST_MS
        if fired := journal.whole.fired:
            _check_follow_up(fired, journal.started.job.title, prompt, timing)
        if second - first < _SHORTEST_MS or (fired and first - now < _SHORTEST_MS):
            message = f"{'at' if at else 'every' if every else 'cron'}: that is too soon."
            raise bad_input("span_invalid", message, "Leave a minute or more between runs.")
        await schedules.check_free(self._rows, self._bot, schedule_id)
        rows = await self._rows.of(self._bot)
        if sum(row.next_at is not None for row in rows) >= limits.bot_schedules:
            raise limits.exceeded("bot_schedules", "The number of schedules")
        run = msgspec.structs.replace(journal.started, job=Turn(prompt), inputs=(), skills=())
        run = schedules.out_dir_for(run, schedules.EACH_RUN)
        plan = Plan(VERSION, now, timing, run, keeps_model=True, is_follow_up=bool(fired))
        text = f"Scheduled '{schedule_id}'. Its first run is at {shown(first, timing.zone)}."
        return Output(text, facts=(ScheduleCreated(schedule_id, plan, first),))

    @tools.add(READ_ONLY)
    async def schedule_list(self) -> dict[str, Any]:
        """List your schedules that have a run to come."""
        listed = [
            {
                "id": row.schedule_id,
                "prompt": shorten(row.plan.run.job.title, 300),
                "when": schedules.describe(row.plan.timing),
                "next": "paused" if row.paused else shown(row.next_at, row.plan.timing.zone),
            }
            for row in await self._rows.of(self._bot)
            if row.next_at is not None
        ]
        return {"schedules": listed}

    @tools.add(_CHANGES)
    async def schedule_cancel(self, context: CallContext, id: str) -> Output:
        """Delete one of your schedules."""
        row = await schedules.require(self._rows, self._bot, id, "schedule_list shows them.")
        fired = context.journal.whole.fired
        if fired and not row.plan.run.bot and id != fired.schedule_id:
            message = f"A person made '{id}', and none is here to ask."
            raise bad_input("forbidden", message, "Say in your answer that it should be removed.")
        told = [Warned(f"This run removed the schedule '{id}'.")] if fired else []
        return Output(f"Cancelled '{id}'.", facts=(ScheduleCancelled(id), *told))


def _check_follow_up(fired: ScheduleFired, task: str, prompt: str, timing: Timing) -> None:
    """Let a scheduled run schedule only another task, for one time, which can schedule none.

    A model may reword its task, so comparing the two is not enough to stop copies piling up.
    """
    if fired.is_follow_up:
        problem = "A scheduled run made this run's schedule, so it cannot make another."
    elif prompt.casefold().split() == task.casefold().split():
        problem = f"This task is already scheduled, as '{fired.schedule_id}'."
    elif not isinstance(timing, Once):
        problem = "A scheduled run cannot make a schedule that repeats."
    else:
        return
    raise bad_input("forbidden", problem, "Do the task now, and give your answer.")
