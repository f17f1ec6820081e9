"""The generative nodes, with skills, `verify` and rubrics."""

import pytest

from skillyard import SkillyardError
from skillyard.testing import ScriptedModel, call
from tests.support.rig import write_skill
from tests.workflows.building import Judge, agent, failure, flow, node, output, run, submit

REPORT = "# Findings\n\nThere is more than enough here to be a report."
RUBRIC = "# Rules\n## Tone\nBe kind.\n## Facts\nCite sources.\n"
CHECKS = {
    "type": "object",
    "properties": {
        "text": {"type": "boolean", "description": "Is the text true?"},
        "polite": {"type": "boolean", "description": "Is it polite?"},
    },
}


def said(request):
    return "\n".join(message.text for message in request.messages)


def offered(request):
    return {spec.name for spec in request.tools}


@pytest.mark.parametrize("kind", ["agent", "decide", "extract"])
def test_an_agent_writes_what_it_submits_under_its_label(kind):
    step = agent(None, kind, effort="low", thinking="low", tier="fast")
    assert output(flow(step), model=ScriptedModel(submit(text="Hi"))) == {kind: {"text": "Hi"}}


def test_an_agent_sees_its_state_or_else_all_and_no_other_agents_history():
    model = ScriptedModel(submit(text="one"), submit(text="two"))
    steps = agent("a", instructions="First {note}."), agent("b", state={"only": "{note}"})
    output(flow(*steps), {"note": "shown", "other": "withheld"}, model=model)
    first, second = map(said, model.requests)
    assert "First {note}." in first
    assert '{"note":"shown","other":"withheld"}' in first
    assert '{"only":"shown"}' in second
    assert "withheld" not in second
    assert "First" not in second


def test_undeclared_keys_are_dropped_at_any_depth():
    items = {"type": "array", "items": {"$ref": "#/definitions/Reply"}}
    schemas = {"Many": {"properties": {"all": items}, "additionalProperties": False}}
    model = ScriptedModel(submit(all=[{"text": "a", "mood": 1}], extra=2))
    document = flow(agent(out="Many"), schemas=schemas, path="draft")
    assert output(document, model=model) == {"all": [{"text": "a"}]}


@pytest.mark.parametrize(
    "part",
    [
        {"$ref": "#/$defs/Own"},
        {"$ref": "#/definitions/Outer/properties/Reply"},
        {"anyOf": [{"$ref": "#/$defs/Own"}, {"type": "null"}]},
    ],
)
def test_a_key_declared_behind_a_reference_is_kept(part):
    own = {"properties": {"kept": {}}}
    schemas = {
        "Outer": {"properties": {"Reply": own}},
        "Out": {
            "$defs": {"Own": own},
            "properties": {"a": part, "b": {"$ref": "#/definitions/Reply"}},
        },
    }
    document = flow(agent(out="Out"), schemas=schemas, path="draft.a")
    assert output(document, model=ScriptedModel(submit(a={"kept": 1, "extra": 2}))) == {"kept": 1}


def test_an_agent_has_three_submissions():
    bad = submit(text=1)
    assert output(flow(agent()), model=ScriptedModel(bad, bad, submit(text="ok")))
    assert failure(flow(agent()), model=ScriptedModel(bad, bad, bad)).code == "output_invalid"


def test_an_agent_has_eight_turns():
    model = ScriptedModel(*(call("echo", value=number) for number in range(9)))
    error = failure(flow(agent()), model=model)
    assert (error.code, error.reason, len(model.requests)) == ("limit", "agent_rounds", 8)


def tools_for(step, **host):
    model = ScriptedModel(submit(text="ok"))
    output(flow(step), model=model, **host)
    return offered(model.requests[0])


def test_an_agent_gets_the_tools_that_it_lists():
    assert tools_for(agent(tools=[])) == {"submit"}
    assert tools_for(agent(tools=["echo"])) == {"echo", "submit"}


def test_an_agent_that_lists_no_tools_gets_all_that_are_allowed():
    assert {"echo", "read_file", "bash"} <= tools_for(agent())
    assert "bash" not in tools_for(agent(), disable_tools=["bash"])


def test_a_skill_is_disclosed_to_each_agent_on_its_own(tmp_path):
    write_skill(tmp_path, "notes", "Write tersely.", {"more.md": "Even terser."})
    read = call("skill_read_resource", skill_id="notes", resource_ref="more.md")
    model = ScriptedModel(*[read, submit(text="ok")] * 3)
    steps = agent("a", skills=["notes"]), agent("b"), agent("c", skills=["notes"])
    result = run(flow(*steps), model=model, skill_dirs=[tmp_path])
    heard = [said(request) for request in model.requests[1::2]]
    assert [("Write tersely." in text, "Even terser." in text) for text in heard] == [
        (True, True),
        (False, False),
        (True, True),
    ]
    assert [skill.name for skill in result.skills] == ["notes"]
    assert result.calls == {"agent": 3, "judge": 0, "tool": 3}


@pytest.mark.parametrize("step", [node("report"), node("artifact", type="markdown")])
def test_a_report_is_forty_characters_or_more(step):
    model = ScriptedModel(submit(report_markdown="Short."), submit(report_markdown=REPORT))
    document = flow(step | {"instructions": "Sum up."})
    assert output(document, model=model) == {"report_markdown": REPORT}


def verified(**verify):
    return flow(agent(verify={"out": "Checks", **verify}), schemas={"Checks": CHECKS})


def test_a_rejection_goes_back_to_the_same_agent():
    model = ScriptedModel(submit(text="Go away"), submit(text="Thanks"))
    judge = Judge({"text": True, "polite": 0.4}, {"text": True, "polite": 0.5})
    result = run(verified(state={"about": "{note}"}), {"note": "n"}, model=model, judge=judge)
    assert result.output["draft"] == {"text": "Thanks"}
    assert [each["failed"] for each in result.output["draft$verify"]["verdicts"]] == [
        ["polite"],
        [],
    ]
    assert judge.asked[0][0] == {"about": "n", "submission": {"text": "Go away"}}
    assert "Draft a reply." in said(model.requests[1])
    assert "Is it polite?" in said(model.requests[1])
    assert result.calls == {"agent": 1, "judge": 2, "tool": 0}


def test_the_state_of_verify_can_read_the_submission():
    model, judge = ScriptedModel(submit(text="Hi")), Judge({"text": True, "polite": True})
    output(
        verified(state={"a": "{submission.text}", "b": "{draft.text}"}), model=model, judge=judge
    )
    assert judge.asked[0][0] == {"a": "Hi", "b": "Hi", "submission": {"text": "Hi"}}


@pytest.mark.parametrize(
    ("text", "yes", "more", "status"),
    [
        ("filled", 0.3, {}, "completed"),
        ("filled", 0.29, {}, "failed"),
        ("filled", 0.7, {"override": {"below": 0.8}}, "failed"),
        ("", 0.4, {}, "completed"),
    ],
)
def test_a_filled_field_falls_only_below_the_override(text, yes, more, status):
    model, judge = ScriptedModel(submit(text=text)), Judge({"text": yes, "polite": True})
    assert run(verified(maxDrives=1, **more), model=model, judge=judge).status == status


def test_four_drives_are_not_cut_short_by_the_three_submissions():
    model = ScriptedModel(*(submit(text=text) for text in "abcd"))
    judge = Judge(*({"text": True, "polite": polite} for polite in (False, False, False, True)))
    assert output(verified(maxDrives=4), model=model, judge=judge)["draft"] == {"text": "d"}


def test_an_agent_is_given_the_sections_that_it_names():
    model = ScriptedModel(submit(text="ok"))
    output(flow(agent(sopSection="Tone")), model=model, rubric=RUBRIC)
    assert "## Tone\nBe kind." in said(model.requests[0])
    assert "Cite" not in said(model.requests[0])


@pytest.mark.parametrize(
    ("section", "host", "code"),
    [
        ("Style", {"rubric": RUBRIC}, "unknown_section"),
        ("Tone", {}, "rubric_missing"),
        ("Tone", {"rubric": RUBRIC, "rubric_sections": ["Tone", "Facts"]}, "section_required"),
    ],
)
def test_a_section_that_is_missing_or_left_out_is_refused(section, host, code):
    with pytest.raises(SkillyardError) as refusal:
        run(flow(agent(sopSection=section)), **host)
    assert [problem.code for problem in refusal.value.failure.problems] == [code]


def test_a_judge_stays_allowed_under_required_sections():
    document = flow(node("judge", "r", state={"a": 1}, out="Rating"), path="r")
    host = {"rubric": RUBRIC, "rubric_sections": ["Tone"], "judge": Judge({"urgent": True})}
    assert output(document, **host) == {"urgent": True}
