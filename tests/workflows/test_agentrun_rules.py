"""The rules of AgentRun's specification that no other test shows, and our differences from them.

Each row is named for its rule. docs/reference/workflows.md lists the differences.
"""

import pytest

from skillyard.testing import ScriptedModel
from tests.workflows.building import (
    Judge,
    agent,
    chain,
    child,
    escalate,
    failure,
    flow,
    node,
    open_yard,
    output,
    put,
    python,
    run,
    shell,
    submit,
    when,
)

GIVEN = {"crates": [4, 6], "none": [], "blank": " \t", "dock": None, "lane": "sea"}
ASK = {"predicate": "ask", "instructions": "Is it late?"}
REPORT = node("report", instructions="Sum it up.")
TO_CRATES = {"itemsPath": "crates", "describe": "{item}", "instructions": "The heaviest."}
TO_NONE = TO_CRATES | {"itemsPath": "none"}


def rules(**rows):
    """Parametrize a test's `row`, with the rules as ids."""
    return pytest.mark.parametrize("row", rows.values(), ids=rows)


def each(body, as_="all", **fields):
    return node("map", as_, **{"itemsPath": "crates", "body": body} | fields)


def both(*branches):
    return node("parallel", branches=list(branches))


def loop(body, **fields):
    return node("loop", **{"body": body, "until": ASK, "maxIters": 2} | fields)


def route(as_=None, sea=None, **fields):
    bodies = {"sea": sea or put("by", "ship"), "air": put("by", "plane")}
    branches = {name: {"body": body} for name, body in bodies.items()}
    how = {} if "valuePath" in fields else {"state": {"to": "{lane}"}, "instructions": "How?"}
    return node("route", as_, **{"branches": branches} | how | fields)


def sift(**fields):
    return node("sift", "got", **{"itemsPath": "crates", "out": "Rating"} | fields)


def added(*steps, answers=()):
    """Run the steps, and return the keys that they added to `GIVEN`."""
    model, judge = ScriptedModel(submit(text="Aye.")), Judge(*answers)
    state = output(flow(*steps), GIVEN, model=model, judge=judge, allow_code=True)
    assert judge.replies == []
    return {key: value for key, value in state.items() if key not in GIVEN}


@rules(
    an_index_has_no_leading_zero=(put("got", ["{crates.1}", "{crates.01?}"]), {"got": [6, None]}),
    a_path_through_null_is_absent=(put("got", "<{dock.name?}>"), {"got": "<>"}),
    metadata_is_never_read=(
        chain(put("got", 1, metadata={"as": "other", "note": "{gone}"})) | {"metadata": {}},
        {"got": 1},
    ),
    code_may_return_keys_with_a_dollar=(python("lambda s: {'a$verify': 1}"), {"a$verify": 1}),
    what_an_item_writes_stays_in_the_map=(
        each(chain(put("n", "{item_index}"), put("m", "{n}")), resultPath="m"),
        {"all": [0, 1]},
    ),
    an_inner_map_has_its_own_item=(
        each(each(put("n", "{item}"), "inner")),
        {"all": [[4, 6], [4, 6]]},
    ),
    writing_what_was_there_is_no_change=(
        both(python("lambda s: {'lane': 'sea', 'a': 1}"), python("lambda s: {'lane': 'sea'}")),
        {"a": 1},
    ),
    a_route_without_as_writes_nothing=(route(valuePath="lane"), {"by": "ship"}),
    a_branch_sees_its_routes_record=(
        route("way", put("by", "{way.taken}"), valuePath="lane"),
        {"way": {"value": "sea", "taken": "sea", "fallback": False}, "by": "sea"},
    ),
    a_sift_of_nothing_asks_nothing=(
        sift(itemsPath="none"),
        {"got": {"items": [], "kept": [], "values": [], "answers": []}},
    ),
    differs_host_is_an_ordinary_key=(python("lambda s: {'$host': 1}"), {"$host": 1}),
    differs_a_map_takes_what_an_agent_wrote_under_its_label=(
        chain(put("one", [0]), each(agent(None), itemsPath="one")),
        {"one": [0], "all": [{"text": "Aye."}]},
    ),
    differs_a_key_called_state_ends_the_prefix=(
        chain(put("state", {}), put("got", "{state.lane?}")),
        {"state": {}, "got": None},
    ),
)
def test_a_step_writes_just_this(row):
    step, written = row
    assert added(step) == written


UNSURE = {"branch": "air", "gte": 0.5}


@rules(
    at_the_threshold_a_route_is_sure=(
        route(unsure=UNSURE),
        {"branch": {"sea": 0.75, "air": 0.25}},
        "{by}",
        "ship",
    ),
    without_unsure_any_lead_decides=(route(), {"branch": {"sea": 51, "air": 49}}, "{by}", "ship"),
    an_even_chance_is_yes_with_no_confidence=(
        node("judge", "got", state={"all": "{crates}"}, out="Rating"),
        {"urgent": 0.5},
        ["{got.urgent}", "{got$answers.min_confidence}"],
        [True, 0],
    ),
    a_firm_no_has_high_confidence=(
        node("judge", "got", state={"all": "{crates}"}, out="Rating"),
        {"urgent": 0.05},
        ["{got.urgent}", "{got$answers.confidence.urgent}"],
        [False, 0.9],
    ),
    a_sift_keeps_an_even_chance=(
        sift(keep={"path": "urgent"}),
        {"0.urgent": 0.49, "1.urgent": 0.5},
        "{got.items}",
        [6],
    ),
    an_option_with_no_text_is_named_by_its_index=(
        node("pick", "got", **TO_CRATES | {"describe": "{item.name?}"}),
        {"pick": "item_1"},
        "{got.option}",
        "item 1",
    ),
)
def test_a_judges_answer_decides_this(row):
    step, answer, template, value = row
    assert added(step, put("seen", template), answers=[answer])["seen"] == value


def test_a_pick_from_nothing_differs_in_recording_a_certain_none():
    record = added(node("pick", "got", **TO_NONE, allowNone=True))["got$answers"]
    assert (record["answers"]["pick"]["choice"], record["min_confidence"]) == ("none", 1)


NEEDS = {"requires": ["lane", "blank"]}


@rules(
    an_agent_requires=(agent(**NEEDS), "required_nonempty", ""),
    a_report_requires=(REPORT | NEEDS, "required_nonempty", ""),
    a_judge_requires=(node("judge", "j", state={}, out="Rating", **NEEDS), "required_nonempty", ""),
    a_pick_requires=(node("pick", "p", **TO_CRATES, **NEEDS), "required_nonempty", ""),
    a_sift_requires=(sift(**NEEDS), "required_nonempty", ""),
    a_route_requires=(route(valuePath="lane", **NEEDS), "required_nonempty", ""),
    after_code_requires_is_tested_in_the_run=(
        chain(python("lambda s: {}"), put("a", 1, requires=["gone"])),
        "required_nonempty",
        "/steps/1",
    ),
    an_absent_optional_reaches_a_child_as_null=(
        child(put("a", 1, requires=["last"]), input={"last": "{gone?}"}),
        "required_nonempty",
        "/workflow/root/steps/0",
    ),
    the_keys_that_code_returns_can_conflict=(
        both(put("a", 1), python("lambda s: {'a': 2}")),
        "parallel_write_conflict",
        "",
    ),
    a_failed_pass_ends_its_loop=(
        loop(put("a", "{crates.2}")),
        "missing_interpolation",
        "/iterations/0/body",
    ),
    differs_a_childs_output_may_not_be_absent=(
        child(put("a", {}), input={}, path="a.b"),
        "output_invalid",
        "/workflow/root",
    ),
)
def test_a_step_fails_for_this_reason(row):
    step, reason, inside = row
    error = failure(flow(step), GIVEN, judge=Judge(), allow_code=True)
    assert (error.reason or error.code, error.step) == (reason, f"/root/steps/0{inside}")


def test_a_gate_in_a_child_stops_the_parent():
    inner = child(escalate(when("gte", "load.1", n=6)), input={"load": "{crates}"})
    result = run(flow(inner, put("later", 1)), GIVEN)
    assert [each.key for each in result.waiting] == ["/root/steps/0/workflow/root/steps/0"]
    assert result.calls["tool"] == 0


def test_a_collected_failure_names_its_item_step_and_code():
    weigh = python("lambda s: {'kg': 1} if s['item'] == 4 else int('z' * 400 + s['lane'])")
    body = chain(put("a", 1), loop(weigh | {"label": "weigh"}, until=when("gte", "kg", n=1)))
    rows = added(each(body, onItemFailure="collect", resultPath="tons"))["all$failed"]
    assert [(row["item_index"], row["label"], row["code"]) for row in rows] == [
        (0, "all", "state_invalid"),
        (1, "weigh", "code_transform_failed"),
    ]
    assert "'tons'" in rows[0]["message"] and len(rows[1]["message"]) <= 300


def problems(*steps):
    with open_yard(allow_code=True, allow_shell=True) as yard:
        return [each.code for each in yard.workflows.check(flow(*steps))]


@rules(
    a_loop_has_a_pass=(loop(chain(), maxIters=0), "invalid_value"),
    a_parallel_has_two_branches=(both(chain()), "invalid_value"),
    a_judge_has_two_branches=(route(branches={"sea": {"body": chain()}}), "invalid_value"),
    a_value_path_is_not_empty=(route(valuePath="", otherwise="air"), "invalid_value"),
    a_value_path_is_not_blank=(route(valuePath=" ", otherwise="air"), "invalid_value"),
    otherwise_names_a_branch=(route(valuePath="lane", otherwise="rail"), "unknown_branch"),
    a_gate_has_a_kind=(escalate(ASK) | {"kind": ""}, "invalid_value"),
    a_map_has_items=(each(chain(), itemsPath=""), "invalid_value"),
    a_report_is_last=(chain(REPORT, put("a", 1)), "misplaced_node"),
    no_report_in_a_map=(each(REPORT), "misplaced_node"),
    no_report_in_a_loop=(loop(REPORT), "misplaced_node"),
    no_report_in_a_parallel=(both(REPORT, chain()), "misplaced_node"),
    no_report_in_a_child=(child(REPORT, input={}), "misplaced_node"),
    a_file_artifact_has_a_path=(node("artifact", type="pdf"), "missing_field"),
    a_tool_call_has_a_schema=(put("a", 1, out=None), "missing_field"),
    only_a_shell_call_produces=(put("a", 1, produces=["a.pdf"]), "misplaced_field"),
    a_childs_out_is_a_schema_of_the_parent=(
        child(input={}, out="Own", schemas={"Own": {}}),
        "unknown_schema",
    ),
    a_child_reads_only_its_input=(child(put("a", "{lane}"), input={"to": 1}), "no_producer"),
    differs_dispatch_is_written_as_route=(route(valuePath="lane", node="dispatch"), "unknown_node"),
)
def test_the_check_refuses_this(row):
    step, code = row
    assert problems(step) == [code]


@rules(
    a_child_may_produce_the_artifact=[
        child(shell("true", produces=["a.pdf"]), input={}),
        node("artifact", type="pdf", path="a.pdf"),
    ],
    differs_a_chain_may_be_empty=[chain()],
    differs_a_summary_may_be_empty=[escalate(ASK, "")],
    differs_a_judges_state_may_be_empty=[route(state={})],
    differs_a_threshold_may_be_low=[
        escalate(ASK | {"gte": 0.2}),
        route(unsure=UNSURE | {"gte": 0}),
    ],
    differs_branches_that_may_write_one_key=[
        both(put("by", 1), route(sea=chain(), valuePath="lane"))
    ],
)
def test_the_check_accepts_this(row):
    assert problems(*row) == []
