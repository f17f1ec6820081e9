"""`toolbox()`: the skill tools in someone else's loop."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillyard import SkillyardError, tool
from tests.support.rig import delivered, write_files


@pytest.fixture
def yard(rig):
    rig.skill("greet", "Say hello.", {"notes.md": "Be brief."})
    with rig.yard() as yard:
        yield yard


def test_each_vendor_gets_the_same_tools_in_its_own_format(yard):
    toolbox = yard.toolbox()
    anthropic = toolbox.definitions("anthropic")
    plain = [
        {"name": d["name"], "description": d["description"], "parameters": d["input_schema"]}
        for d in anthropic
    ]
    assert {"bash", "skill_read_instructions"} <= {each["name"] for each in plain}
    assert toolbox.definitions("openai-chat") == [
        {"type": "function", "function": each} for each in plain
    ]
    assert toolbox.definitions("openai") == [
        {"type": "function", "strict": False, **each} for each in plain
    ]
    anthropic[0]["input_schema"].clear()
    assert toolbox.definitions("anthropic")[0]["input_schema"]["type"] == "object"
    with pytest.raises(ValueError, match="'anthropic', not 'other'"):
        toolbox.definitions("other")


def test_the_catalog_names_a_skill_and_keeps_its_instructions_back(yard):
    catalog = yard.toolbox().catalog()
    assert "The greet skill." in catalog and "Say hello." not in catalog


def test_a_resource_opens_only_in_the_session_that_loaded_its_skill(yard):
    toolbox, resource = yard.toolbox(), {"skill_id": "greet", "resource_ref": "notes.md"}
    assert "skill_read_instructions" in toolbox.call("skill_read_resource", resource)
    assert "Say hello." in toolbox.call("skill_read_instructions", '{"skill_id": "greet"}')
    assert "Be brief." in toolbox.call("skill_read_resource", resource)
    assert "Be brief." in yard.toolbox(session=toolbox.session_id).call(
        "skill_read_resource", resource
    )
    assert "Be brief." not in yard.toolbox().call("skill_read_resource", resource)


def test_mistakes_and_refusals_are_answered_and_not_raised(rig):
    with rig.yard(ask=["bash"]) as yard:
        toolbox = yard.toolbox()
        assert "There is no tool 'nope'" in toolbox.call("nope")
        assert "Nothing ran." in toolbox.call("read_file", "{")
        assert "needs an approval" in toolbox.call("bash", {"command": "true"})
        with pytest.raises(TypeError, match="'file'"):
            yard.toolbox(file="a.txt")


def test_inputs_are_staged_once_and_artifacts_are_the_latest(rig, yard):
    write_files(rig.folder, {"in.txt": "one\n"})
    toolbox = yard.toolbox(files=["in.txt"])
    toolbox.call("bash", {"command": "cp in.txt a.txt; cp in.txt b.txt; rm in.txt"})
    toolbox.call("bash", {"command": "ls *.txt >> a.txt"})
    assert delivered(toolbox) == {"a.txt": "one\na.txt\nb.txt\n", "b.txt": "one\n"}


def test_calls_from_several_threads_are_each_made_once(yard):
    toolbox = yard.toolbox()
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda n: toolbox.call("bash", {"command": f"echo {n} >> n"}), range(6)))
    assert sorted(delivered(toolbox)["n"].split()) == list("012345")


def test_tasks_are_served_in_order_even_if_one_gives_up(rig):
    async def main():
        seen, entered, released = [], asyncio.Event(), asyncio.Event()

        @tool
        async def note(n: int) -> int:
            """Note a number."""
            entered.set()
            await released.wait()
            seen.append(n)
            return n

        async with rig.yard(tools=[note]) as yard:
            toolbox = yard.toolbox()
            tasks = [asyncio.create_task(toolbox.acall("note", {"n": n})) for n in range(4)]
            await entered.wait()
            tasks.pop(1).cancel()
            released.set()
            return await asyncio.gather(*tasks), seen

    assert asyncio.run(main()) == (["0", "2", "3"], [0, 2, 3])


def test_a_session_is_looked_for_at_the_first_call_so_that_making_a_toolbox_never_blocks(yard):
    toolbox = yard.toolbox(session="ses_nothing")
    with pytest.raises(SkillyardError) as raised:
        toolbox.call("list_files")
    assert raised.value.code == "session_not_found" and yard.sessions.list() == []
