"""A bot's tools for its own memory.

Those that change it only say so in a fact, which the ledger applies together with their result.
"""

from typing import Any

from skillyard.assistant.memory import Memory
from skillyard.core.events import MemoryForgotten, MemorySaved
from skillyard.tools.function import FunctionTool
from skillyard.tools.tool import Output, Tool

_PAGE = 10
_PREVIEW_CHARS = 1_000


def memory_tools(memory: Memory) -> list[Tool]:
    async def memory_search(query: str = "", offset: int = 0) -> dict[str, Any]:
        """Search your memories by words or parts of words. With no query, list the newest."""
        found = await memory.search(query, _PAGE + 1, offset)
        shown = [{"key": each.key, "text": each.text} for each in found[:_PAGE]]
        return {"memories": shown} | ({"next_offset": offset + _PAGE} if found[_PAGE:] else {})

    async def memory_save(key: str, text: str) -> Output:
        """Keep a fact for later conversations, under a short key. It replaces that key's text."""
        memory.check(key, text)
        return Output(f"Saved '{key}'.", facts=(MemorySaved(key, text),))

    async def memory_forget(key: str) -> Output:
        """Delete the memory with this key."""
        if not await memory.has(key):
            return Output(f"No memory has the key '{key}'. memory_search shows the keys.", True)
        return Output(f"Forgot '{key}'.", facts=(MemoryForgotten(key),))

    return [
        FunctionTool(memory_search, read_only=True),
        FunctionTool(memory_save, repeatable=True),
        FunctionTool(memory_forget, repeatable=True),
    ]
