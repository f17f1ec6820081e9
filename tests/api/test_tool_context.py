"""A tool learns who is calling from Skillyard, wherever it is called, and never from the model."""

import json
from dataclasses import dataclass
from typing import Annotated

import pytest

from skillyard import Scope, Skillyard, SkillyardError, ToolContext, tool
from skillyard.testing import ScriptedModel, call
from tests.workflows.building import agent, flow, use

ADA = Scope(tenant="acme", user="ada")
WHO = call("who")
CALLING = flow(use("who", "got"), path="got")


@pytest.fixture
def seen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return []


def yard_with(seen, *replies, tools=()):
    @tool
    def who(context: ToolContext):
        seen.append((context, (context.workspace / "note.txt").exists()))
        return context.scope.user

    return Skillyard(ScriptedModel(*replies), tools=[who, *tools], skill_dirs=[])


@pytest.mark.parametrize(
    ("replies", "work"),
    [
        pytest.param([WHO, "Done."], lambda y, **given: y.run("Go.", **given), id="turn"),
        pytest.param(
            [call("delegate", task="Ask."), WHO, "Asked.", "Done."],
            lambda y, **given: y.run("Go.", **given),
            id="subagent",
        ),
        pytest.param([], lambda y, **given: y.workflows.run(CALLING, **given), id="call step"),
        pytest.param(
            [WHO, call("submit", value={"text": "Hi"})],
            lambda y, **given: y.workflows.run(flow(agent()), **given),
            id="agent step",
        ),
        pytest.param([], lambda y, **given: y.toolbox(**given).call("who"), id="toolbox"),
    ],
)
def test_a_tool_is_told_its_scope_run_session_and_workspace(seen, tmp_path, replies, work):
    (note := tmp_path / "note.txt").write_text("Hi")
    with yard_with(seen, *replies) as yard:
        work(yard.with_scope(ADA), files=[note])
        [run] = yard.with_scope(ADA).runs.list()
    [(context, has_the_file)] = seen
    assert (context.scope, context.run_id, context.session_id) == (ADA, run.run_id, run.session_id)
    assert has_the_file


def test_a_workflow_that_a_model_wrote_runs_in_its_callers_scope(seen):
    writing = call("run_workflow", workflow=CALLING)
    with (
        yard_with(seen) as host,
        yard_with([], writing, "Done.", tools=[host.workflows.tool()]) as yard,
    ):
        yard.with_scope(ADA).run("Go.")
        assert yard.runs.list() == []
    assert [context.scope for context, _ in seen] == [ADA]


@pytest.mark.parametrize(
    "hint", [ToolContext, "ToolContext", ToolContext | None, Annotated[ToolContext, "who"]]
)
def test_the_model_neither_sees_nor_gives_the_context_however_it_is_declared(seen, hint):
    def orders(caller: hint, year: int = 2026):
        return caller.scope.user

    with Skillyard(tools=[orders], scope=ADA, skill_dirs=[]) as yard:
        toolbox = yard.toolbox()
        [shown] = [each for each in toolbox.definitions("anthropic") if each["name"] == "orders"]
        assert "caller" not in json.dumps(shown)
        forged = toolbox.call("orders", {"caller": {"scope": {"user": "bob"}}})
        assert forged.startswith("Bad arguments") and "orders takes: year." in forged
        assert toolbox.call("orders") == "ada"


@dataclass
class Query:
    context: ToolContext


@pytest.mark.parametrize("hint", [Query, list[ToolContext]])
def test_a_context_inside_what_the_model_gives_is_refused(hint):
    def orders(query: hint): ...

    with pytest.raises(SkillyardError, match="JSON cannot carry a ToolContext"):
        Skillyard(tools=[orders])
