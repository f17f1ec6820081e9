"""The programs in examples/, run against a scripted server."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.model_server import call, calls, raw

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(rig, name, model):
    server = {"OPENAI_BASE_URL": rig.server.url, "OPENAI_API_KEY": "test"}
    command = [sys.executable, EXAMPLES / name, model]
    done = subprocess.run(command, env=os.environ | server, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def whole(text=None, *pairs):
    """A reply in Chat Completions that is not streamed."""
    asked = [
        {"id": name, "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for name, given in pairs
    ]
    message = {"role": "assistant", "content": text, "tool_calls": asked or None}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if asked else "stop"}
    head = {"id": "chat", "object": "chat.completion", "created": 1, "model": "m"}
    return raw(head | {"choices": [choice]})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "model"), [("openai_loop.py", "test"), ("pydantic_ai_agent.py", "openai-chat:test")]
)
def test_another_loop_makes_a_report_with_a_skill(rig, name, model):
    load = ("skill_read_instructions", {"skill_id": "csv-report"})
    report = ("bash", {"command": "python scripts/report.py sales.csv"})
    rig.server.script(whole(None, load, report), whole("Here it is."))
    answer, *files = run(rig, name, model)
    assert answer == "Here it is."
    assert files and all(Path(file).stat().st_size for file in files)
    first, second = rig.server.requests
    assert "csv-report" in first["messages"][0]["content"]
    assert "24 rows" in second["messages"][-1]["content"]


def test_own_tools_are_authorized_and_the_result_is_typed(rig):
    rig.server.script(
        call("order_total", order_id="17"),
        calls(*(("refund", {"order_id": n, "amount": a}) for n, a in [("17", 42.5), ("18", 900)])),
        call("submit", value={"refunded": ["17"], "refused": ["18"]}),
    )
    assert run(rig, "own_tools.py", "openai-chat:test") == [
        "Outcome(refunded=['17'], refused=['18'])",
        "{'17': 0.0, '18': 900.0}",
    ]
