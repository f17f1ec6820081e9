"""Measures how the cost of a map grows from 100 items to 1,000, for each kind of body.

    python benchmarks/workflow_map.py [BODY ...]

Each run has its own process and ledger, and the model and the judge answer at once. CPU time
includes the sandboxes'. Memory is the peak that Python allocated, taken in a second run since
tracing it is slow. The exit status is 1 if a ratio is above the target.
"""

import json
import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from typing import Any

import msgspec

from skillyard import Skillyard, WorkflowResult
from skillyard.core.messages import AssistantMessage
from skillyard.testing import Request, ScriptedModel, call

SMALL, LARGE, MOST_RATIO = 100, 1_000, 12

Node = dict[str, Any]


def node(kind: str, **fields: Any) -> Node:
    return {"node": kind, "label": kind, "as": "got", **fields}


def workflow(root: Node) -> Node:
    ready = {"type": "boolean", "description": "Is the order ready?"}
    schemas = {"Any": {}, "Answer": {"type": "object", "properties": {"ready": ready}}}
    ends = {"input": {"schemaId": "Any"}, "output": {"schemaId": "Any", "path": "got"}}
    return {"v": 2, "name": "orders", "schemas": schemas, "root": root, **ends}


CALL = node("call", via="tool", tool="echo", args={"value": "{item}"}, out="Any", deadline_s=60)
BODIES = {
    "call": CALL,
    "chain": {"node": "chain", "steps": [CALL]},
    "python": node("code", language="python", code="lambda s: len(s['item']['note'])"),
    "javascript": node("code", code="(s) => s.item.note.length"),
    "agent": node("agent", instructions="Is the order ready?", tools=[], out="Answer"),
    "judge": node("judge", state={"order": "{item}"}, out="Answer"),
    "map": node("map", itemsPath="item.lines", body=CALL),
    "workflow": node("workflow", workflow=workflow(CALL), input={"item": "{item}"}, out="Any"),
}


def echo(value: Any) -> Any:
    return value


class Submits:
    """A model that keeps no request, so that the memory is the run's own."""

    name = "submits"

    async def respond(self, request: Request, on_text: Callable[[str], None]) -> AssistantMessage:
        return await ScriptedModel(call("submit", value={"ready": True})).respond(request, on_text)


def measure(body: str, items: int) -> dict[str, float]:
    document = workflow(node("map", itemsPath="orders", body=BODIES[body]))
    limits = dict.fromkeys(["workflow_tool_calls", "agent_calls", "judge_calls"], 2 * items)
    host: dict[str, Any] = {"tools": [echo], "judge": lambda state, questions: {"ready": True}}

    with Skillyard(Submits(), skill_dirs=[], allow_code=True, limits=limits, **host) as yard:

        def run(count: int) -> WorkflowResult:
            orders = [{"id": n, "note": f"{n:>1000}", "lines": [1, 2]} for n in range(count)]
            result = yard.workflows.run(document, {"orders": orders})
            assert result.status == "completed" and len(result.output) == count, result.error
            return result

        run(1)  # imports would flatter the ratios
        before = sum(os.times()[:4])
        result = run(items)
        cpu = sum(os.times()[:4]) - before
        stored = len(msgspec.json.encode(yard.runs.events(result.run_id)))
        tracemalloc.start()
        run(items)
        memory = tracemalloc.get_traced_memory()[1]
    size = len(msgspec.json.encode(result.output))
    return {"CPU": cpu, "memory": memory, "events": stored, "result": size}


def in_a_process(body: str, items: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as home:
        command = [sys.executable, __file__, "--one", body, str(items)]
        env = os.environ | {"SKILLYARD_HOME": home}
        return dict(json.loads(subprocess.check_output(command, cwd=home, env=env)))


def main(bodies: list[str]) -> bool:
    print(f"{LARGE:,} items over {SMALL}")
    print(f"{'':<12}{'CPU':>8}{'memory':>8}{'events':>8}{'result':>8}{'CPU ms each':>14}")
    worst = 0.0
    for body in bodies:
        small, large = in_a_process(body, SMALL), in_a_process(body, LARGE)
        ratios = [large[name] / small[name] for name in small]
        shown = "".join(f"{ratio:8.1f}" for ratio in ratios)
        print(f"{body:<12}{shown}{1000 * large['CPU'] / LARGE:14.1f}", flush=True)
        worst = max(worst, *ratios)
    return worst <= MOST_RATIO


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(measure(sys.argv[2], int(sys.argv[3]))))
    else:
        sys.exit(not main(sys.argv[1:] or list(BODIES)))
