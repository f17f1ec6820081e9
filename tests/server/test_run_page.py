"""What a run's page and its turn in the chat say, and the ways on that they offer."""

import json
import re

import pytest

from skillyard.core.errors import Failure
from skillyard.core.events import RunStarted, facts_of
from skillyard.server.wording import for_page, warning_for_page
from tests.server.reading import read
from tests.support.model_server import call, error, say
from tests.support.rig import bash
from tests.workflows.building import flow, shell

LIST = call("list_files")


def on_page(api, run):
    return read(api, f"/runs/{run['run_id']}")


def in_chat(api, run):
    return read(api, f"/chat/{run['session_id']}")


def post(api, run, action, **body):
    return api.post(f"/v1/runs/{run['run_id']}/{action}?wait=60", json=body or None)


@pytest.mark.slow
def test_a_failed_run_is_tried_again_once_as_it_was_asked_or_resumed(rig, served):
    rig.skill("count")
    with rig.yard(allow_shell=True) as yard:
        hosts_own = {"run_id": yard.workflows.run(flow(shell("false"))).run_id}
    api = served.start().api
    upload = api.post("/v1/uploads", files={"file": ("in.csv", b"x")}).json()["upload_id"]
    asked = {"files": [upload], "skills": ["count"], "system": "Be brief.", "metadata": {"a": 1}}
    asked |= {"read_only": True, "disable_tools": ["delegate"], "limits": {"rounds": 7}}
    rig.server.script(400, 400, say("Done."))
    failed = served.run(model="openai-chat:small", questions=True, **asked)
    for page in (on_page(api, failed), in_chat(api, failed)):
        assert "Try again" in page.text and "Resume" not in page.text and "--" not in page.text

    again = post(api, failed, "retry").json()
    assert (again["output"], again["session_id"]) == ("Done.", failed["session_id"])
    assert post(api, failed, "retry").json()["run_id"] == again["run_id"]
    with rig.yard() as yard:
        events = [*yard.runs.events(failed["run_id"]), *yard.runs.events(again["run_id"])]
    first, second = facts_of(events, RunStarted)
    assert first == second and first.inputs and first.settings.limits.rounds == 7
    assert f"/runs/{again['run_id']}" in on_page(api, failed).values("href")
    assert "Try again" not in on_page(api, failed).text + in_chat(api, failed).text
    assert post(api, again, "retry").json()["error"]["code"] == "not_retryable"
    assert post(api, hosts_own, "retry").json()["error"]["code"] == "workflow_invalid"
    assert post(served.client(served.token_for(user="b")), failed, "retry").status_code == 404

    rig.server.script(LIST, say("Done."))
    short = served.run(limits={"rounds": 1})
    page = on_page(api, short)
    assert "Resume with a limit of 2" in page.text and "--" not in page.text
    [limits] = [each["value"] for _, each in page.tags if each.get("name") == "limits"]
    assert post(api, short, "resume", limits=json.loads(limits)).json()["output"] == "Done."

    rig.server.script(LIST, error(401, "Bad key"))
    served.run()
    inbox = read(api, "/inbox").text
    assert re.search("check its key.*Resume", inbox) and not re.search("--|skillyard runs", inbox)


@pytest.mark.slow
def test_a_run_shows_what_became_of_each_call_and_what_it_waits_for(rig, served):
    api = served.start("--allow-shell").api
    red = r"printf '\033[31mred\033[0m\n'"
    rig.server.script(
        bash(f"{red}; seq 20000 | tee all.txt"),
        call("no_such_tool"),
        call("delegate", task="Look."),
        *(LIST, say("Only for my caller.")),
        bash("sleep 600", background=True),
        say("Done."),
    )
    run = served.run()
    page, chat = on_page(api, run), in_chat(api, run)
    assert re.search("no_such_tool not run.*Subagent.*ran in the background", page.text)
    assert "call is-nested" in chat.values("class") and "Subagent" not in chat.text
    with rig.yard() as yard:
        yard.gc()
        yard.sessions.append(run["session_id"], "Between <b>turns</b>.", role="system")
    [whole] = {address for address in page.values("href") if "only=" in address}
    assert " ".join(["red", *map(str, range(1, 20001))]) in read(api, whole).text

    rig.server.script(bash("rm all.txt"), say("See [it](all.txt)."), say("Next."))
    asking = served.run("Second.", session_id=run["session_id"], ask=["bash"])
    asked = {"prompt": "Third.", "session_id": run["session_id"]}
    behind = api.post("/v1/runs", json=asked).json()
    assert "Queued behind “Second.”, which waits for your answer." in on_page(api, behind).text
    post(api, asking, "deny")
    api.get(f"/v1/runs/{behind['run_id']}?wait=60")
    with rig.yard() as yard:
        yard.sessions.append(run["session_id"], "At the end.")
    for page in (on_page(api, asking), chat := in_chat(api, asking)):
        assert "rm all.txt denied" in page.text and "failed" not in page.text
    [link] = (each for each in on_page(api, asking).values("href") if "all.txt" in each)
    assert api.get(link).text.startswith("1\n2\n")
    assert re.search("Do it.*Between <b>turns</b>.*Second.*Third.*At the end", chat.text)

    steps = shell(red), shell("test -e made || { touch made; false; }", "again")
    asked = {"document": flow(*steps), "input": {"id": 1234567890123456789}}
    workflow = api.post("/v1/workflows/runs?wait=60", json=asked).json()
    page = on_page(api, workflow)
    assert '"id": 1234567890123456789' in page.text and "<code>red</code>" in page.markup
    again = post(api, workflow, "retry").json()
    assert again["status"] == "failed" and again["session_id"] != workflow["session_id"]


@pytest.mark.slow
def test_a_command_that_a_crash_cut_short_has_an_unknown_outcome(rig, served):
    rig.interrupt_a_command()
    rig.server.script(say("Done."))
    with rig.yard() as yard:
        run = {"run_id": yard.runs.resume(yard.runs.list()[0].run_id).run_id}
        queued = {"run_id": yard.submit("Later.").run_id}
    api = served.start("--slots", "0").api
    assert "sleep 600 outcome unknown" in on_page(api, run).text
    assert "Queued, and no worker is running." in on_page(api, queued).text


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("a.test is not allowed; add --allow-host a.test to allow it.", "a.test is not allowed."),
        ("Skipped the skill in 'a'. `skillyard list` says why.", "Skipped the skill in 'a'."),
        (
            "The outcome of step 1 is unknown: ls --all",
            "The outcome of step 1 is unknown: ls --all",
        ),
    ],
)
def test_a_warning_loses_our_flags_and_keeps_a_commands_own(said, shown):
    assert warning_for_page(said) == shown


def test_an_error_does_not_name_the_command_that_resumes():
    failure = Failure("model_quota", "No credit.", "Add some. To go on: skillyard runs resume r")
    assert for_page(failure).fix == "Add some."


@pytest.mark.slow
def test_a_bots_run_links_to_its_own_skills_and_to_the_servers(rig, served):
    rig.skill("count")
    api = served.start().api
    text = "---\nname: mine\ndescription: Mine.\n---\nHum a tune."
    rig.server.script(call("write_file", path="skills/mine/SKILL.md", text=text), say("Done."))
    served.run(bot="default")
    rig.server.script(say("Done."))
    run = served.run(bot="default", skills=["count", "mine"])
    servers, own = sorted(each for each in on_page(api, run).values("href") if "/skills/" in each)
    assert "Not trusted" in read(api, servers).text
    page = read(api, own)
    assert "Hum a tune." in page.text and "/chat?skill=mine&bot=default" in page.values("href")
    assert str(rig.folder) not in page.markup
    read(served.client(served.token_for(user="b")), own, 404)
