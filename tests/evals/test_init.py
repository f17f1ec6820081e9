"""`eval init` adds cases, from a model's draft or from a run, and loses none."""

import json
from pathlib import Path

import pytest

from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits
from skillyard.evals.cases.find import read_cases
from tests.support.model_server import call, error, say
from tests.support.rig import bash

DRAFT = {
    "cases": [{"prompt": "Add 3 and 4.", "expected_output": "7", "assertions": ["Says 7"]}],
    "should_trigger": ["Total these."],
    "should_not_trigger": ["Write a poem."],
}
MINE = {"id": 4, "prompt": "Größe?", "expected_output": "1", "owner": "me"}


def answer(body):
    is_judge = '"submit"' in json.dumps(body.get("tools"))
    return call("submit", value={"evidence": '"7"', "passed": True}) if is_judge else say("7")


def cases_of(rig):
    return read_cases(rig.skills / "sums", "sums", Limits()).cases


def init(rig, name="sums", **options):
    rig.server.script(call("submit", value=DRAFT))
    with rig.yard() as yard:
        return yard.evals.init(name, **options)


def test_drafts_are_marked_as_far_as_the_result(rig):
    rig.skill("sums", "Carry the one.")
    rig.server.script(call("submit", value=DRAFT))
    assert len(rig.json("eval", "init", "sums", *rig.flags)["cases"]) == 3
    assert "Carry the one." in rig.sent()
    assert [case.should_trigger for case in cases_of(rig)] == [None, True, False]
    with rig.yard() as yard:
        rig.server.script(*[answer] * 20)
        result = yard.evals.run("sums", attempts=1)
    assert result.errors == 0
    assert [case.model_written for case in result.cases] == [True] * 3


@pytest.mark.parametrize("before", [{"evals": [MINE]}, {"cases": [MINE]}, [MINE], MINE])
def test_cases_that_are_there_stay(rig, before):
    rig.skill("sums", files={"evals/evals.json": json.dumps(before)})
    added = init(rig)
    assert init(rig).cases == []
    assert '"owner": "me"' in Path(added.path).read_text()
    marks = [(case.id, case.model_written) for case in cases_of(rig)]
    assert marks == [("4", False), ("5", True), ("6", True), ("7", True)]


def test_a_broken_file_is_left_alone_and_no_model_is_asked(rig):
    rig.skill("sums", files={"evals/evals.json": "[{"})
    with pytest.raises(SkillyardError, match="line 1"):
        init(rig)
    assert (rig.skills / "sums/evals/evals.json").read_text() == "[{"
    assert rig.server.requests == []


def test_a_failed_draft_writes_nothing(rig):
    rig.skill("sums")
    rig.server.script(*[error(400)] * 10)
    with rig.yard() as yard, pytest.raises(SkillyardError, match="No cases were drafted"):
        yard.evals.init("sums")
    assert not (rig.skills / "sums/evals").exists()


def test_a_bundled_skill_gets_its_cases_elsewhere(rig):
    rig.settings["skill_dirs"] = None
    with pytest.raises(SkillyardError, match="--cases"):
        init(rig, "csv-report")
    assert init(rig, "csv-report", cases=rig.folder / "mine").path.endswith("mine/evals.json")


def test_a_run_becomes_a_case_with_its_inputs_and_without_its_secrets(rig, monkeypatch):
    monkeypatch.setenv("TOKEN", secret := "s3cret-value-of-a-token")
    rig.skill("sums")
    (data := rig.folder / "a.csv").write_text("3,4")
    (keys := rig.folder / "keys.txt").write_text(secret)
    replies = bash("echo 7 > sum.txt; touch scratch"), say("It is 7.")
    prompt = f"Sum a.csv into sum.txt. {secret}"
    rig.settings["secrets"] = ["TOKEN"]
    run = rig.run(*replies, prompt=prompt, files=[data, keys])
    data.unlink()
    asked = len(rig.server.requests)

    added = init(rig, from_run=run.run_id)
    [case] = cases_of(rig)
    assert case.prompt.startswith("Sum a.csv into sum.txt. [redacted TOKEN")
    assert {name: Path(path).read_text() for name, path in case.files.items()} == {"a.csv": "3,4"}
    assert case.expected_output == "It is 7."
    assert [getattr(check, "path", None) for check in case.checks] == ["sum.txt", None]
    assert added.warnings == ["'keys.txt' is left out: it holds the value of TOKEN."]
    assert not any(secret in p.read_text() for p in rig.skills.rglob("*") if p.is_file())
    assert len(rig.server.requests) == asked
    with pytest.raises(SkillyardError, match="already"):
        init(rig, from_run=run.run_id)


def test_a_case_from_a_run_names_what_else_that_run_was_told(rig):
    rig.skill("sums")
    with rig.yard() as yard:
        session = yard.sessions.create().session_id
        yard.sessions.append(session, "Prices are in euros.")
    run = rig.run(say("Seven."), session=session, system="Spell numbers out.")
    first, second = init(rig, from_run=run.run_id).warnings
    assert "appended messages" in first and "--system" in second
