"""The official OpenAI SDK, chatting with a bot."""

import base64
import json
import threading

import openai
import pytest

from tests.support.model_server import Turn, call, say
from tests.support.rig import bash
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

TASKS = "skillyard:tasks"


@pytest.fixture
def client(rig, served):
    rig.bot(prompt="You are Ada.", ask=["edit_file"])
    with openai.OpenAI(base_url=f"{served.start().url}/v1", api_key=served.token) as client:
        yield client


def user(content):
    return {"role": "user", "content": content}


def chat(client, *messages, **more):
    return client.chat.completions.create(model="ada", messages=list(messages), **more)


def streamed(chunks):
    return "".join(choice.delta.content or "" for each in chunks for choice in each.choices)


def test_each_bot_is_a_model(client):
    assert [model.id for model in client.models.list()] == ["ada", "default", TASKS]
    assert client.models.retrieve("ada").id == "ada"
    with pytest.raises(openai.NotFoundError, match="no bot 'gpt'"):
        client.chat.completions.create(model="gpt", messages=[user("Hi")])


def test_a_subagents_text_is_no_part_of_the_answer(rig, client):
    rig.server.script(call("delegate", task="Look."), say("Aside."), say("Done."))
    assert streamed(chat(client, user("Go."), stream=True)) == "Done."


def test_a_conversation_goes_on_in_its_session_streamed_or_not(rig, served, client):
    rig.server.script(Turn("Let me see.", (("list_files", "{}"),)), say("Nothing there."))
    history = [{"role": "system", "content": "In English."}, user("Look around.")]
    chunks = list(chat(client, *history, stream=True, stream_options={"include_usage": True}))
    assert streamed(chunks) == "Let me see.\n\nNothing there."
    assert (chunks[-2].choices[0].finish_reason, chunks[-1].usage.total_tokens) == ("stop", 30)
    assert rig.server.requests[0]["messages"][0]["content"].endswith("Ada.\n\nIn English.")

    rig.server.script(say("Sure."), say("Edited."))
    history += [{"role": "assistant", "content": streamed(chunks)}, user("Sure?")]
    reply = chat(client, *history, temperature=0.2)
    assert (reply.choices[0].message.content, rig.sent(2)) == ("Sure.", "Sure?")
    assert [each["run_count"] for each in served.api.get("/v1/sessions").json()["sessions"]] == [2]

    history[2]["content"] = "An <edited> answer."
    chat(client, *history)
    assert '<message role="assistant">An &lt;edited&gt; answer.</message>' in rig.sent(3)
    assert len(served.api.get("/v1/sessions").json()["sessions"]) == 2


def test_a_later_turn_that_is_sent_again_with_its_key_gives_the_same_run(rig, served, client):
    rig.server.script(say("One."), say("Two."))
    chat(client, user("First."))
    history = [user("First."), {"role": "assistant", "content": "One."}]
    key = {"extra_headers": {"idempotency-key": "k"}}
    first, again = (chat(client, *history, user("Second."), **key) for _ in range(2))
    assert (again.id, again.choices[0].message.content) == (first.id, "Two.")
    with pytest.raises(openai.ConflictError):
        chat(client, *history, user("Another."), **key)
    assert [each["run_count"] for each in served.api.get("/v1/sessions").json()["sessions"]] == [2]


def test_an_attached_file_reaches_the_workspace_and_no_url_is_fetched(rig, client):
    data = "data:text/csv;base64," + base64.b64encode(b"a,b").decode()
    file = {"type": "file", "file": {"filename": "t.csv", "file_data": data}}
    rig.server.script(call("read_file", path="t.csv"), say("Read."))
    chat(client, user([{"type": "text", "text": "Read it."}, file]))
    assert "a,b" in rig.server.requests[1]["messages"][-1]["content"]
    with pytest.raises(openai.BadRequestError, match="data: URL"):
        chat(client, user([{"type": "image_url", "image_url": {"url": rig.server.url}}]))
    assert len(rig.server.requests) == 2


def test_a_response_format_is_the_runs_schema(rig, client):
    shape = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"type": "object"}}}
    rig.server.script(*[Turn("Here.", (("submit", '{"value": {"a": 1}}'),))] * 2)
    reply = chat(client, user("Go."), response_format=shape).choices[0].message.content
    assert json.loads(reply) == {"a": 1}
    assert streamed(chat(client, user("Go."), response_format=shape, stream=True)) == reply


def test_a_failure_is_an_error_that_the_sdk_does_not_try_again(rig, served, client):
    rig.server.script(bash("true"), 401, 401)
    with pytest.raises(openai.InternalServerError):
        chat(client, user("Go."))
    assert len(served.api.get("/v1/runs").json()["runs"]) == 1
    with pytest.raises(openai.APIError, match="401"):
        streamed(chat(client, user("Go."), stream=True))


def test_a_turn_that_needs_a_person_says_so(rig, client):
    rig.server.script(call("edit_file", path="a", old="a", new="b"))
    reply = chat(client, user("Go."))
    assert f"inbox: {reply.id}" in reply.choices[0].message.content


def test_a_stream_that_the_server_cuts_short_is_an_error(rig, served, client):
    hold = threading.Event()
    rig.server.script(lambda _: hold.wait(60) and say("Late."))
    with chat(client, user("Go."), stream=True) as chunks:
        eventually(lambda: rig.server.requests)
        served.stop()
        with pytest.raises(openai.APIError, match="stopping"):
            streamed(chunks)
    hold.set()


def test_hanging_up_on_a_stream_cancels_the_turn(rig, served, client):
    hold = threading.Event()
    rig.server.script(lambda _: hold.wait(60) and say("Late."))
    with chat(client, user("Go."), stream=True) as chunks:
        run_id = next(chunks).id
        eventually(lambda: rig.server.requests)
    assert served.api.get(f"/v1/runs/{run_id}?wait=30").json()["status"] == "cancelled"
    hold.set()


def test_an_answer_links_to_its_files_and_still_matches_its_session(rig, served, client):
    def write(path):
        rig.server.script(call("write_file", path=path, text="Hi"), say('{"a": 1}'))

    write("my_notes/a [1] (é).md")
    reply = chat(client, user("Write."), metadata={"ticket": "7"})
    text, url = reply.choices[0].message.content, f"/v1/runs/{reply.id}/artifacts"
    url += "/my_notes/a%20%5B1%5D%20%28%C3%A9%29.md"
    assert text == f'{{"a": 1}}\n\n- [my_notes/a \\[1\\] (é).md]({url})'
    assert [each["path"] for each in reply.artifacts] == ["my_notes/a [1] (é).md"]
    assert served.api.get(url).text == "Hi"
    assert served.api.get(f"/v1/runs/{reply.id}").json()["metadata"] == {"ticket": "7"}

    write("b.txt")
    history = [user("Write."), {"role": "assistant", "content": text}, user("More.")]
    chunks = list(chat(client, *history, stream=True))
    assert streamed(chunks).endswith(f"[b.txt](/v1/runs/{chunks[0].id}/artifacts/b.txt)")
    assert [each["path"] for each in chunks[-1].artifacts] == ["b.txt"]

    rig.server.script(call("write_file", path="c.txt", text="Hi"), call("submit", value={"a": 1}))
    history += [{"role": "assistant", "content": streamed(chunks)}, user("As JSON.")]
    reply = chat(client, *history, response_format={"type": "json_object"})
    assert json.loads(reply.choices[0].message.content) == {"a": 1} and len(reply.artifacts) == 1
    assert [each["run_count"] for each in served.api.get("/v1/sessions").json()["sessions"]] == [3]
