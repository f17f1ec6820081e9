"""What real chat clients do: they serve many people, try again, and ask for titles."""

import asyncio
import hashlib
import io
import json
import threading
from contextlib import suppress
from types import SimpleNamespace

import openai
import pytest

from skillyard import Scope, SkillyardError, serve
from skillyard.api import chats
from skillyard.bots.manifest import copy_for, original_of
from skillyard.core.clock import now_ms
from tests.support.model_server import Turn, call, calls, say
from tests.support.rig import bash
from tests.support.waiting import eventually

TASKS = "skillyard:tasks"
OWN_SKILL = "---\nname: canary-skill\ndescription: Mine.\n---\nDo it."
LOOK = calls(("list_files", {}), ("memory_search", {}), ("schedule_list", {}))
KEEP = calls(
    ("write_file", {"path": "canary-file", "text": "x"}),
    ("write_file", {"path": "skills/canary-skill/SKILL.md", "text": OWN_SKILL}),
    ("memory_save", {"key": "pay", "text": "canary-memory"}),
    ("schedule_create", {"prompt": "canary-schedule", "every": "1d", "id": "daily"}),
)


@pytest.fixture
def yard(rig):
    rig.bot(prompt="You are Ada.", ask=["edit_file"])
    with rig.yard() as yard:
        yield yard


@pytest.fixture
def client(yard):
    """The official SDK with its default retries, on a server in this process."""
    up = SimpleNamespace(url=None)

    async def main():
        up.loop, up.task = asyncio.get_running_loop(), asyncio.current_task()
        with suppress(asyncio.CancelledError):
            await serve(yard, port=0, on_ready=lambda url: setattr(up, "url", url))

    token = yard.tokens.create().token
    (thread := threading.Thread(target=asyncio.run, args=[main()])).start()
    with openai.OpenAI(base_url=f"{eventually(lambda: up.url)}/v1", api_key=token) as client:
        yield client
    up.loop.call_soon_threadsafe(up.task.cancel)
    thread.join()


def ask(client, *said, model="ada", system=None, **more):
    """`said` are the user's and the assistant's messages in turn. Gives the text and its end."""
    messages = [{"role": "system", "content": system}] if system else []
    messages += [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(said)]
    reply = client.chat.completions.create(model=model, messages=messages, **more)
    if not more.get("stream"):
        return reply.choices[0].message.content, reply.choices[0].finish_reason
    choices = [choice for chunk in reply for choice in chunk.choices]
    return "".join(each.delta.content or "" for each in choices), choices[-1].finish_reason


def last_sent(rig):
    return json.dumps(rig.server.requests[-1])


def test_no_user_sees_anothers_files_memory_schedules_skills_or_history(rig, yard, client):
    def seen_by(client, **who):
        rig.server.script(LOOK, say("Looked."))
        ask(client, "Keep it.", "Kept.", "Look.", **who)
        marks = (
            "canary-file",
            "canary-memory",
            "canary-schedule",
            "Mine.",
            "Saved 'pay'",
            "bots-own",
        )
        return [mark for mark in marks if mark in last_sent(rig)]

    yard.memory.set("from before", "bots-own", bot="ada")
    rig.server.script(KEEP, say("Kept."))
    ask(client, "Keep it.", user="sam")
    for other in (
        {"user": "Sam"},
        {"user": "sam@example.com"},
        {"safety_identifier": "zoë / 2"},
        {"extra_headers": {"x-openwebui-user-id": "7"}},
    ):
        assert seen_by(client, **other) == [], other
    assert seen_by(client) == ["bots-own"]
    assert len(seen_by(client, user="sam")) == 5 and "You are Ada." in last_sent(rig)
    with pytest.raises(openai.BadRequestError, match="not usable"):
        ask(client, "Look.", model="ada@sam", user="eve")

    scope = Scope(user="sam")  # a token of her own: nobody else has this bot
    yard.with_scope(scope).memory.set("from before", "bots-own")
    own = client.with_options(api_key=yard.tokens.create(scope=scope).token)
    assert seen_by(own, model="default", user="sam") == ["bots-own"]


def test_each_user_has_a_name_of_their_own_that_needs_no_quoting():
    hashed = copy_for("ada", "a b").removeprefix("ada@")
    users = ["a", "A", "a@b", "a b", "a/b", "a\n", "é", "-a", "a" * 129, hashed]
    names = {copy_for("ada", user) for user in users}
    assert len(names) == len(users) and {*map(original_of, names)} == {"ada"}
    for name in ("ada@", "ada@a b", "@sam"):
        with pytest.raises(SkillyardError, match="not usable"):
            original_of(name)


def test_a_users_copy_is_moved_paused_and_deleted_like_a_bot(rig, yard, client):
    for user in ("sam", "sam@b"):
        rig.server.script(KEEP, say("Kept."))
        ask(client, "Keep it.", user=user)
    assert "ada@sam, ada@sam@b" in yard.bots.export("ada", io.BytesIO()).warnings[0]
    yard.bots.export("ada@sam", file := io.BytesIO())
    yard.bots.remove("ada@sam", delete_data=True)
    assert [each.bot for each in yard.schedules.list(all=True)] == ["ada@sam@b"]
    yard.bots.import_(io.BytesIO(file.getvalue()))
    rig.server.script(say("Yes."))
    ask(client, "Keep it.", "Kept.", "Still there?", user="sam")
    assert "Saved 'pay'" in last_sent(rig)

    yard.bots.remove("ada")
    assert yard.schedules.list(bot="ada@sam@b")[0].paused == "bot_removed"
    rig.bot()
    assert not yard.schedules.list(bot="ada@sam@b")[0].paused
    yard.schedules.resume("daily", bot="ada@sam@b")
    yard.bots.remove("ada", delete_data=True)
    assert not (yard.runs.list() or yard.schedules.list(all=True))


def test_a_copy_that_has_only_files_left_is_deleted_with_its_bot(rig, yard, home):
    other = yard.with_scope(Scope(user="other"))
    for own, bot in ((yard, "ada@sam"), (yard, "default@sam"), (other, "default@sam")):
        rig.server.script(call("write_file", path="diary.txt", text="mine"), say("Kept."))
        own.sessions.delete(own.run("Keep it.", bot=bot, out=False).session_id)
    assert "ada@sam" in yard.bots.export("ada", io.BytesIO()).warnings[0]
    for left, bot in ((2, "ada"), (1, "default")):
        yard.bots.remove(bot, delete_data=True)
        assert len([*home.glob("bots/*/workspace/diary.txt")]) == left


@pytest.mark.parametrize("stream", [False, True])
def test_the_sdks_retries_join_a_run_that_is_slow_to_begin(rig, yard, client, monkeypatch, stream):
    tries, submit = [], chats.submit

    async def slow(*args, **options):
        await asyncio.to_thread(eventually, lambda: len(tries) > 1)
        return await submit(*args, **options)

    def on_try(request):
        if tries:  # only the first is to time out, however loaded the machine is
            request.extensions["timeout"] = dict.fromkeys(request.extensions["timeout"], 60)
        tries.append(request.headers["x-stainless-retry-count"])

    monkeypatch.setattr(chats, "submit", slow)
    rig.server.script(bash("echo sent"), say("Sent."))
    with openai.DefaultHttpxClient(event_hooks={"request": [on_try]}) as http:
        hasty = client.with_options(timeout=0.3, http_client=http)
        assert ask(hasty, "Send it.", stream=stream) == ("Sent.", "stop")
    assert tries == ["0", "1"] and len(yard.runs.list()) == 1


@pytest.mark.slow
def test_a_client_that_gives_up_has_made_one_run(rig, yard, client):
    hold = threading.Event()
    rig.server.script(bash("echo sent"), lambda _: hold.wait(60) and say("Sent."))
    with pytest.raises(openai.APITimeoutError):
        ask(client.with_options(timeout=0.2), "Send it.")
    hold.set()
    eventually(lambda: yard.runs.list(status="completed"))
    assert len(yard.runs.list()) == 1


def test_only_a_retry_of_the_same_recent_request_joins_a_run(rig, client, monkeypatch):
    retry = {"extra_headers": {"x-stainless-retry-count": "1"}}
    rig.server.script(*map(say, "12345"))
    assert [ask(client, "Next.", **more)[0] for more in ({}, {}, retry)] == ["1", "2", "2"]
    assert ask(client, "Next.", user="sam", **retry)[0] == "3"
    assert ask(client, "Next.", system="Other.", **retry)[0] == "4"
    monkeypatch.setattr(chats, "now_ms", lambda: now_ms() + 3_600_000)
    assert ask(client, "Next.", **retry)[0] == "5"


def test_a_stream_is_never_silent_for_long(rig, client):
    hold = threading.Event()
    rig.server.script(lambda _: hold.wait(60) and say("Late."))
    create = client.chat.completions.with_streaming_response.create
    with create(model="ada", messages=[{"role": "user", "content": "Go."}], stream=True) as answer:
        lines = answer.iter_lines()
        assert ":" in lines and ":" in lines
        hold.set()
        assert "data: [DONE]" in lines


def test_a_chat_keeps_its_session_through_all_that_comes_between(rig, yard, client):
    rig.server.script(bash("echo order-$((6 * 7))"), say("Found."), say("Other."))
    ask(client, "Look.", system="It is noon.")
    ask(client, "Look.")  # another chat that begins alike
    for _ in range(25):
        yard.sessions.create(bot="ada")

    rig.server.script(say("Plain."), call("edit_file", path="a", old="a", new="b"))
    said = ["Look.", "Found.", "In words?"]
    ask(client, *said, tool_choice="none")
    assert not rig.server.requests[-1].get("tools") and "You are Ada." in last_sent(rig)
    said += ["Plain.", "Edit."]
    waits, _ = ask(client, *said, system="It is one.")
    assert all(each in last_sent(rig) for each in ("order-42", "Plain.", "It is one.", '"bash"'))
    assert "noon" not in last_sent(rig)

    rig.server.script(say("Denied."), say("Fine."))
    yard.runs.deny(waits.split()[-1])
    ask(client, *said, waits, "And now?")
    assert "order-42" in last_sent(rig)


def test_the_task_model_has_no_tools_or_memory_and_waits_for_no_bot(rig, yard, client):
    yard.memory.set("pay", "canary")
    hold = threading.Event()
    rig.server.script(lambda _: hold.wait(60) and say("Late."), say("A title"))
    yard.submit("Work.", bot="default")
    eventually(lambda: rig.server.requests)
    assert ask(client, "A title on pay?", model=client.models.retrieve(TASKS).id)[0] == "A title"
    assert not rig.server.requests[-1].get("tools") and "canary" not in last_sent(rig)
    hold.set()


def test_under_a_managed_bot_the_task_model_is_the_users_copy(rig, yard, client, monkeypatch):
    yard.memory.set("pay", "canary", bot="ada")
    monkeypatch.setenv("SKILLYARD_BOT_MANIFEST", str(path := rig.folder / "ada.yaml"))
    monkeypatch.setenv("SKILLYARD_BOT_SHA256", hashlib.sha256(path.read_bytes()).hexdigest())
    rig.server.script(say("A title"))
    ask(client, "A title on pay?", model=TASKS, user="sam")
    assert yard.runs.list()[0].bot == "ada@sam" and "canary" not in last_sent(rig)


def test_a_clients_tools_are_ignored_and_a_cut_answer_says_so(rig, client):
    tools = [{"type": "function", "function": {"name": "clients_own", "parameters": {}}}]
    for stream in (False, True):
        rig.server.script(Turn("Once upon", cut=True))
        assert ask(client, "Tell.", tools=tools, stream=stream) == ("Once upon", "length")
        assert "clients_own" not in last_sent(rig)
    with pytest.raises(openai.BadRequestError, match="tool_choice"):
        ask(client, "Tell.", tools=tools, tool_choice="required")
