import asyncio
import base64
import dataclasses
import json
import threading
from typing import Annotated, Literal

import msgspec
import pydantic
import pytest

from skillyard import Skillyard, SkillyardError, testing, tool
from tests.support.model_server import call, calls, error, say
from tests.support.rig import write_files

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(40))
SCHEMA = {
    "type": "object",
    "properties": {"total": {"$ref": "#/$defs/count"}, "more": {"$ref": "#"}},
    "required": ["total"],
    "$defs": {"count": {"type": "integer"}},
}


@dataclasses.dataclass
class Order:
    total: int


class Even(pydantic.BaseModel):
    total: int

    @pydantic.field_validator("total")
    @classmethod
    def is_even(cls, total):
        assert total % 2 == 0, "must be even"
        return total


def test_a_function_is_a_tool_by_its_hints_and_docstring(rig):
    @tool
    async def look_up(
        order: Order, kind: Annotated[Literal["a"], msgspec.Meta(description="Which.")] = "a"
    ):
        """Fetch one order."""
        return {"twice": order.total * 2}

    def fails() -> str:
        raise LookupError("no such order")

    rig.run(
        call("look_up", order={"total": 2}), call("fails"), settings={"tools": [look_up, fails]}
    )
    spec = rig.server.requests[0]["tools"][-2]["function"]
    assert (spec["description"], spec["parameters"]["required"]) == ("Fetch one order.", ["order"])
    assert spec["parameters"]["properties"]["kind"]["description"] == "Which."
    assert rig.texts == ['{"twice":4}', "LookupError: no such order"]
    assert asyncio.run(look_up(Order(1))) == {"twice": 2}
    assert not look_up.traits.repeatable


def test_two_tools_of_one_name_are_refused():
    def bash(): ...

    with pytest.raises(SkillyardError, match="Two tools are called 'bash'"):
        Skillyard(tools=[bash])


def test_independent_calls_run_at_once_and_their_results_keep_their_order(rig):
    second_is_done = threading.Event()

    @tool(repeatable=True)
    def meet(number: int) -> str:
        return str(second_is_done.wait(30) and number)

    @tool(repeatable=True)
    def release() -> str:
        second_is_done.set()
        return "2"

    rig.run(calls(("meet", {"number": 1}), ("release", {})), settings={"tools": [meet, release]})
    assert [message["content"] for message in rig.server.requests[1]["messages"][-2:]] == ["1", "2"]


def test_no_model_call_starts_past_the_token_limit(rig):
    result = rig.run(*[call("list_files")] * 5, settings={"limits": {"tokens": 20}})
    fix = "Raise it with --max-total-tokens. To go on, give that to: skillyard runs resume"
    assert (result.error.fix, len(rig.server.requests)) == (f"{fix} {result.run_id}", 2)


def test_a_rejected_submission_goes_back_to_the_model(rig):
    (rig.folder / "schema.yaml").write_text(f"# As YAML\n{json.dumps(SCHEMA)}")
    rig.server.script(
        say("It is 3."), call("submit", value={"total": "3"}), call("submit", value={"total": 3})
    )
    done = rig.cli("run", "Go.", *rig.flags, "--schema", "schema.yaml")
    assert (done.returncode, json.loads(done.stdout)) == (0, {"total": 3})
    assert rig.sent(1) == "Give the result by calling submit."
    assert (
        'value.total: "3" is not of type "integer"'
        in rig.server.requests[2]["messages"][-1]["content"]
    )
    parameters = rig.server.requests[0]["tools"][-1]["function"]["parameters"]
    assert parameters["$defs"] == SCHEMA["$defs"]
    assert parameters["properties"]["value"]["properties"]["more"] == {"$ref": "#/properties/value"}


@pytest.mark.parametrize(("shape", "first"), [(Order, {}), (Even, {"total": 3})])
def test_a_type_is_a_schema_and_the_output_is_an_instance(rig, shape, first):
    result = rig.run(call("submit", value=first), call("submit", value={"total": 4}), schema=shape)
    assert (result.output, rig.results[0].is_error) == (shape(total=4), True)


def test_a_model_that_never_submits_fails_the_run(rig):
    assert rig.run(say("a"), say("b"), schema=SCHEMA).error.code == "output_invalid"


def test_a_bad_schema_is_refused_and_a_remote_one_is_not_fetched(rig):
    for schema in ({"type": "nope"}, {"$ref": rig.server.url + "/schema"}):
        with pytest.raises(SkillyardError) as caught:
            rig.run(schema=schema)
        assert (caught.value.code, rig.server.connections) == ("schema_invalid", 0)


@pytest.mark.parametrize("protocol", ["openai-chat", "openai", "anthropic"])
def test_images_reach_the_model_from_files_and_from_read_file(rig, protocol):
    write_files(rig.folder, {"picture.dat": PNG})
    read = call("read_file", path="picture.dat")
    rig.run(read, files=["picture.dat"], settings={"model": f"{protocol}:test"})
    encoded = base64.b64encode(PNG).decode()
    assert [json.dumps(request).count(encoded) for request in rig.server.requests] == [1, 2]


def test_a_server_that_refuses_images_is_asked_again_without(rig):
    write_files(rig.folder, {"a.png": PNG})

    def blind(body):
        return error(400, "Text only") if "image_url" in str(body) else say("Done.")

    result = rig.run(*[blind] * 3, files=["a.png"])
    assert result.status == "completed"
    assert rig.sent(-1).endswith("[You cannot see images here.]")
    assert "not shown the images" in result.warnings[0]


def test_the_scripted_model_drives_a_real_run(rig):
    model = testing.ScriptedModel(
        testing.call("bash", command="echo hi"), lambda request: request.messages[-1].text
    )
    with Skillyard(model) as yard:
        assert yard.run("Go.").output == "hi\n[exit code 0]"
        assert yard.run("Again.").error.code == "script_ended"
