"""Admission: a good workflow passes, and each mistake is one problem with its place and fix."""

import copy

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillyard.core.limits import Limits
from skillyard.workflows import drawing
from skillyard.workflows.checking import Admission, check
from skillyard.workflows.document import Workflow
from skillyard.workflows.loading import Source, parse

TEXT = """\
v: 2
name: every-kind
schemas:
  In: {type: object, required: [note], properties: {notes: {type: array}}}
  Rating: {type: object, properties: {urgent: {type: boolean, description: Is it due today?}}}
  Reply: {type: object, properties: {reply: {$ref: "#/definitions/Text"}}}
  Text: {type: string}
input: {schemaId: In}
output: {schemaId: Reply, path: draft}
root:
  node: chain
  steps:
    - {node: judge, label: rate, state: {text: "{state.note} {x?} {{y}}"}, out: Rating, as: rating}
    - {node: escalate, label: gate, when: {predicate: field_true, path: rating.urgent},
       kind: human, stage: triage, summary: "{unset}"}
    - {node: agent, label: draft, instructions: Go., requires: [rating$answers.weakest], out: Reply,
       tools: [search], skills: [pdf], sopSection: Tone, verify: {out: Rating}}
    - {node: call, label: find, via: tool, tool: search, args: {q: "{draft.reply}"}, out: Text,
       as: found, deadline_s: 5, retry: {attempts: 2, on: [timeout]}}
    - {node: call, label: make, via: shell, command: make, env: {A: "{found}"}, produces: [a.pdf],
       as: made, deadline_s: 5}
    - {node: sift, label: sift, itemsPath: notes, out: Rating, as: kept, keep: {path: urgent}}
    - {node: pick, label: pick, itemsPath: kept.items, describe: a, instructions: One., as: best}
    - {node: workflow, label: child, input: {n: "{best}"}, out: Text, as: inner, workflow: {
        v: 2, name: child, schemas: {N: {required: [n]}}, input: {schemaId: N},
        output: {schemaId: N},
        root: {node: extract, label: e, instructions: Go., requires: [n],
               sopSection: Tone, out: N}}}
    - {node: map, label: each, itemsPath: notes, as: all, maxConcurrency: 2,
       body: {node: judge, label: j, state: {text: "{item}"}, out: Rating, as: one}}
    - {node: route, label: way, state: {}, instructions: Choose., unsure: {branch: a, gte: 0.5},
       branches: {a: {body: {node: code, label: c, code: s => s}},
                  b: {body: {node: chain, steps: []}}}}
    - {node: loop, label: again, maxIters: 2, until: {predicate: ask, instructions: Done?},
       body: {node: parallel, label: both, branches: [{node: chain, steps: []},
         {node: decide, label: d, instructions: Go., requires: [best], sopSection: Tone,
          out: Text}]}}
    - {node: artifact, label: give, type: pdf, path: a.pdf}
"""
HOST = Admission(Limits(), ["search"], [], ["pdf"], True, True, "## Tone\nKind.\n## Facts\nTrue.")


def problems(text=TEXT, **host):
    return check(parse(text, Limits()), msgspec.structs.replace(HOST, **host))


def summary(found):
    return [(each.code, each.path.removeprefix("/root/steps/")) for each in found]


def test_a_good_workflow_has_no_problems():
    assert problems() == []


# fmt: off
MISTAKES = [
    ("v: 2\n", "v: 1\n", "invalid_value", "/v", "Write 2"),
    ("node: pick", "node: pik", "unknown_node", "6/node", "'pick'"),
    ("node: pick, ", "", "missing_field", "6/node", "agent"),
    ("as: rating", "ass: rating", "unknown_field", "0/ass", "'as'"),
    (", as: rating", "", "missing_field", "0/as", "Add it"),
    ("command: make", "comand: make", "unknown_field", "4/comand", "'command'"),
    ("via: shell", "via: shel", "invalid_value", "4/via", "'shell'"),
    ("field_true", "is_true", "unknown_predicate", "1/when/predicate", "field_true"),
    ('"{unset}"', "{unset}", "invalid_value", "1/summary", "quotes"),
    ("maxIters: 2", "maxIters: 21", "invalid_value", "10/maxIters", "at most 20"),
    ("maxIters: 2", "maxIters: '2'", "invalid_value", "10/maxIters", "Remove the quotes"),
    ("[timeout]", "[slow]", "invalid_value", "3/retry/on/0", "http_429"),
    ("schemaId: In", "schemaId: Inn", "unknown_schema", "/input/schemaId", "'In'"),
    ("out: N}", "out: Text}", "unknown_schema", "7/workflow/root/out", "N"),
    ("{type: string}", "{type: str}", "invalid_schema", "/schemas/Text/type", "string"),
    ("#/definitions/Text", "t.json", "invalid_schema",
     "/schemas/Reply/properties/reply/$ref", "Copy"),
    ("ions/Text", "ions/Txt", "unknown_schema", "/schemas/Reply/properties/reply/$ref", "'Text'"),
    ("{out: Rating}", "{out: Reply}", "invalid_questions", "2/verify/out", "description"),
    ("{path: urgent}", "{path: urgnt}", "invalid_value", "5/keep/path", "'urgent'"),
    ("tool: search", "tool: serch", "unknown_tool", "3/tool", "'search'"),
    ("[pdf]", "[pdfs]", "unknown_skill", "2/skills/0", "'pdf'"),
    ("Tone, verify", "Ton, verify", "unknown_section", "2/sopSection", "'Tone'"),
    ("tool: search, ", "", "missing_field", "3/tool", "Add"),
    ("command: make", "command: make, out: Text", "misplaced_field", "4/out", "Remove"),
    ("{A: ", "{1A: ", "invalid_value", "4/env/1A", "digit"),
    ("[a.pdf]", "[a.pdf, ../b]", "outside_workspace", "4/produces/1", "relative"),
    ("path: a.pdf", "path: /a.pdf", "outside_workspace", "11/path", "relative"),
    ("path: a.pdf", "path: b.pdf", "no_producer", "11/path", "'a.pdf'"),
    ("{state.note}", "{nte}", "no_producer", "0/state/text", "'note'"),
    ("rating.urgent", "rating.urgnt", "no_producer", "1/when/path", "'urgent'"),
    ('"{item}"', "{item}", "invalid_value", "8/body/state/text", 'quotes: "{item}"'),
    ("as: rating", "as: rating, metadata: {a: }}\n    - {node: code, label: a$b, code: x",
     "invalid_value", "1/label", "Rename"),
    ("as: made", "as: $made", "invalid_value", "4/as", "Rename"),
    ("as: all", "as: all, onItemFailure: collect, failedAs: a$b", "invalid_value",
     "8/failedAs", "Rename"),
    ('{n: "{best}"}', '{m: "{best}"}', "missing_field", "7/input", "Add"),
    ("{item}", "{itm}", "no_producer", "8/body/state/text", "'item'"),
    ("requires: [n]", "requires: [note]", "no_producer", "7/workflow/root/requires/0", "n"),
    (" input: {schemaId: N},", "", "missing_field", "7/workflow/input", "schemaId"),
    ("as: all", "as: all, failedAs: bad", "misplaced_field", "8/failedAs", "collect"),
    ("maxConcurrency: 2", "maxConcurrency: 9", "limit", "8/maxConcurrency", "map_concurrency"),
    ("branch: a,", "branch: c,", "unknown_branch", "9/unsure/branch", "a, b"),
    ("instructions: Choose., ", "", "missing_field", "9/instructions", "Add"),
    (" b: {body", " b/c: {body", "invalid_value", "9/branches/b~1c", "Rename"),
    ("node: code, label: c, code: s => s", "node: artifact, label: c, type: markdown",
     "misplaced_node", "9/branches/a/body", "Move"),
]
# fmt: on


@pytest.mark.parametrize(("right", "wrong", "code", "path", "hint"), MISTAKES)
def test_one_mistake_is_one_problem(right, wrong, code, path, hint):
    found = problems(TEXT.replace(right, wrong, 1))
    assert summary(found) == [(code, path)]
    assert hint in found[0].fix


def test_all_problems_come_at_once_in_the_order_of_their_lines():
    text = TEXT.replace("deadline_s: 5, retry", "deadline_s: 0, retry")
    text = text.replace("tool: search", "tool: x").replace("{type: string}", "{type: 1}")
    assert [(each.line, each.code) for each in problems(text)] == [
        (7, "invalid_schema"),
        (18, "unknown_tool"),
        (19, "invalid_value"),
    ]


def test_code_and_shell_are_off_unless_allowed():
    text = TEXT.replace("tool: search", "tool: bash")
    found = problems(text, allow_code=False, allow_shell=False, tools=["search", "bash"])
    assert summary(found) == [
        ("shell_not_allowed", "3/tool"),
        ("shell_not_allowed", "4/via"),
        ("code_not_allowed", "9/branches/a/body"),
    ]
    assert "--allow-shell" in found[0].fix and "--allow-code" in found[2].fix


def test_a_missing_rubric_is_a_problem_only_once_the_host_is_known():
    assert [each.code for each in problems(rubric=None)] == ["rubric_missing"] * 3
    assert problems(rubric=None, host_known=False) == []


def test_every_generative_node_lists_the_required_sections():
    assert problems(required_sections=["Tone"]) == []
    assert [each.code for each in problems(required_sections=["Facts"])] == ["section_required"] * 3


def test_the_structure_is_bounded_with_children_counted():
    assert problems(limits=Limits(workflow_nodes=20)) == []
    assert summary(problems(limits=Limits(workflow_nodes=19, workflow_branches=1))) == [
        ("limit", "/root"),
        ("limit", "10/body/branches"),
    ]


@pytest.mark.parametrize("schema", ["{}", "{required: [a], additionalProperties: true}"])
def test_an_open_input_may_hold_anything(schema):
    closed = "{type: object, required: [note], properties: {notes: {type: array}}}"
    assert problems(TEXT.replace(closed, schema)) == []


def members(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from members(value[key])


GOOD = parse(TEXT, Limits()).data
ODD = [None, True, 0, -1, 2.0, 10**400, "", "\0", "#", [], {}, [None], {"$ref": "#"}]
VALUES = st.sampled_from(ODD) | st.sampled_from([holder[key] for holder, key in members(GOOD)])
KEYS = st.sampled_from(
    ["definitions", "$id", "$schema", "valuePath"]
    + [key for _, key in members(GOOD) if isinstance(key, str)]
)
EDITS = st.tuples(st.integers(0, 999), st.sampled_from(["set", "add", "drop"]), KEYS, VALUES)


@pytest.mark.slow
@settings(max_examples=300, deadline=None, database=None)
@given(st.lists(EDITS, min_size=1, max_size=3))
def test_check_never_raises_and_what_it_admits_converts(edits):
    data = copy.deepcopy(GOOD)
    for index, edit, new_key, value in edits:
        every = list(members(data))
        holder, key = every[index % len(every)]
        if edit == "drop":
            del holder[key]
        else:
            is_new = edit == "add" and isinstance(holder, dict)
            holder[new_key if is_new else key] = copy.deepcopy(value)
    found = check(Source(data), HOST)
    assert all(each.message and each.fix for each in found)
    if not found:
        assert drawing.mermaid(msgspec.convert(data, Workflow))


@pytest.mark.parametrize("data", [None, [], "text"])
def test_a_document_that_is_no_mapping_is_one_problem(data):
    assert summary(check(Source(data), HOST)) == [("invalid_value", "/")]
