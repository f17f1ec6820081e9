"""The JSON Schema for editors. To regenerate it: python tests/workflows/test_editor_schema.py"""

import json
from pathlib import Path

import jsonschema_rs
import msgspec

from skillyard import workflows
from skillyard.core.limits import Limits
from skillyard.workflows.document import Workflow
from skillyard.workflows.loading import parse

SHIPPED = Path(workflows.__file__).with_name("workflow.schema.json")

TRIAGE = """
v: 2
name: triage
schemas:
  In: {type: object, required: [note]}
  Rating: {type: object, properties: {urgent: {type: boolean, description: Is it due today?}}}
  Out: {type: object, required: [reply], properties: {reply: {type: string}}}
input: {schemaId: In}
output: {schemaId: Out, path: draft}
root:
  node: chain
  steps:
    - {node: judge, label: rate, state: {text: "{note}"}, out: Rating, as: rating}
    - {node: escalate, label: gate, when: {predicate: field_true, path: rating.urgent},
       kind: human, stage: triage, summary: "Urgent: {note}"}
    - {node: agent, label: write, instructions: Draft a reply., requires: [note], tools: [],
       out: Out, as: draft}
"""


def generated():
    draft = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return draft | msgspec.json.schema(Workflow)


def is_valid(text):
    return jsonschema_rs.is_valid(json.loads(SHIPPED.read_text()), parse(text, Limits()).data)


def test_the_shipped_schema_is_what_the_types_generate():
    assert json.loads(SHIPPED.read_text()) == generated(), __doc__


def test_an_editor_accepts_a_good_workflow():
    assert is_valid(TRIAGE)


def test_an_editor_marks_an_unknown_field_or_kind():
    assert not is_valid(TRIAGE.replace("requires:", "needs:"))
    assert not is_valid(TRIAGE.replace("node: judge", "node: jury"))


if __name__ == "__main__":
    SHIPPED.write_text(json.dumps(generated(), indent=2) + "\n")
