import asyncio
import functools
from pathlib import Path
from types import SimpleNamespace

import pydantic
import pytest

from skillyard import Skillyard, SkillyardError, tool
from skillyard.bots.tools import MemoryTools, ScheduleTools
from skillyard.core.messages import ToolCall
from skillyard.storage.approvals import answer_to, request_for
from skillyard.testing import ScriptedModel, call
from skillyard.tools.built_in import FOR_BOTS
from skillyard.tools.tool import CallContext


class Line(pydantic.BaseModel):
    count: int


def result(function, **arguments):
    context = SimpleNamespace(idempotency_key="the-key")
    return asyncio.run(function.run(arguments, context)).text


def test_paths_models_and_mutable_defaults_go_in_and_come_out():
    @tool
    def double(lines: list[Line], into: Path, tags: list[str] = ["a"]):  # noqa: B006
        return [Line(count=lines[0].count * 2), into / "x", tags]

    assert result(double, lines=[{"count": 2}], into="d") == '[{"count":4},"d/x",["a"]]'
    assert result(double, lines=[{}], into="d").startswith("Bad arguments")
    assert double.spec.parameters["properties"]["lines"]["items"]["required"] == ["count"]


def test_an_async_function_behind_a_plain_wrapper_is_awaited():
    async def fetch():
        return "fetched"

    assert result(tool(functools.wraps(fetch)(lambda: fetch()))) == "fetched"


def test_a_method_is_a_tool_and_the_key_is_hidden_from_the_model():
    class Shop:
        name = "shop"

        @tool
        def order(self, item: str, idempotency_key: str):
            return f"{self.name} {item} {idempotency_key}"

    assert list(Shop().order.spec.parameters["properties"]) == ["item"]
    assert result(Shop().order, item="tea") == "shop tea the-key"


def test_a_parameter_that_json_cannot_carry_is_refused():
    def lock(it: asyncio.Lock): ...

    with pytest.raises(SkillyardError) as caught:
        Skillyard(tools=[lock])
    assert caught.value.code == "tool_invalid"


def test_a_tool_gets_its_context_and_can_wait_for_a_person():
    @tool(repeatable=True)
    async def confirm(context: CallContext):
        journal, question = context.journal, ToolCall("", "confirm", "{}")
        answer = await answer_to(journal, request_for(journal, context.key, "approval", question))
        return f"{answer.answer} in {journal.run_id} at {context.key}"

    model = ScriptedModel(call("confirm"), "Done.")
    with Skillyard(model, tools=[confirm]) as yard:
        waiting = yard.run("Go.")
        assert (waiting.status, confirm.spec.parameters["properties"]) == ("waiting", {})
        assert yard.runs.approve(waiting.run_id).output == "Done."
    assert model.requests[-1].messages[-1].text == f"approve in {waiting.run_id} at 1.1"


def test_every_tool_of_a_bot_has_its_name_reserved():
    tools = [*MemoryTools.tools.unbound, *ScheduleTools.tools.unbound]
    assert tuple(each.spec.name for each in tools) == FOR_BOTS
