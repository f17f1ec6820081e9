"""`ask_user`, through the library."""

import asyncio
import json

import pytest

from skillyard import SkillyardError, Worker
from skillyard.core.clock import now_ms
from tests.support.model_server import call, calls, say
from tests.support.rig import bash
from tests.workflows.building import flow, use

WHICH = call("ask_user", question="Which format?", options=["PDF", "HTML"])
ON = {"questions": True}


def told(rig):
    return rig.server.requests[-1]["messages"][-1]["content"]


def test_a_question_waits_until_another_skillyard_answers_it(rig):
    waiting = rig.run(WHICH, settings=ON)
    [request] = waiting.waiting
    assert (request.reason, request.question) == ("question", "Which format?")
    assert request.options == ("PDF", "HTML")
    with rig.yard() as yard:
        assert yard.runs.resume(waiting.run_id).waiting == [request]
        assert yard.runs.answer(waiting.run_id, " A poem\n", by="ada").output == "Done."
        [given] = (e.data for e in yard.runs.events(waiting.run_id) if e.type == "request.answered")
        with pytest.raises(SkillyardError, match="not waiting"):
            yard.runs.answer(waiting.run_id, "PDF")
    assert (told(rig), given.value, given.by) == ("A poem", "A poem", "ada")


def test_questions_of_one_reply_come_one_at_a_time_and_may_be_declined(rig):
    same = ("ask_user", {"question": "Which?"})
    result = rig.run(calls(same, same), settings=ON)
    with rig.yard() as yard:
        assert yard.runs.answer(result.run_id, "This").status == "waiting"
        assert yard.runs.deny(result.run_id, "No idea.").output == "Done."
    assert told(rig).endswith("say what you assumed. No idea.")


def test_an_answer_that_does_not_fit_is_refused_and_the_run_still_waits(rig):
    run_id = rig.run(WHICH, settings=ON).run_id
    with rig.yard() as yard:
        for attempt, fix in [
            (lambda: yard.runs.approve(run_id), "Use `answer`"),
            (lambda: yard.runs.answer(run_id, " \n"), "has no text"),
            (lambda: yard.runs.answer(run_id, 2), "has no text"),
            (lambda: yard.runs.answer(run_id, "é" * 20_000), "longer than 32 KiB"),
        ]:
            with pytest.raises(SkillyardError, match=fix):
                attempt()
        assert yard.runs.answer(run_id, "PDF").status == "completed"
        approval = rig.run(bash("true"), settings={"ask": ["bash"]})
        with pytest.raises(SkillyardError, match="Use `approve` or `deny`"):
            yard.runs.answer(approval.run_id, "yes")


def test_a_question_past_its_limits_is_an_error_for_the_model(rig):
    bad = [{"question": " \n"}, {"question": "x" * 4001}]
    bad += [{"question": "?", "options": each} for each in (["a"] * 21, ["x" * 301], [""])]
    assert rig.run(calls(*(("ask_user", each) for each in bad)), settings=ON).output == "Done."
    assert [result.is_error for result in rig.results] == [True] * 5


def test_secrets_are_redacted_in_the_question_and_the_answer(rig, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", secret := "s3cret-value-123")
    asked = call("ask_user", question=f"Is {secret} right?", options=[secret])
    result = rig.run(asked, settings=ON | {"secrets": ["CRM_TOKEN"]})
    with rig.yard() as yard:
        assert yard.runs.answer(result.run_id, f"Use {secret}").output == "Done."
        assert secret not in repr([result, yard.runs.events(result.run_id), told(rig)])
    assert told(rig).startswith("Use ")


def test_with_nobody_there_the_model_is_told_to_choose(rig):
    assert rig.run(WHICH).output == "Done."
    first = rig.server.requests[0]
    assert "ask_user" not in json.dumps(first["tools"])
    assert "what you assumed" in json.dumps(first["messages"])
    assert "what you assumed" in told(rig)


def test_a_toolbox_never_waits(rig):
    with rig.yard(**ON) as yard:
        assert "what you assumed" in yard.toolbox().call("ask_user", {"question": "Which?"})


def test_a_schedule_does_not_inherit_questions(rig):
    rig.server.script(WHICH, say("Assumed."))
    with rig.yard(**ON) as yard:
        yard.schedules.add("Go.", at="in 1h")
        asyncio.run(Worker(yard, clock=lambda: now_ms() + 7_200_000).drain())
        assert [run.status for run in yard.runs.list()] == ["completed"]


def test_a_workflow_gets_the_answer_as_the_value_of_its_call(rig):
    document = flow(use("ask_user", "format", args={"question": "Which?"}), path="format")
    with rig.yard(**ON) as yard:
        waiting = yard.workflows.run(document, {})
        assert yard.runs.answer(waiting.run_id, "PDF").output == "PDF"
