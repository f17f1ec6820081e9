"""`delegate`, and skills with `context: fork`."""

import asyncio
import itertools

import pytest

from skillyard import Skillyard, SkillyardError, tool
from skillyard.core.messages import AssistantMessage, ToolCall, ToolResult, Usage, UserMessage
from skillyard.core.timeline import describe, nested
from skillyard.testing import call
from tests.support import model_server
from tests.support.rig import delivered
from tests.workflows.building import agent, flow, node, submit, use

WRITE = call("write_file", path="a.txt", text="A")
FORK = "context: fork\n"


def delegate(task, *skills):
    return call("delegate", task=task, skills=skills)


def load(name):
    return call("skill_read_instructions", skill_id=name)


class Team:
    """A model with a script for each task, which it picks by a word of the latest prompt."""

    name = "team"

    def __init__(self, **scripts):
        self.scripts, self.requests = scripts, {task: [] for task in scripts}
        self.at_work = self.most_at_work = 0
        self.ids = itertools.count()

    async def respond(self, request, on_text):
        messages = request.messages
        at = max(n for n, each in enumerate(messages) if isinstance(each, UserMessage))
        prompt = messages[at].text
        is_child = "You are a subagent" in prompt and "fork" in self.scripts
        task = "fork" if is_child else max(self.scripts, key=prompt.rfind)
        self.requests[task].append(request)
        self.at_work += 1
        self.most_at_work = max(self.most_at_work, self.at_work)
        try:
            reply = self.scripts[task][sum(isinstance(m, AssistantMessage) for m in messages[at:])]
            reply = await reply() if callable(reply) else reply
        finally:
            self.at_work -= 1
        if isinstance(reply, str):
            on_text(reply)
            return AssistantMessage(reply, usage=Usage(10, 5))
        made = reply if isinstance(reply, list) else [reply]
        calls = tuple(ToolCall(f"c{next(self.ids)}", c.name, c.arguments) for c in made)
        return AssistantMessage(calls=calls, usage=Usage(10, 5))

    def seen(self, task, number=-1):
        return "\n".join(message.text for message in self.requests[task][number].messages)

    def results(self, task):
        return [m for m in self.requests[task][-1].messages if isinstance(m, ToolResult)]

    def tools(self, task):
        return {spec.name for spec in self.requests[task][0].tools}


@pytest.fixture
def yard_for(rig):
    yards = []

    def make(model, **settings):
        yards.append(Skillyard(model, skill_dirs=[rig.skills], **settings))
        return yards[-1]

    yield make
    for yard in yards:
        yard.close()


def slowly(reply, seconds=0.05):
    return lambda: asyncio.sleep(seconds, reply)


def meeting(count):
    """A reply that is given only once `count` agents wait for it."""
    barrier = asyncio.Barrier(count)

    async def reply():
        await asyncio.wait_for(barrier.wait(), 20)
        return await asyncio.sleep(0.05, "Met.")

    return reply


def test_a_subagent_starts_afresh_in_the_same_workspace_and_only_its_answer_comes_back(yard_for):
    read = call("read_file", path="a.txt")
    team = Team(BOSS=[[delegate("WRITER"), read], "Done."], WRITER=[WRITE, "Written."])
    events = []
    result = yard_for(team).run("BOSS", on_event=events.append)
    assert (result.output, delivered(result)) == ("Done.", {"a.txt": "A"})
    assert "BOSS" not in team.seen("WRITER")
    answer, text = team.results("BOSS")
    assert (answer.text, text.is_error) == ("Written.", False)
    assert team.tools("BOSS") - team.tools("WRITER") == {"delegate"}
    assert result.usage == Usage(40, 20)
    assert [event.data.text for event in events if event.type == "text"] == ["Done."]
    assert {event.step for event in events} == {None, "1.1/subagent"}


def test_what_a_subagent_loads_or_says_reaches_neither_its_parent_nor_the_next_turn(rig, yard_for):
    for name in ("notes", "other"):
        rig.skill(name, f"How to do {name}.", files={"more.md": "More."})
    more, other = (
        call("skill_read_resource", skill_id=name, resource_ref="more.md")
        for name in ("notes", "other")
    )
    team = Team(
        BOSS=[load("other"), delegate("READER", "notes"), more, "Done."],
        READER=[[more, other], "Read."],
        LATER=[more, "Done."],
    )
    yard = yard_for(team)
    result = yard.run("BOSS")
    yard.run("LATER", session=result.session_id)
    assert "How to do notes." in team.seen("READER", 0)
    assert [each.is_error for each in team.results("READER")] == [False, True]
    assert team.seen("LATER").count("The skill 'notes' is not loaded") == 2
    assert "How to do notes." not in team.seen("LATER") and "More." not in team.seen("LATER")
    assert [skill.name for skill in result.skills] == ["other", "notes"]


def test_several_run_side_by_side_within_concurrency(yard_for):
    team = Team(BOSS=[[delegate("CHILD")] * 6, "Done."], CHILD=[meeting(3)])
    yard_for(team, limits={"concurrency": 3}).run("BOSS")
    assert ([each.text for each in team.results("BOSS")], team.most_at_work) == (["Met."] * 6, 3)


@pytest.mark.parametrize(("steps", "concurrency"), [(1, 1), (3, 2), (1, 2)])
def test_a_workflows_steps_and_their_subagents_share_its_slots(yard_for, steps, concurrency):
    child = meeting(concurrency) if steps == 1 else slowly("Met.")
    team = Team(STEP=[[delegate("CHILD")] * 2, submit(text="Hi")], CHILD=[child])
    branches = [agent(f"a{n}", instructions="STEP") for n in range(steps)]
    document = flow(node("parallel", branches=branches) if steps > 1 else branches[0])
    result = yard_for(team, limits={"concurrency": concurrency}).workflows.run(document, {})
    assert (result.status, team.most_at_work) == ("completed", concurrency)
    assert [each.text for each in team.results("STEP")] == ["Met."] * 2
    assert (result.calls["agent"], result.calls["tool"]) == (steps, 2 * steps)


@pytest.mark.parametrize(
    ("limits", "requests"), [({"rounds": 5}, 5), ({"tokens": 45}, 3), ({"disclosed_bytes": 1}, 2)]
)
def test_subagents_spend_the_one_budget(yard_for, limits, requests):
    team = Team(BOSS=[delegate("LOOP"), "Done."], LOOP=[call("list_files")] * 9)
    result = yard_for(team, limits=limits).run("BOSS")
    assert result.status == "failed" and f"({next(iter(limits))})" in result.error.message
    assert sum(map(len, team.requests.values())) == requests


def test_the_budget_of_calls_holds_for_subagents_at_once_and_across_a_wait(yard_for):
    done = []

    @tool
    def tick() -> int:
        done.append(1)
        return len(done)

    loop = [call("tick"), WRITE, *[call("tick")] * 9]
    team = Team(BOSS=[[delegate("LOOP")] * 2, "Done."], LOOP=loop)
    yard = yard_for(team, tools=[tick], ask=["write_file"], limits={"tool_calls": 9})
    result = yard.run("BOSS")
    while result.waiting:
        result = yard.runs.approve(result.run_id, request_id=result.waiting[0].request_id)
    assert len(done) == 9 - 2 - 2
    assert all("(tool_calls)" in each.text for each in team.results("BOSS"))


def test_the_runs_time_ends_its_subagents(yard_for):
    team = Team(BOSS=[delegate("SLOW"), "Done."], SLOW=[slowly("Late.", 60)])
    result = yard_for(team, limits={"run_seconds": 0.3}).run("BOSS")
    assert "(run_seconds)" in result.error.message and team.at_work == 0


def test_a_subagents_failure_is_an_error_result_and_the_others_go_on(yard_for):
    async def fail():
        raise SkillyardError("model_failed", "The server is down.")

    tasks = [delegate("BAD"), delegate("GOOD"), delegate(" "), delegate("GOOD", "nope")]
    team = Team(BOSS=[tasks, "Done."], BAD=[fail], GOOD=["Fine."])
    result = yard_for(team).run("BOSS")
    assert (result.output, result.warnings) == ("Done.", ["A subagent failed. The server is down."])
    bad, good, empty, unknown = team.results("BOSS")
    assert [each.is_error for each in (bad, good, empty, unknown)] == [True, False, True, True]
    assert "The server is down." in bad.text
    assert "empty" in empty.text and "nope" in unknown.text


def test_a_subagents_approval_and_question_reach_the_user_and_it_goes_on_from_there(yard_for):
    team = Team(
        BOSS=[[delegate("WRITER"), delegate("ASKER")], "Done."],
        WRITER=[call("list_files"), WRITE, "Written."],
        ASKER=[call("ask_user", question="Which?"), "Asked."],
    )
    settings = {"ask": ["write_file"], "questions": True}
    result = yard_for(team, **settings).run("BOSS")
    waits = {each.reason: each for each in result.waiting}
    assert (waits["approval"].arguments["path"], waits["question"].question) == ("a.txt", "Which?")
    runs = yard_for(team, **settings).runs
    assert runs.approve(result.run_id, request_id=waits["approval"].request_id).status == "waiting"
    result = runs.answer(result.run_id, "Blue.")
    assert (result.output, delivered(result)) == ("Done.", {"a.txt": "A"})
    assert team.results("ASKER")[0].text == "Blue."
    assert [len(each) for each in team.requests.values()] == [2, 3, 2]


def test_a_subagent_can_do_nothing_that_its_parent_may_not(rig, yard_for):
    rig.skill("notes", "How to do notes.")
    rig.bot(tools=["delegate", "read_file"])

    def no_writes(made):
        return "deny" if made.name == "write_file" else "allow"

    def run(yard):
        return yard.run("BOSS")

    def as_a_step(yard):
        step = agent(instructions="BOSS", tools=["delegate", "read_file"])
        return yard.workflows.run(flow(step), {})

    for settings, start, last in [
        ({"read_only": True}, run, "Done."),
        ({"disable_tools": ["write_file"]}, run, "Done."),
        ({"authorize": no_writes}, run, "Done."),
        ({}, lambda yard: yard.run("BOSS", bot="ada"), "Done."),
        ({}, as_a_step, submit(text="Hi")),
    ]:
        team = Team(BOSS=[delegate("CHILD"), last], CHILD=[[WRITE, delegate("CHILD")], "Tried."])
        result = start(yard_for(team, **settings))
        assert (result.status, result.artifacts) == ("completed", [])
        assert [each.is_error for each in team.results("CHILD")] == [True, True]
        assert team.tools("CHILD") == team.tools("BOSS") - {"delegate", "submit"}


@pytest.mark.parametrize(
    ("settings", "front"),
    [
        ({"disable_tools": ["skill_read_instructions"]}, ""),
        ({"authorize": lambda made: "allow" if made.name == "delegate" else "deny"}, ""),
        ({}, "disable-model-invocation: true\n"),
    ],
)
def test_a_subagent_gets_no_skill_that_its_parent_could_not_load(rig, yard_for, settings, front):
    rig.skill("notes", front=front)
    team = Team(BOSS=[delegate("CHILD", "notes"), "Done."], CHILD=["Read."])
    assert yard_for(team, **settings).run("BOSS").skills == []
    assert team.results("BOSS")[0].is_error and not team.requests["CHILD"]


def test_it_is_not_offered_in_a_toolbox_or_to_a_step_that_lists_other_tools(yard_for):
    team = Team(STEP=[submit(text="Hi")])
    yard = yard_for(team)
    yard.workflows.run(flow(agent(instructions="STEP", tools=["read_file"])), {})
    assert team.tools("STEP") == {"read_file", "submit"}
    assert "delegate" not in str(yard.toolbox().definitions("openai"))
    assert "There is no tool 'delegate'" in yard.toolbox().call("delegate", {"task": "Go."})


def test_a_workflow_cannot_call_it_without_an_agent(yard_for):
    with pytest.raises(SkillyardError, match="delegate"):
        yard_for(Team()).workflows.run(flow(use("delegate", "answer", args={"task": "Go."})), {})


def test_a_hosts_tool_of_the_same_name_wins(rig, yard_for):
    @tool
    def delegate(task: str) -> str:
        return "Mine."

    rig.skill("deep", "Dig.", front=FORK)
    team = Team(BOSS=[[call("delegate", task="Go."), load("deep")], "Done."])
    yard_for(team, tools=[delegate]).run("BOSS")
    assert [each.text for each in team.results("BOSS")] == ["Mine.", "Dig."]


@pytest.mark.parametrize("by_user", [False, True])
def test_a_skill_that_forks_runs_in_a_subagent_whoever_chose_it(rig, yard_for, by_user):
    rig.skill("deep", "Dig into $ARGUMENTS", front=FORK)
    team = Team(BOSS=["Done."] if by_user else [load("deep"), "Done."], fork=[WRITE, "Found it."])
    yard = yard_for(team, ask=["write_file"])
    waiting = yard.run("BOSS", skills=["deep"] * by_user)
    result = yard.runs.approve(waiting.run_id)
    assert (result.output, [skill.name for skill in result.skills]) == ("Done.", ["deep"])
    assert "Dig into BOSS" in team.seen("fork") and len(team.requests["fork"]) == 2
    assert "Found it." in team.seen("BOSS") and "Dig into" not in team.seen("BOSS")


def test_a_fork_passes_the_gate_as_a_call_of_delegate(rig, yard_for):
    rig.skill("deep", front=FORK)
    [request] = yard_for(Team(BOSS=[load("deep")]), ask=["delegate"]).run("BOSS").waiting
    assert (request.tool, request.arguments) == ("delegate", {"task": "BOSS", "skills": ["deep"]})


def test_a_skill_that_forks_is_loaded_in_place_where_no_subagent_is_made(rig, yard_for):
    rig.skill("deep", "Dig.", front=FORK)
    team = Team(BOSS=[load("deep"), "Done."], STEP=[submit(text="Hi")])
    yard_for(team, disable_tools=["delegate"]).run("BOSS")
    yard = yard_for(team)
    yard.workflows.run(flow(agent(instructions="STEP", skills=["deep"])), {})
    assert team.results("BOSS")[0].text == "Dig." and "Dig." in team.seen("STEP")
    assert yard.toolbox().call("skill_read_instructions", {"skill_id": "deep"}) == "Dig."


def test_the_timeline_has_each_subagents_steps_under_its_call(yard_for):
    team = Team(
        BOSS=[[delegate("ONE"), delegate("TWO")], "Done."],
        ONE=[slowly(call("list_files")), "First."],
        TWO=[WRITE, "Second."],
    )
    yard = yard_for(team)
    events = yard.runs.events(yard.run("BOSS").run_id)
    lines = [(indent, *said) for indent, event in nested(events) if (said := describe(event.data))]
    assert [indent + text for indent, label, text in lines if label == "call"] == [
        "delegate ONE []",
        "│ list_files",
        "delegate TWO []",
        "│ write_file a.txt A",
    ]
    assert lines[lines.index(("", "call", "delegate TWO []")) - 1] == ("│ ", "result", "First.")


def test_the_terminal_sets_a_subagents_calls_in_and_never_shows_its_text(rig):
    say, make = model_server.say, model_server.call
    rig.server.script(
        make("delegate", task="Look."), make("list_files"), say("Aside."), say("Done.")
    )
    done = rig.cli("run", "Go.", *rig.flags)
    assert done.stdout == "Done.\n" and "Aside." not in done.stderr
    assert "• delegate Look.\n  1 │ • list_files\n" in done.stderr
    with rig.yard() as yard:
        assert "│ call     list_files" in rig.cli("runs", "show", yard.runs.list()[0].run_id).stdout
