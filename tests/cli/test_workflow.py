"""`skillyard workflow`."""

import json
import re
from pathlib import Path

import pytest

from tests.support.model_server import call, judged
from tests.support.rig import write_files
from tests.workflows.building import agent, flow, python, shell

MANUAL = Path(__file__).parents[2] / "docs/reference/workflows.md"
BROKEN = """\
v: 2
name: broken
schemas: {Any: {}}
output: {schemaId: Any}
root:
  node: chain
  steps:
    - {node: agent, label: a, instructions: Go., out: Anny}
    - {node: code, label: b, code: s => 1}
"""


def write_first_example(folder):
    example = re.search(r"```yaml\n(.*?)```", MANUAL.read_text(), re.S)[1]
    write_files(folder, {"w.yaml": example, "in.yaml": "note: The site is down"})


def test_the_manuals_example_waits_and_is_approved(rig):
    write_first_example(rig.folder)
    rig.server.script(judged(urgent=0.9), call("submit", value={"reply": "On it."}))
    waiting = rig.json("workflow", "run", "w.yaml", "--input", "in.yaml", *rig.flags, status=3)
    assert waiting["waiting"][0]["summary"] == "Urgent: The site is down"
    done = rig.json("runs", "approve", waiting["run_id"])
    assert (done["output"], done["digest"]) == ({"reply": "On it."}, waiting["digest"])
    assert done["calls"] == {"agent": 1, "judge": 1, "tool": 0}


def test_the_output_goes_to_stdout_and_the_steps_to_stderr(rig):
    document = flow(shell("true", "first"), python("lambda s: {'n': 1}", "second"), path="second")
    write_files(rig.folder, {"w.json": json.dumps(document)})
    done = rig.cli("workflow", "run", "w.json", "--allow-code", "--allow-shell")
    assert (done.returncode, json.loads(done.stdout)) == (0, {"n": 1})
    assert done.stderr.index("first") < done.stderr.index("second")


def test_a_rubric_is_read_from_a_file_and_jsonl_ends_with_the_result(rig):
    document = json.dumps(flow(agent(sopSection="Tone"), path="draft.text"))
    write_files(rig.folder, {"w.json": document, "r.md": "## Tone\nBe kind."})
    rig.server.script(call("submit", value={"text": "Hi"}))
    done = rig.cli("workflow", "run", "w.json", "--rubric", "r.md", "--jsonl", *rig.flags)
    *events, last = map(json.loads, done.stdout.splitlines())
    assert "step.started" in [event["type"] for event in events]
    assert last.get("data", last)["output"] == "Hi"
    assert "Be kind." in rig.sent()


def test_a_failed_run_exits_1_and_names_its_step(rig):
    write_files(rig.folder, {"w.json": json.dumps(flow(shell("exit 7")))})
    error = rig.json("workflow", "run", "w.json", "--allow-shell", status=1)["error"]
    assert (error["code"], error["step"]) == ("call_failed", "/root/steps/0")


@pytest.mark.slow
def test_check_and_run_list_every_problem_with_its_line(rig):
    write_files(rig.folder, {"w.yaml": BROKEN})
    checked, ran = rig.cli("workflow", "check", "w.yaml"), rig.cli("workflow", "run", "w.yaml")
    assert (checked.returncode, ran.returncode, ran.stdout) == (2, 2, "")
    assert re.findall(r"^w.yaml:(\d+): ", checked.stdout, re.M) == ["8", "9"]
    assert "Did you mean 'Any'?" in checked.stdout
    assert checked.stdout in ran.stderr
    error = rig.json("workflow", "run", "w.yaml", status=2)["error"]
    assert (error["code"], len(error["problems"])) == ("workflow_invalid", 2)


def test_a_bad_input_exits_2_before_the_model_is_asked_for(rig):
    write_first_example(rig.folder)
    assert rig.json("workflow", "run", "w.yaml", status=2)["error"]["code"] == "input_invalid"


def test_a_workflow_can_come_through_a_pipe(rig):
    done = rig.cli("workflow", "run", "/dev/stdin", stdin=json.dumps(flow()))
    assert (done.returncode, json.loads(done.stdout)) == (0, {})


def test_a_sound_workflow_is_checked_and_drawn(rig):
    write_first_example(rig.folder)
    with open(rig.folder / "w.yaml", "a") as file:
        file.write("\nbudget: {usd: 1}\n")
    checked = rig.json("workflow", "check", "w.yaml")
    assert (checked["valid"], checked["problems"]) == (True, [])
    assert re.fullmatch(r"Line \d+: 'budget' has no effect.*--max-cost.*", *checked["warnings"])
    assert re.search("rate.*gate.*write", rig.cli("workflow", "graph", "w.yaml").stdout, re.S)
    assert rig.cli("workflow", "graph", "w.yaml", "--mermaid").stdout.startswith("flowchart")
