"""Says which keys each node writes, and what is known of their values. No I/O."""

from collections.abc import Callable, Sequence
from typing import Any

from skillyard.core.errors import SkillyardError
from skillyard.core.judgement import Question
from skillyard.workflows import document as d
from skillyard.workflows import graph
from skillyard.workflows.checking.known import ANYTHING, Known, list_of, record
from skillyard.workflows.questions import questions_of

_TEXT, _NUMBER, _BOOLEAN = ({"type": name} for name in ("string", "number", "boolean"))
_FRACTION = {"type": "number", "minimum": 0, "maximum": 1}
_SHELL = record({"code": _NUMBER, "stdout": _TEXT, "stderr": _TEXT})

SchemaOf = Callable[[str | None], dict[str, Any]]
"""Returns a self-contained schema by its id, or the empty one."""


def key_of(node: d.Node) -> str | None:
    """Return the key that a node is sure to write its result to."""
    match node:
        case d.Submitting():
            return node.as_ or node.label
        case d.Deliver(is_report=False):
            return "artifact"
        case d.Generative():
            return "report_markdown"
    return getattr(node, "as_", None)


def sure_keys(node: d.Node) -> set[str]:
    """Return the keys that a node and those inside it write, whichever way the run goes."""
    own = {key} if (key := key_of(node)) else set()
    if isinstance(node, d.Map):
        return own | ({node.failed_as} if node.failed_as else set())
    inner = [] if isinstance(node, d.Child) else [sure_keys(x) for _, x in graph.children(node)]
    return (
        own | set.intersection(*inner) if inner and isinstance(node, d.Route) else own.union(*inner)
    )


def results_of(node: d.Node, inner: Known, schema_of: SchemaOf) -> dict[str, Known]:
    """Return what a node itself writes.

    `inner` is an item of a pick or a sift, one result of a map, or the output of a child.
    """
    if not (key := key_of(node)):
        return {}
    schema, answers = schema_of(getattr(node, "out", None)), f"{key}$answers"
    match node:
        case d.Submitting():
            verified = record({"drives": _NUMBER, "verdicts": list_of(ANYTHING)})
            value = {key: Known.fitting(schema, is_exact=True)}  # its other keys are dropped
            return value | ({f"{key}$verify": verified} if node.verify else {})
        case d.Deliver(is_report=False):
            return {key: record({"path": _TEXT, "filename": _TEXT, "type": _TEXT})}
        case d.Generative():
            return {key: Known.fitting(_TEXT)}
        case d.Call():
            return {key: _SHELL if node.via == "shell" else Known.fitting(schema)}
        case d.Child():
            return {key: out if (out := Known.fitting(schema)).names else inner}
        case d.Map(on_item_failure="collect"):
            results = list_of(inner | Known.fitting({"type": "null"}))
            return {key: results, node.failed_as or f"{key}$failed": list_of(ANYTHING)}
        case d.Map():
            return {key: list_of(inner)}
        case d.Judge() if questions := _questions(schema):
            return {key: _values(questions), answers: _answers(questions)}
        case d.Judge():
            return {key: ANYTHING, answers: ANYTHING}
        case d.Sift() if questions := _questions(schema):
            lists = {"items": inner, "kept": _NUMBER}
            lists |= {"values": _values(questions), "answers": _answers(questions)}
            return {key: record({name: list_of(item) for name, item in lists.items()})}
        case d.Pick():
            picked = {"index": _NUMBER, "item": inner, "option": _TEXT}
            or_null = {name: {"anyOf": [each, {"type": "null"}]} for name, each in picked.items()}
            question = Question("pick", "choice", "", {})
            return {key: record(or_null | {"none": _BOOLEAN}), answers: _answers([question])}
        case d.Route(value_path=None):
            branch = {"enum": list(node.branches)}
            question = Question("branch", "choice", "", dict.fromkeys(node.branches, ""))
            routed = record({"branch": branch, "taken": branch, "unsure": _BOOLEAN})
            return {key: routed, answers: _answers([question])}
        case d.Route():
            taken = {"enum": list(node.branches)}
            return {key: record({"value": {}, "taken": taken, "fallback": _BOOLEAN})}
    return {key: ANYTHING}


def _questions(schema: dict[str, Any]) -> list[Question]:
    try:
        return questions_of(schema)
    except SkillyardError:  # the check of schemas reports it
        return []


def _values(questions: Sequence[Question]) -> Known:
    return record({question.id: _value(question) for question in questions})


def _value(question: Question) -> dict[str, Any]:
    match question.kind:
        case "boolean":
            return _BOOLEAN
        case "choice":
            return {"enum": list(question.options)} if question.options else _TEXT
        case "score":
            return {"type": "number", "minimum": 0, "maximum": len(question.options) - 1}


def _answers(questions: Sequence[Question]) -> Known:
    """What `questions.record` builds."""
    names = [question.id for question in questions]
    return record(
        {
            "answers": record({question.id: _entry(question) for question in questions}),
            "confidence": record(dict.fromkeys(names, _FRACTION)),
            "weakest": {"enum": names},
            "min_confidence": _FRACTION,
        }
    )


def _entry(question: Question) -> Known:
    own: dict[str, dict[str, Any]] = {
        "boolean": {"noul": _FRACTION},
        "choice": {"choice": _value(question)},
        "score": {"score": _value(question), "legend": {"type": "object"}},
    }
    probabilities = record(dict.fromkeys(question.options, _FRACTION), not question.options)
    shared = {"type": _TEXT, "source": _TEXT, "confidence": _FRACTION}
    return record(own[question.kind] | shared | {"probabilities": probabilities})
