"""What each scope has spent. A scripted reply has 10 tokens in and 5 out, and costs a dollar."""

from datetime import date, datetime, timedelta, timezone

import pytest

from skillyard import Scope, SkillyardError
from skillyard.runtime import billing
from tests.runtime.test_cost import A_DOLLAR_A_CALL, LOOK, UNCOUNTED
from tests.support.model_server import call, say
from tests.support.rig import load
from tests.workflows.building import agent, flow, node

ADA, BOB = Scope(user="ada"), Scope(tenant="a/b", user="bob")
NOON = 1_769_860_800_000  # of 2026-01-31, in UTC
DAY = 86_400_000


@pytest.fixture
def yard(rig):
    rig.settings["prices"] = A_DOLLAR_A_CALL
    with rig.yard() as own:
        yield own


def costs(yard, **asked):
    return {row.key: row.cost_usd for row in yard.usage(**asked).rows}


def test_calls_are_added_up_by_day_model_and_scope_and_a_scope_sees_its_own(rig, yard, monkeypatch):
    rig.server.script(LOOK, *[say("Done.")] * 4)
    monkeypatch.setattr(billing, "now_ms", lambda: NOON)
    yard.with_scope(ADA).run("Go.")
    yard.with_scope(BOB).run("Go.")
    monkeypatch.setattr(billing, "now_ms", lambda: NOON + DAY)
    yard.run("Go.", model="openai-chat:unpriced")
    yard.with_scope(ADA).run("Go.")

    assert [*costs(yard).items()] == [("2026-01-31", 3), ("2026-02-01", None)]
    assert costs(yard, by="model") == {"openai-chat:test": 4, "openai-chat:unpriced": None}
    scopes = [("user=ada", 3), ("tenant=a/b user=bob", 1), ("", None)]
    assert [*costs(yard, by="scope").items()] == scopes
    assert costs(yard.with_scope(ADA), by="scope") == {"user=ada": 3}
    assert costs(yard, by="scope", only_own=True) == {"": None}
    total = yard.usage().total
    assert (total.calls, total.input_tokens, total.output_tokens) == (5, 50, 25)
    assert (total.cost_usd, total.known_cost_usd, total.unpriced_calls) == (None, 4, 1)
    evening = datetime(2026, 1, 31, 20, tzinfo=timezone(timedelta(hours=-8)))
    for since in ("2026-02-01", " 20260201 ", date(2026, 2, 1), evening):
        assert [*costs(yard, since=since)] == ["2026-02-01"]
    assert yard.usage(since="2026-02-02").total.cost_usd == 0


@pytest.mark.parametrize("asked", [{"since": "31/01/2026"}, {"since": ""}, {"by": "cost_usd"}])
def test_a_bad_day_or_grouping_is_refused(yard, asked):
    with pytest.raises(SkillyardError) as raised:
        yard.usage(**asked)
    assert raised.value.bad_input


def test_a_call_goes_to_the_skills_that_its_own_agent_has_loaded(rig, yard):
    for name in ("one", "two", "three"):
        rig.skill(name)
    helper = call("delegate", task="Help.", skills=["three"])
    rig.server.script(load("one"), helper, say("Helped."), load("two"), *[say("Done.")] * 2)
    yard.run("More.", session=yard.run("Go.").session_id)
    assert costs(yard, by="skill") == {"": 1, "one": 4, "two": 2, "three": 1}
    assert yard.usage(by="skill").total.cost_usd == 6


def test_failed_runs_steps_and_a_judges_useless_replies_count_once_each(rig, yard):
    rig.server.script(LOOK, call("submit", value={"text": "Hi"}), say("What?"), say("What?"))
    assert yard.run("Go.", limits={"rounds": 1}).status == "failed"
    steps = agent(), node("judge", "said", state={"a": "b"}, out="Rating")
    result = yard.workflows.run(flow(*steps), {})
    assert (result.error.code, result.usage.cost_usd) == ("judge_failed", 3)
    assert yard.usage().total.cost_usd == 4


def test_a_call_that_the_server_did_not_count_has_an_unknown_cost(rig, yard):
    rig.server.script(LOOK, UNCOUNTED)
    yard.run("Go.")
    said = rig.cli("usage", "--by", "model")
    row = " ".join(said.stdout.splitlines()[1].split())
    assert row == "openai-chat:test 2 10 4 5 $1.00 + unknown"
    assert "The cost of 1 call is unknown" in said.stderr


def test_deleting_and_importing_change_nothing_and_ephemeral_runs_count(rig, yard):
    rig.bot("ada")
    rig.server.script(*[say("Done.")] * 4)
    yard.sessions.delete(yard.run("Go.").session_id)
    yard.run("Go.", bot="ada")
    yard.bots.export("ada", "ada.jsonl")
    yard.bots.remove("ada", delete_data=True)
    yard.bots.import_("ada.jsonl")
    yard.gc()
    assert (len(yard.runs.list()), yard.usage().total.cost_usd) == (1, 2)

    yard.with_scope(ADA).run("Go.", ephemeral=True)
    with yard.ephemeral() as own:
        own.with_scope(BOB).run("Go.")
        assert own.usage().total.cost_usd == 4
    assert costs(yard, by="scope") == {"": 2, "user=ada": 1, "tenant=a/b user=bob": 1}


def test_over_http_a_token_sees_only_its_own_scope(rig, yard, served):
    rig.server.script(LOOK, say("Done."), say("Done."))
    yard.with_scope(ADA).run("Go.")
    yard.run("Go.")
    ada = served.start().client(served.token_for(user="ada"))
    for client, rows in ((ada, [("user=ada", 2)]), (served.api, [("", 1)])):
        report = client.get("/v1/usage?by=scope&since=2020-01-01").json()
        assert [(row["key"], row["cost_usd"]) for row in report["rows"]] == rows
    assert [ada.get(f"/v1/usage?{bad}").status_code for bad in ("by=x", "since=x")] == [400, 400]
