"""A bot's tools for its own memory.

Those that change it only say so in a fact, which the ledger applies together with their result.
"""

from typing import Annotated, Any

import msgspec

from skillyard.assistant import matching
from skillyard.assistant.memory import Memory
from skillyard.core.errors import bad_input
from skillyard.core.events import MemoryForgotten, MemorySaved
from skillyard.tools.function import FunctionTool
from skillyard.tools.tool import Output, Tool

Offset = Annotated[int, msgspec.Meta(ge=0)]

_PAGE = 10
_BYTES_A_CHAR = 5  # room for any script and for JSON's own marks, so that a result is not cut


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
        found, asked = await memory.search(query, _PAGE + 1, offset), matching.parse(query)
        width = chars // max(len(found[:_PAGE]), 1)
        shown = [
            {"key": each.key, "excerpt": matching.excerpt(asked, each.text, width)}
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
