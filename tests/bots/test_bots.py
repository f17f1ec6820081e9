"""Manifests, and what one may and may not do to a run."""

import hashlib

import pytest

from skillyard import Scope, SkillyardError
from tests.support.model_server import call, say
from tests.support.rig import load


def offered(rig, number=-1):
    return {tool["function"]["name"] for tool in rig.server.requests[number]["tools"]}


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("name: a", "version is missing"),
        ("version: 2\nname: a", "version is '2'"),
        ("version: 1", "`name`"),
        ("version: 1\nname: ../a", "name: '../a'"),
        ("version: 1\nname: a\npromt: x", "no key 'promt'. Did you mean 'prompt'?"),
        ("version: 1\nname: a\nprompt: x\nprompt: y", "line 4: the key 'prompt' is there twice"),
        ("version: 1\nname: a\nsandbox: none", "cannot set 'sandbox'"),
        ("version: 1\nname: a\nallow_hosts: [x.test]", "cannot set 'allow_hosts'"),
        ("version: 1\nname: a\nbase_url: http://x.test", "cannot set 'base_url'"),
        ("version: 1\nname: a\nlimits: {round: 1}", "no key 'limits.round'"),
        ("version: 1\nname: a\nlimits: {rounds: 0}", "rounds"),
        ("version: 1\nname: a\ntools:", "`tools`"),
        ("version: 1\nname: a\ntools: [bsh]", "no tool 'bsh'"),
        ("version: 1\nname: a\nskills: [x@12]", "12 digits"),
        ("- 1", "not a YAML mapping"),
        ("", "not a YAML mapping"),
    ],
)
def test_a_bad_manifest_is_refused_with_what_is_wrong(rig, text, named):
    with rig.yard() as yard:
        with pytest.raises(SkillyardError) as caught:
            yard.bots.add(text.encode())
        assert named in str(caught.value) and caught.value.bad_input
        assert yard.bots.list() == []


def test_a_manifest_is_verified_and_kept_by_its_digest(rig):
    path = rig.folder / "bot.yaml"
    path.write_bytes(b"\xef\xbb\xbfversion: 1\r\nname: no\r\nprompt: Be brief.\r\n")
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    refused = rig.json("bot", "add", path, "--sha256", "0" * 64, status=2)
    assert refused["error"]["code"] == "digest_mismatch"
    assert rig.json("bot", "add", path, "--sha256", digest.upper())["digest"] == f"sha256:{digest}"

    path.unlink()
    rig.json("gc")
    assert rig.run(bot="no").status == "completed"
    assert rig.server.requests[0]["messages"][0]["content"].endswith("\n\nBe brief.")
    assert rig.facts("run.started")[0].bot.digest == f"sha256:{digest}"


def test_a_managed_bot_takes_every_turn_and_is_verified_each_time(rig, monkeypatch):
    path = rig.folder / "managed.yaml"
    path.write_text("version: 1\nname: desk\ntools: [read_file]")
    monkeypatch.setenv("SKILLYARD_BOT_MANIFEST", str(path))
    with pytest.raises(SkillyardError, match="SKILLYARD_BOT_SHA256 is not"):
        rig.run()
    monkeypatch.setenv("SKILLYARD_BOT_SHA256", hashlib.sha256(path.read_bytes()).hexdigest())
    rig.run()
    assert offered(rig) == {"read_file"}
    with pytest.raises(SkillyardError, match="managed"):
        rig.bot("desk")
    path.write_text("version: 1\nname: desk")
    with pytest.raises(SkillyardError) as caught:
        rig.run()
    assert caught.value.code == "digest_mismatch"


def test_a_manifest_only_takes_away(rig):
    limits = {"rounds": 3, "command_seconds": 9999}
    rig.bot(tools=["bash", "write_file", "memory_search"], ask=["bash"], limits=limits)
    result = rig.run(bot="ada", settings={"disable_tools": ["write_file"]})
    settings = rig.facts("run.started")[0].settings
    assert offered(rig) == {"bash", "memory_search"}
    assert (settings.limits.rounds, settings.limits.command_seconds) == (3, 120)
    assert settings.ask == ("bash",)
    assert result.warnings == ["The bot 'ada' cannot raise limits.command_seconds: it stays 120 s."]


def test_only_a_bot_has_the_tools_of_one(rig):
    rig.run()
    rig.run(bot="default")
    rig.run(bot="default", settings={"read_only": True})
    assert len(offered(rig, 1) - offered(rig, 0)) == 6
    assert offered(rig, 2) - offered(rig, 0) == {"memory_search", "schedule_list"}


def test_no_skill_exists_for_a_bot_but_its_own(rig):
    rig.skill("mine", front="disable-model-invocation: true\n")
    rig.skill("other")
    rig.bot(skills=["mine"])
    rig.run(load("other"), load("mine"), bot="ada")
    assert "mine" in rig.sent() and "other" not in rig.sent()
    assert [result.is_error for result in rig.results] == [True, False]
    with pytest.raises(SkillyardError, match="does not have the skill 'other'"):
        rig.run(bot="ada", skills=["other"])


def test_a_skill_that_the_manifest_pins_must_not_change(rig):
    rig.skill("mine")
    with rig.yard() as yard:
        rig.bot(skills=[f"mine@{yard.skills.show('mine').digest}"])
    assert rig.run(bot="ada").status == "completed"
    rig.skill("mine", "Something else.")
    with pytest.raises(SkillyardError) as caught:
        rig.run(bot="ada")
    assert caught.value.code == "digest_mismatch"


def test_the_bots_model_is_used_unless_the_run_names_one(rig):
    rig.bot(model="openai-chat:its-own")
    rig.server.script(say("One."), say("Two."))
    rig.json("run", "Hi", "--bot", "ada", "--base-url", rig.server.url)
    rig.json("run", "Hi", "--bot", "ada", *rig.flags)
    assert [request["model"] for request in rig.server.requests] == ["its-own", "test"]


def test_one_providers_base_url_is_not_used_for_the_bots_other_provider(rig, monkeypatch):
    rig.bot(model="anthropic:its-own")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k" * 20)
    with rig.yard() as yard:
        queued = yard.submit("Hi", bot="ada")
        assert yard.runs.events(queued.run_id)[0].data.settings.base_url is None


def test_a_session_keeps_its_bot(rig):
    rig.bot("ada", prompt="I am Ada."), rig.bot("bob")
    first, plain = rig.run(bot="ada"), rig.run()
    rig.run(session=first.session_id)
    assert rig.server.requests[-1]["messages"][0]["content"].endswith("I am Ada.")
    for session in (first.session_id, plain.session_id):
        with pytest.raises(SkillyardError) as caught:
            rig.run(session=session, bot="bob")
        assert caught.value.code == "bot_mismatch"
    rig.server.script(say("A"), say("B"))
    assert rig.json("run", "Go", "-c", *rig.flags)["session_id"] == plain.session_id
    assert rig.json("run", "Go", "-c", "--bot", "ada", *rig.flags)["session_id"] == first.session_id


def test_removing_a_bot_keeps_its_data_unless_told_otherwise(rig, home):
    rig.bot()
    rig.run(call("write_file", path="notes.txt", text="x"), bot="ada")
    with rig.yard() as yard:
        yard.memory.set("k", "v", bot="ada")
        yard.schedules.add("Go", every="1h", bot="ada")
        yard.bots.remove("ada")
        with pytest.raises(SkillyardError, match="no bot 'ada'"):
            yard.run("Hi", bot="ada")
        assert [each.paused for each in yard.schedules.list(all=True)] == ["bot_removed"]

        rig.bot()
        assert [each.paused for each in yard.schedules.list(bot="ada")] == [None]
        assert len(yard.memory.search(bot="ada")) == len(yard.sessions.list(bot="ada")) == 1

        yard.bots.remove("ada", delete_data=True)
        rig.bot()
        assert yard.memory.search(bot="ada") == yard.sessions.list() == []
        assert yard.schedules.list(all=True) == list(home.rglob("notes.txt")) == []


def test_a_bot_does_not_exist_for_another_scope(rig):
    rig.bot()
    with rig.yard(scope=Scope(user="other")) as yard:
        assert yard.bots.list() == []
        with pytest.raises(SkillyardError, match="no bot 'ada'"):
            yard.run("Hi", bot="ada")
