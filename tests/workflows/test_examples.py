import json
from pathlib import Path

import pytest

from skillyard import Skillyard, SkillyardError
from tests.support.model_server import call, judged
from tests.support.rig import write_files
from tests.workflows.building import failure, run

EXAMPLES = Path(__file__).parents[2] / "examples" / "workflows"
ALLOWED = {"allow_shell": True, "allow_code": True, "skill_dirs": None}
TRIAGE = ["workflow", "run", EXAMPLES / "triage.yaml", "--input", EXAMPLES / "ticket.json"]


@pytest.mark.slow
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
    assert "technical" in done.output["reply"].lower()


@pytest.mark.slow
def test_tables_reports_on_each_file_and_names_those_that_it_cannot_read(rig):
    files = {"a.CSV": "n\n1\n2\n", "$(b) c.csv": "n\n5\n6\n7\n", "empty.csv": "", "z.xlsx": "PK"}
    write_files(rig.folder, files)
    given = [word for name in files for word in ("-f", name)]
    result = rig.json(
        "workflow", "run", EXAMPLES / "tables.yaml", "--allow-shell", "--allow-code", *given
    )
    assert [entry["file"] for entry in result["output"]] == sorted(files)
    summed, _, empty, other = result["output"]
    assert "sum 18" in summed["summary"]
    assert "empty.csv" in empty["error"] and "not a .csv" in other["error"]
    assert "reports/a.CSV/chart.svg" in [artifact["path"] for artifact in result["artifacts"]]
    assert "Step 'each': 1 of 3 items failed." in result["warnings"]


def test_a_run_with_no_input_says_so_and_calls_no_model():
    assert "No table was given" in failure(EXAMPLES / "tables.yaml", **ALLOWED).message
    rubric = (EXAMPLES / "style.md").read_text()
    for name, key, blank in [("triage", "note", " "), ("release-note", "changes", [])]:
        with pytest.raises(SkillyardError, match=f"{key}.* is a required"):
            run(EXAMPLES / f"{name}.yaml", rubric=rubric)
        result = run(EXAMPLES / f"{name}.yaml", {key: blank}, rubric=rubric)
        assert f"'{key}' is required" in result.error.message
        assert not any(result.calls.values())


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
