"""Walking and drawing a workflow."""

import msgspec

from skillyard.core.limits import Limits
from skillyard.workflows import drawing, graph
from skillyard.workflows.document import Workflow
from skillyard.workflows.loading import parse

TEXT = """
v: 2
name: sort
schemas: {Any: {}}
output: {schemaId: Any}
root:
  node: chain
  steps:
    - node: route
      label: which
      valuePath: size
      otherwise: few
      branches:
        few: {body: {node: code, label: count, code: s => s}}
        many:
          body: {node: map, label: each, itemsPath: notes, as: all,
                 body: {node: agent, label: read, instructions: Read., out: Any}}
    - node: workflow
      label: last
      input: {}
      out: Any
      as: done
      workflow: {v: 2, name: inner, schemas: {}, output: {schemaId: Any},
                 root: {node: escalate, label: gate, when: {predicate: gte, path: n, n: 1.5},
                        kind: human, stage: end, summary: Look.}}
"""


def workflow(text=TEXT):
    return msgspec.convert(parse(text, Limits()).data, Workflow)


def test_the_walk_reaches_every_node_in_order():
    assert [(graph.pointer(at), node.label) for at, node in graph.walk(workflow())] == [
        ("/root", ""),
        ("/root/steps/0", "which"),
        ("/root/steps/0/branches/few/body", "count"),
        ("/root/steps/0/branches/many/body", "each"),
        ("/root/steps/0/branches/many/body/body", "read"),
        ("/root/steps/1", "last"),
        ("/root/steps/1/workflow/root", "gate"),
    ]


def test_the_tree_shows_what_is_inside_what():
    assert drawing.tree(workflow()).splitlines() == [
        "sort",
        "└─ chain",
        "   ├─ route which (by size)",
        "   │  ├─ few: code count (javascript)",
        "   │  └─ many: map each (over notes) → all",
        "   │     └─ agent read (Any)",
        "   └─ workflow last (inner) → done",
        "      └─ escalate gate (when gte n 1.5)",
    ]


def test_the_outline_is_plain_data():
    assert drawing.outline(workflow())["children"][0]["children"][0] == {
        "path": "/root/steps/0/branches/few/body",
        "node": "code",
        "label": "count",
        "detail": "javascript",
        "as": None,
        "branch": "few",
        "children": [],
    }


def test_mermaid_follows_the_order_of_execution():
    assert [line.strip() for line in drawing.mermaid(workflow()).splitlines() if "->" in line] == [
        'n0 -->|"few"| n1',
        'n0 -->|"many"| n2',
        "n2 --> n3",
        "n3 -.-> n2",
        "n1 --> n4",
        "n3 --> n4",
        "n4 --> n5",
    ]


def test_a_label_stays_text():
    odd = workflow(TEXT.replace("label: count", r'label: "a\"]\n<b>\e"'))
    assert '  n1["code a#34;#93; #60;b#62;  (javascript)"]' in drawing.mermaid(odd).splitlines()
    assert "\x1b" not in drawing.tree(odd)
