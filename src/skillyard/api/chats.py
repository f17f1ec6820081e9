"""Stores and finds the turns of OpenAI-style chat clients.

Such a client sends no session id. So each turn is stored with a chat key, which the server makes by
hashing the conversation, and a later request finds the turn by that key.
"""

from collections.abc import AsyncIterator
from typing import Unpack

from msgspec.structs import replace

from skillyard.api.yard import Skillyard, services_of
from skillyard.core.clock import iso, now_ms
from skillyard.core.results import ENDED, RunResult
from skillyard.core.settings import Restrictions
from skillyard.runtime import start
from skillyard.runtime.request import TaskOptions, turn_for
from skillyard.tools.built_in import tool_names
from skillyard.tools.submit import SUBMIT

_MOST_ALIKE = 100
"""The most chats with an identical beginning that are searched for a match."""


async def submit(
    yard: Skillyard,
    prompt: str,
    chat_key: str,
    idempotency_key: str | None,
    **options: Unpack[TaskOptions],
) -> str:
    """Queue a turn, and return its run's id. `chat_key` is up to 64 hex digits."""
    job = replace(await turn_for(prompt, options, yard.settings.limits), chat_key=chat_key)
    return (await start.submit(services_of(yard), job, options, idempotency_key)).run_id


async def latest_run(yard: Skillyard, chat_key: str, within_s: int | None) -> str | None:
    """Find the latest run with this key, unless it ended longer ago than `within_s`."""
    since = "" if within_s is None else iso(now_ms() - 1000 * within_s)
    for run in await services_of(yard).ledger.chat_turns(chat_key, 1):
        if run.status not in ENDED or run.updated_at >= since:
            return run.run_id
    return None


async def last_turns(yard: Skillyard, key_start: str) -> AsyncIterator[RunResult]:
    """Yield each completed turn whose key starts with `key_start` and that ends its session."""
    ledger = services_of(yard).ledger
    for run in await ledger.chat_turns(key_start, _MOST_ALIKE):
        if run.status == "completed" and await ledger.last_run(run.session_id) == run:
            yield await yard.runs.aresult(run.run_id)


def without_tools(yard: Skillyard) -> Skillyard:
    """Return a view whose model has no tools and no skills, and so can only answer."""
    names = tool_names(tool.spec.name for tool in services_of(yard).tools)
    off = tuple(name for name in names if name != SUBMIT)
    return yard.restricted(Restrictions(disable_tools=off, only_skills=()), yard.settings.limits)
