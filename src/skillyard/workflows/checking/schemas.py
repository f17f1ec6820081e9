"""Checks that a workflow's schemas are valid and local, and suit the nodes that name them."""

from collections.abc import Iterator
from typing import Any

from skillyard.core.errors import SkillyardError, did_you_mean
from skillyard.core.json_text import Place
from skillyard.core.judgement import Question
from skillyard.core.limits import Limits
from skillyard.workflows import document as d
from skillyard.workflows.checking.findings import Findings, one_of
from skillyard.workflows.questions import questions_of
from skillyard.workflows.schemas import Schemas, misfit

_TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")
_HOLD_DATA = {"const", "enum", "default", "examples"}
_HOLD_NAMES = {"properties", "patternProperties", "definitions", "$defs", "dependentSchemas"}


class SchemaCheck:
    def __init__(self, workflow: d.Workflow, at: Place, found: Findings, limits: Limits) -> None:
        self._workflow = workflow
        self._at = at
        self._found = found
        self._schemas = Schemas(workflow.schemas, limits)
        self._valid: set[str] = set()

    def check(self) -> None:
        """Check the schemas themselves. Call this first: `check_use` skips invalid ones."""
        local = [name for name in self._workflow.schemas if self._check_references(name)]
        self._valid = {name for name in local if self._check_compiles(name)}
        for name in self._workflow.schemas.keys() - self._valid:
            self._found.give_up_on((*self._at, "schemas", name))
        for key, spec in (("input", self._workflow.input), ("output", self._workflow.output)):
            if spec:
                self._check_name(spec.schema_id, (*self._at, key, "schemaId"))

    def check_use(self, node: d.Node, place: Place) -> None:
        if out := getattr(node, "out", None):
            self._check_name(out, (*place, "out"))
        match node:
            case d.Submitting(verify=d.Verify(out=name)):
                self._check_name(name, (*place, "verify", "out"))
                questions = self._check_questions(name, at := (*place, "verify", "out"))
                if questions and all(question.kind != "boolean" for question in questions):
                    message = f"'{name}' has no boolean, so it would accept every submission."
                    self._found.add(at, "invalid_questions", message, "Add a yes-or-no question.")
            case d.Child(workflow=d.Workflow(input=d.InputSpec(schema_id=name), schemas=schemas)):
                needed = schemas.get(name, {}).get("required")
                for key in needed if isinstance(needed, list) else ():
                    if isinstance(key, str) and key not in node.input:
                        message = f"The child's input schema requires '{key}'."
                        self._found.add((*place, "input"), "missing_field", message, "Add it.")
            case d.Judge() | d.Sift():
                questions = self._check_questions(node.out, (*place, "out"))
                if questions and isinstance(node, d.Sift) and node.keep:
                    self._check_keep(node.keep, questions, (*place, "keep", "path"))

    def _check_name(self, name: str, place: Place) -> None:
        if self._found.is_readable((*self._at, "schemas")):
            self._found.unknown(place, "schema", name, self._workflow.schemas)

    def _check_references(self, name: str) -> bool:
        schema, is_sound = self._workflow.schemas[name], True
        own = schema.get("definitions")
        known = {*self._workflow.schemas, *(own if isinstance(own, dict) else ())}
        for place, target in _references(schema, (*self._at, "schemas", name)):
            match target.split("/"):
                case ["#", "definitions", other, *_] if other not in known:
                    self._found.unknown(place, "schema", other, known)
                case _ if not target.startswith("#"):
                    fix = "Copy it into 'schemas', and refer to it as #/definitions/<id>."
                    self._found.add(place, "invalid_schema", "A $ref must be local.", fix)
                case _:
                    continue
            is_sound = False
        return is_sound

    def _check_compiles(self, name: str) -> bool:
        place = (*self._at, "schemas", name)
        if not isinstance(self._workflow.schemas[name].get("definitions", {}), dict):
            message = "'definitions' must be a mapping."
            self._found.add((*place, "definitions"), "invalid_schema", message, "Correct it.")
            return False
        try:
            misfit(self._schemas[name], {})  # if even this is too slow, the whole check fails
        except ValueError as error:
            within = tuple(getattr(error, "instance_path", ()))
            # A fault in a schema that this one refers to is reported there.
            if within[:1] != ("definitions",) or self._found.is_written(place + within[:2]):
                why, fix = str(error).splitlines()[0], "Correct it."
                if within[-1:] == ("type",):
                    why, fix = "JSON has no such type", f"{one_of(_TYPES)} Put 'null' in quotes."
                message = f"The schema '{name}' is not valid: {why}."
                self._found.add(place + within, "invalid_schema", message, fix)
            return False
        return self._found.is_readable(place)

    def _check_questions(self, name: str, place: Place) -> list[Question]:
        try:
            return questions_of(self._schemas[name]) if name in self._valid else []
        except SkillyardError as error:
            message = f"A judge cannot answer '{name}'. {error.message}"
            self._found.add(place, "invalid_questions", message, error.fix)
            return []

    def _check_keep(self, keep: d.Keep, questions: list[Question], place: Place) -> None:
        choices = [f"{question.id}.confidence" for question in questions]
        choices += [question.id for question in questions if question.kind != "choice"]
        if keep.path not in choices:
            message = f"'{keep.path}' is not a boolean, a score or an answer's confidence."
            fix = did_you_mean(keep.path, choices) + one_of(choices)
            self._found.add(place, "invalid_value", message, fix)


def _references(schema: Any, place: Place) -> Iterator[tuple[Place, str]]:
    if isinstance(schema, list):
        for index, each in enumerate(schema):
            yield from _references(each, (*place, index))
    elif isinstance(schema, dict):
        for key, value in schema.items():
            if key in ("$ref", "$dynamicRef") and isinstance(value, str):
                yield (*place, key), value
            elif key in _HOLD_NAMES and isinstance(value, dict):
                for name, each in value.items():
                    yield from _references(each, (*place, key, name))
            elif key not in _HOLD_DATA:
                yield from _references(value, (*place, key))
