"""`skillyard memory`, each command in a process of its own."""

import re

import pytest

from tests.support.model_server import call, say


def add_bot(rig, name):
    (rig.folder / "bot.yaml").write_text(f"version: 1\nname: {name}\n")
    rig.json("bot", "add", "bot.yaml")


def from_the_prompt(request):
    code = re.search(r"The vault code is (\d+)", str(request["messages"]))
    return say(code[1] if code else "I do not know.")


@pytest.mark.slow
def test_a_fact_saved_in_one_process_is_used_in_a_new_session_of_another_by_that_bot_alone(rig):
    add_bot(rig, "ada")
    add_bot(rig, "bob")
    rig.server.script(call("memory_save", key="vault", text="The vault code is 4711"), say("Kept."))
    saved = rig.json("run", "Remember this.", "--bot", "ada", *rig.flags)

    rig.server.script(from_the_prompt, call("memory_search", query="vault"), from_the_prompt)
    ada = rig.json("run", "How do I open the vault?", "--bot", "ada", *rig.flags)
    bob = rig.json("run", "How do I open the vault?", "--bot", "bob", *rig.flags)
    assert (ada["output"], bob["output"]) == ("4711", "I do not know.")
    assert ada["session_id"] != saved["session_id"]
    assert rig.json("memory", "search", "--bot", "bob")["memories"] == []
    assert "4711" in rig.cli("memory", "search", "vault", "--bot", "ada").stdout


@pytest.mark.slow
def test_set_search_and_forget_use_the_default_bot(rig):
    assert rig.json("memory", "set", "office", "钥匙在东京办公室") == {"saved": "office"}
    assert rig.cli("memory", "set", "notes", "-", stdin="One\nTwo\n").stdout == "Saved 'notes'.\n"
    newest = rig.json("memory", "search", "--limit", "1")
    [found] = newest["memories"]
    assert (list(found), found["text"]) == (["key", "text", "saved_at", "metadata"], "One\nTwo")
    assert newest["more"]
    assert re.fullmatch("office .* 钥匙在东京办公室\n", rig.cli("memory", "search", "东京").stdout)
    assert rig.json("memory", "forget", "office") == {"forgotten": "office"}
    done = rig.cli("memory", "search", "东京")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "No memory matches.\n")


def test_a_memory_cannot_drive_the_terminal(rig):
    rig.json("memory", "set", "k", "\x1b]0;title\x07\x1b[2Jsafe\x9b")
    assert re.fullmatch(r"k [ -~]* safe\n", rig.cli("memory", "search").stdout)


def test_bad_input_exits_2_and_says_what_is_wrong(rig):
    done = rig.cli("memory", "set", "k", "-", stdin="x" * 65_537)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: The text is 65,537 bytes, and the most is 64 KiB.")
    assert rig.json("memory", "forget", "k", status=2)["error"]["code"] == "memory_not_found"
    unknown = rig.json("memory", "set", "k", "text", "--bot", "nobody", status=2)
    assert "nobody" in unknown["error"]["message"]
