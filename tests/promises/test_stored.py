"""What users stored with a release opens whole, and its runs go on."""

import asyncio
from itertools import chain
from pathlib import Path

import httpx2
import pytest

from skillyard import Skillyard, SkillyardError, Worker
from skillyard.core.states import is_reply
from skillyard.testing import ScriptedModel, call
from skillyard.tools.files import FileTools
from skillyard.tools.tool import READ_ONLY
from tests.durability.sample import files_in
from tests.evals.trial import attempts
from tests.promises.stored import ARCHIVES, everything, restore_cluster, unpack
from tests.support.rig import delivered

pytestmark = pytest.mark.embedded

POSTGRES_1 = pytest.param("format-1-postgres", marks=pytest.mark.cluster)
FORMAT_2 = ["format-2", pytest.param("format-2-postgres", marks=pytest.mark.cluster)]


def only(*archives):
    return pytest.mark.parametrize("stored", archives, indirect=True)


# These have a bot that lists its tools.
with_bots = only("format-1-bots", POSTGRES_1, *FORMAT_2)


@pytest.fixture(params=["format-1", POSTGRES_1, *FORMAT_2])
def stored(request, rig, monkeypatch):
    expected = unpack(ARCHIVES / f"{request.param}.tar.xz", rig.folder)
    if request.node.get_closest_marker("cluster"):
        for name, value in restore_cluster(rig.folder, request.getfixturevalue("servers")).items():
            monkeypatch.setenv(name, value)
    monkeypatch.setenv("SKILLYARD_HOME", str(rig.folder / "home"))
    monkeypatch.chdir(rig.folder / "project")
    return expected


@pytest.fixture
def new_tool(monkeypatch):
    """A built-in tool that the release did not have."""

    def count_files(self) -> str:
        """Count the files."""
        return "0"

    monkeypatch.setattr(FileTools.tools, "unbound", list(FileTools.tools.unbound))
    FileTools.tools.add(READ_ONLY)(count_files)
    with Skillyard(model := ScriptedModel("Done.")) as yard:
        yard.run("Go.")
    assert "count_files" in offered(model.requests[0])


def offered(request):
    return [tool.name for tool in request.tools]


def fire_schedules(model):
    with Skillyard(model) as yard:
        asyncio.run(Worker(yard, clock=lambda: 4_000_000_000_000).drain())
        return [each.last_run.status for each in yard.schedules.list(all=True)]


def as_known(now, then):
    """`now`, less the fields that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: as_known(now[key], then[key]) for key in now if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_known, now, then))
    return now


def test_everything_reads_as_it_did(stored):
    with Skillyard() as yard:
        assert as_known(everything(yard), stored["everything"]) == stored["everything"]
        assert b"".join(yard.runs.artifact(stored["ids"]["completed"], "tally.txt")) == b"2\n"


def test_its_model_calls_are_billed_once_and_outlast_their_sessions(stored):
    with Skillyard(ScriptedModel("Approved.")) as yard:
        tried = (attempts(yard.evals.show(each.eval_id)) for each in yard.evals.list())
        runs = chain(yard.runs.list(), *tried)
        events = [each for run in runs for each in yard.runs.events(run.run_id)]
        replies = sum(is_reply(each.data) for each in events)
        yard.runs.approve(stored["ids"]["waiting"])
        yard.sessions.delete(yard.runs.result(stored["ids"]["completed"]).session_id)
        yard.bots.remove("ada", delete_data=True)
        report = yard.usage(by="skill", only_own=True)
        cost = None if events[0].v == 1 else 0  # format 1 recorded no cost
        assert (report.total.calls, report.total.cost_usd) == (replies + 1, cost)
        assert [row.key for row in report.rows if row.key] == ["tally"]
        assert yard.usage(by="skill", only_own=True) == report


def test_each_unfinished_run_goes_on_and_repeats_no_command(stored):
    ids, model = stored["ids"], ScriptedModel("Resumed.", "Approved.", "Taken up.")
    with Skillyard(model) as yard:
        resumed, approved = yard.runs.resume(ids["interrupted"]), yard.runs.approve(ids["waiting"])
        assert "outcome is unknown" in model.requests[0].messages[-1].text
        assert (resumed.output, delivered(resumed)["tally.txt"]) == ("Resumed.", "2\n")
        assert (approved.output, delivered(approved)["tally.txt"]) == ("Approved.", "2\n")
        assert yard.runs.approve(ids["workflow"]).output == "KEPT"
        asyncio.run(Worker(yard, clock=lambda: 0).drain())
        assert yard.runs.result(ids["queued"]).output == "Taken up."


def test_a_session_keeps_its_history_its_skill_and_its_files(stored):
    model = ScriptedModel(call("bash", command="scripts/tally.sh data.csv"), "Again.")
    with Skillyard(model) as yard:
        session = yard.runs.result(stored["ids"]["completed"]).session_id
        assert delivered(yard.run("Again.", session=session)) == {"tally.txt": "2\n2\n"}
    assert "A long answer. " * 2000 in [message.text for message in model.requests[0].messages]


def test_each_schedule_fires(stored):
    assert set(fire_schedules(ScriptedModel(*["Done."] * 3))) == {"completed"}


@only(*FORMAT_2)
def test_a_compacted_session_goes_on_with_the_history_that_it_had(stored):
    with Skillyard(model := ScriptedModel("Again.")) as yard:
        yard.run("Again.", session=yard.runs.result(stored["ids"]["compacted"]).session_id)
    history = [message.text for message in model.requests[0].messages]
    assert history[:-1] == [*stored["history"], "Listed."]


@only("format-1-bots", POSTGRES_1)
def test_a_compacted_session_of_format_1_goes_on_with_nothing_left_out(stored):
    with Skillyard(model := ScriptedModel("Again.")) as yard:
        yard.run("Again.", session=yard.runs.result(stored["ids"]["compacted"]).session_id)
    history = [message.text for message in model.requests[0].messages]
    _, task, *rounds = stored["history"]  # The first was an outline of what had been left out.
    assert [history[0], *history[-len(rounds) - 2 : -1]] == [task, *rounds, "Listed."]
    assert [text[:4] for text in history[2:-2:2]] == [f"{n}000" for n in range(1, 7)]


@with_bots
def test_a_bots_waiting_run_goes_on_with_exactly_the_tools_that_it_had(stored, new_tool):
    with Skillyard(model := ScriptedModel("Approved.")) as yard:
        assert delivered(yard.runs.approve(stored["ids"]["waiting bot"])) == {"hi.txt": "hi\n"}
    assert offered(model.requests[0]) == stored["tools"]


@with_bots
def test_a_bots_schedule_gains_no_tool(stored, new_tool):
    fire_schedules(model := ScriptedModel(*["Done."] * 3))
    [request] = [each for each in model.requests if "Good evening." in each.messages[-1].text]
    assert offered(request) == stored["tools"]


@only(*FORMAT_2)
def test_an_interrupted_eval_makes_only_its_missing_attempt(stored):
    with Skillyard(model := ScriptedModel("No idea.")) as yard:
        result = yard.evals.resume(stored["ids"]["interrupted eval"])
    assert (result.status, result.lift.value, len(model.requests)) == ("completed", 1, 1)


@only(*FORMAT_2)
def test_a_subagent_gets_the_answer_to_its_question(stored):
    with Skillyard(model := ScriptedModel("Chosen.", "Done.")) as yard:
        assert yard.runs.answer(stored["ids"]["asking"], "The red one.").output == "Done."
    subagent, lead = ([each.text for each in request.messages] for request in model.requests)
    assert subagent[-1] == "The red one."
    assert lead[-1].startswith("Chosen.\n[Background process p1 (`sleep 600`) has ended.")


@only(*FORMAT_2)
def test_the_next_turn_sees_a_message_that_was_appended(stored):
    with Skillyard(model := ScriptedModel("Red.")) as yard:
        yard.run("Which colour?", session=stored["ids"]["session"])
    assert "The door is red." in model.requests[0].messages[0].text


@only("format-2")
def test_a_run_in_the_users_folder_is_undone(stored):
    with Skillyard() as yard:
        yard.runs.undo(stored["ids"]["edited"])
    assert files_in("../own") == {"kept.txt": "before\n", "gone.txt": "gone\n"}


def test_the_export_is_imported_into_another_home(stored, home, monkeypatch):
    monkeypatch.setenv("SKILLYARD_HOME", str(home))
    for name in ("SKILLYARD_DATABASE", "SKILLYARD_BLOBS"):
        monkeypatch.delenv(name, raising=False)
    with Skillyard() as yard:
        imported = yard.bots.import_("ada.export")
        assert (imported.runs, imported.memories, imported.schedules) == (1, 1, 1)
        assert "Green tea." in str(yard.memory.search("tea", bot="ada"))


def test_the_token_lets_its_holder_in(stored, served):
    headers = {"authorization": f"Bearer {stored['token']}"}
    url = f"{served.start().url}/v1/runs/{stored['ids']['completed']}"
    assert httpx2.get(url, headers=headers, trust_env=False).json()["status"] == "completed"


def test_the_lock_file_refuses_an_edit_and_restores_the_skill(stored):
    Path(".agents/skills/tally/scripts/tally.sh").write_text("echo edited\n")
    with Skillyard() as yard:
        with pytest.raises(SkillyardError, match=r"changed: scripts/tally\.sh"):
            yard.exec("tally", "true")
        yard.installer.sync(force=True)
        done = yard.exec("tally", "scripts/tally.sh data.csv", files=["data.csv"])
    assert delivered(done) == {"tally.txt": "2\n"}
