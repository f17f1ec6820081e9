"""`ask_user` as elicitation, with the official client."""

import asyncio

import pytest
from mcp import Client, types

from skillyard.api.mcp_toolbox import McpToolbox
from skillyard.mcp_server.server import create_server
from tests.mcp_server.clients import call, over_http, text_of

pytestmark = pytest.mark.anyio


async def names(client):
    return {tool.name for tool in (await client.list_tools()).tools}


@pytest.mark.slow
async def test_a_question_is_put_to_the_user_as_a_form(rig, connect):
    forms = []

    async def person(_, form):
        forms.append(form)
        if form.message == "Meanwhile?":
            assert not (await call(client, "list_files")).is_error
        if form.message == "Why?":
            return types.ElicitResult(action="decline")
        return types.ElicitResult(action="accept", content={"option": "PDF", "text": "In colour"})

    async with connect(elicitation_callback=person) as client:
        assert "ask_user" in await names(client)
        picked = await call(client, "ask_user", question="Which?", options=["PDF", "HTML"])
        declined = await call(client, "ask_user", question="Why?")
        late = await call(client, "ask_user", question="Meanwhile?")
        invalid = await call(client, "ask_user", question="")
    assert text_of(picked) == text_of(late) == "PDF\nIn colour"
    assert "say what you assumed" in text_of(declined) and invalid.is_error
    assert [form.message for form in forms] == ["Which?", "Why?", "Meanwhile?"]
    assert forms[0].requested_schema["properties"]["option"]["enum"] == ["PDF", "HTML"]
    with rig.yard() as yard:
        *_, first = runs = yard.runs.list()
        [given] = (e.data for e in yard.runs.events(first.run_id) if e.type == "request.answered")
    assert given.by.startswith("MCP client ") and "waiting" not in {run.status for run in runs}


@pytest.mark.parametrize(("questions", "person"), [(True, None), (False, pytest.fail)])
async def test_it_is_not_offered_without_elicitation_or_against_the_host(rig, questions, person):
    with rig.yard(questions=questions) as yard:
        toolbox = McpToolbox(yard, {"out": False}, is_local=True)
        server = create_server(lambda _: toolbox)
        async with Client(server, elicitation_callback=person) as client:
            assert "ask_user" not in await names(client)
            assert "what you assumed" in text_of(await call(client, "ask_user", question="Which?"))


@pytest.mark.slow
async def test_a_client_that_gives_up_leaves_no_wait_and_does_not_hold_up_a_stop(rig, served):
    async def person(*_):
        asking.cancel()
        await asyncio.sleep(60)

    async with over_http(served.start(), era="sessions", elicitation_callback=person) as client:
        await client.list_tools()
        asking = asyncio.create_task(call(client, "ask_user", question="Which?"))
        await asyncio.wait([asking])
        with rig.yard() as yard:
            async with asyncio.timeout(30):
                while not await yard.runs.alist(status="cancelled"):  # noqa: ASYNC110
                    await asyncio.sleep(0.02)
        assert await asyncio.to_thread(served.stop) == 0
    assert "graceful shutdown" not in served.log and "ASGI" not in served.log
