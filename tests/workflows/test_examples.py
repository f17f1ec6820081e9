import json
from pathlib import Path

import pytest

from skillyard import Skillyard
from tests.support.model_server import call, judged
from tests.support.rig import write_files

EXAMPLES = Path(__file__).parents[2] / "examples" / "workflows"
TRIAGE = ["workflow", "run", EXAMPLES / "triage.yaml", "--input", EXAMPLES / "ticket.json"]


def test_triage_stops_for_a_person_and_then_drafts_a_reply(rig):
    rig.server.script(
        judged(urgent=True, team="technical"), call("submit", value={"reply": "On it."})
    )
    waiting = rig.json(*TRIAGE, *rig.flags, status=3)
    [request] = waiting["waiting"]
    assert request["summary"].startswith("Urgent, for the technical team: Our site is down")
    done = rig.json("runs", "approve", waiting["run_id"])
    assert (done["output"], done["calls"]) == (
        {"reply": "On it."},
        {"agent": 1, "judge": 1, "tool": 0},
    )


@pytest.mark.real_model
def test_triage_runs_on_the_local_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Skillyard("local") as yard:
        waiting = yard.workflows.run(EXAMPLES / "triage.yaml", EXAMPLES / "ticket.json")
        assert [request.reason for request in waiting.waiting] == ["escalation"]
        done = yard.runs.approve(waiting.run_id)
    print(waiting.waiting[0].summary, done.output)
    assert done.status == "completed"
    assert len(done.output["reply"]) > 20


def test_tables_reports_on_each_file_and_a_bad_one_costs_no_other(rig):
    files = {"a.csv": "n\n1\n2\n", "$(b) c.csv": "n\n5\n6\n7\n", "empty.csv": ""}
    write_files(rig.folder, files)
    given = [word for name in files for word in ("-f", name)]
    result = rig.json(
        "workflow", "run", EXAMPLES / "tables.yaml", "--allow-shell", "--allow-code", *given
    )
    assert [entry["file"] for entry in result["output"]] == ["$(b) c.csv", "a.csv"]
    assert "sum 18" in result["output"][0]["summary"]
    assert "reports/a.csv/chart.svg" in [artifact["path"] for artifact in result["artifacts"]]
    assert "Step 'each': 1 of 3 items failed." in result["warnings"]


def test_a_release_note_goes_back_until_it_keeps_to_the_rubric(rig, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    rig.server.script(
        call("submit", value={"text": "Exciting!"}),
        judged(complete=True, plain=False),
        call("submit", value={"text": "Exports can be CSV."}),
        judged(complete=True, plain=True),
    )
    words = ["release-note.yaml", "--input", "changes.yaml", "--rubric", "style.md"]
    done = rig.cli("workflow", "run", *words, *rig.flags, "--out", rig.folder)
    assert json.loads(done.stdout) == {"text": "Exports can be CSV."}
    assert "No praise, and no exclamation marks." in rig.sent(0)
    assert "- plain: Is the submission free of praise" in rig.sent(2)
