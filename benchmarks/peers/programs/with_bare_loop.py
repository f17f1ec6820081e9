"""The task on the floor: a plain loop that posts the whole history and reads a stream."""

import json
import sys
from typing import Any

import httpx2
from task import TASK, lookup_order

PARAMETERS = {"type": "object", "properties": {"number": {"type": "integer"}}}
TOOL = {"name": "lookup_order", "description": lookup_order.__doc__, "parameters": PARAMETERS}


def ask(client: httpx2.Client, messages: list[dict[str, Any]]) -> dict[str, Any]:
    tools = [{"type": "function", "function": TOOL}]
    body = {"model": "mock", "messages": messages, "tools": tools, "stream": True}
    message: dict[str, Any] = {}
    with client.stream("POST", "/chat/completions", json=body) as response:
        for line in response.iter_lines():
            if line.startswith("data: {"):
                message |= json.loads(line.removeprefix("data: "))["choices"][0]["delta"]
    return message


with httpx2.Client(base_url=sys.argv[1]) as client:
    messages: list[dict[str, Any]] = [{"role": "user", "content": TASK}]
    while "tool_calls" in (reply := ask(client, messages)):
        messages.append(reply)
        for call in reply["tool_calls"]:
            result = lookup_order(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
print(reply["content"])
