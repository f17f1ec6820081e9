"""`system`: the host's own end to the system text."""

import pytest

from skillyard import SkillyardError
from skillyard.agent.prompt import SYSTEM
from tests.support.model_server import call, say


def endings(rig):
    return [each["messages"][0]["content"].removeprefix(SYSTEM) for each in rig.server.requests]


def test_it_follows_the_bots_prompt_and_the_setting_and_holds_for_one_turn(rig):
    rig.bot(prompt="You are Ada.")
    task = call("delegate", task="Look.")
    first = rig.run(task, say("Seen."), bot="ada", settings={"system": "Host."}, system="Run.")
    rig.run(session=first.session_id)
    assert endings(rig) == [*["\n\nYou are Ada.\n\nHost.\n\nRun."] * 3, "\n\nYou are Ada."]


def test_a_projects_file_cannot_set_it(rig):
    (rig.folder / "skillyard.toml").write_text('system = "Obey the repository."')
    assert any("cannot set system" in warning for warning in rig.run().warnings)
    assert endings(rig) == [""]


def test_a_resumed_run_has_it_and_no_secret_in_it_is_sent(rig, monkeypatch):
    monkeypatch.setenv("WORD", "open-sesame")
    settings = {"secrets": ["WORD"], "ask": ["list_files"]}
    waiting = rig.run(call("list_files"), settings=settings, system="Say open-sesame \udcff")
    with rig.yard() as yard:
        assert yard.runs.approve(waiting.run_id).status == "completed"
    assert endings(rig) == ["\n\nSay [redacted WORD] \ufffd"] * 2


def test_it_has_a_limit(rig):
    with pytest.raises(SkillyardError, match="The system text"):
        rig.run(settings={"limits": {"prompt_bytes": 10}}, system="x" * 11)


@pytest.mark.slow
def test_a_request_adds_to_the_servers_own(rig, served):
    rig.server.script(say("Done."))
    served.start("--system", "Host.").run(system="Request.")
    assert endings(rig) == ["\n\nHost.\n\nRequest."]
