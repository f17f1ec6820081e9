"""What needs the host's tools, sandbox or input to be known is also refused before any effect."""

import shutil

import pytest

from skillyard import SkillyardError
from tests.workflows.building import (
    agent,
    child,
    escalate,
    failure,
    flow,
    node,
    open_yard,
    put,
    python,
    run,
    shell,
    use,
    when,
)

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")


def pay(to: str, cents: int, tags: list[str] | None = None) -> str:
    """Pay someone."""
    return "paid"


def problems(*steps, **host):
    with open_yard(tools=[pay], **{"allow_code": True} | host) as yard:
        return yard.workflows.check(flow(*steps))


def summary(found):
    return [(each.code, each.path.removeprefix("/root/steps/")) for each in found]


def test_a_misspelt_gate_is_refused_with_its_line_before_the_first_call(tmp_path):
    (file := tmp_path / "w.yaml").write_text(
        "v: 2\nname: w\nschemas: {Any: {}}\noutput: {schemaId: Any}\n"
        "root:\n  node: chain\n  steps:\n"
        "  - {node: call, label: a, via: tool, tool: echo, args: {value: 1}, out: Any, as: a,\n"
        "     deadline_s: 9}\n"
        "  - {node: escalate, label: b, kind: human, stage: s, summary: Look.,\n"
        "     when: {predicate: field_true, path: urgnet}}\n"
    )
    with open_yard() as yard:
        with pytest.raises(SkillyardError, match=r"line 11.*'urgnet'.*'urgent'") as caught:
            yard.workflows.run(file, {"urgent": True})
        assert (caught.value.code, yard.runs.list()) == ("workflow_invalid", [])


def test_a_gate_fails_on_an_absent_path_that_the_check_could_not_know():
    steps = python("lambda s: {'urgent': True}"), escalate(when("field_true", "urgnet"))
    error = failure(flow(*steps), allow_code=True)
    assert (error.code, error.reason) == ("state_invalid", "missing_predicate_path")
    assert (error.step, "'urgnet'" in error.message) == ("/root/steps/1", True)


def test_a_gate_waits_on_an_absent_path_that_a_schema_declares():
    gate = node("map", "all", itemsPath="one", body=escalate(when("field_true", "rating.urgent")))
    inner = child(put("rating", {}, out="Rating"), gate, input={"one": [1]})
    assert run(flow(inner)).status == "waiting"


@pytest.mark.parametrize(
    ("args", "place", "said"),
    [
        ({"to": "Al", "cent": "{n}"}, "args/cent", "'cents'"),
        ({"to": "{who}"}, "args", "needs 'cents'"),
        ({"to": "{who}", "cents": "ten"}, "args/cents", "Expected `int`"),
        ({"to": 7, "cents": "{n}"}, "args/to", "Expected `str`"),
        ({"to": "Al", "cents": 1, "tags": [1]}, "args/tags", "Expected `str`"),
    ],
)
def test_arguments_are_checked_as_far_as_they_are_written_out(args, place, said):
    [problem] = found = problems(use("pay", "paid", args=args))
    assert summary(found) == [("invalid_arguments", f"0/{place}")]
    assert said in f"{problem.message} {problem.fix}"


def test_arguments_that_the_tool_would_take_pass():
    args = {"to": "{{Al}}", "cents": "5", "tags": ["{a}", "b"]}
    assert problems(use("pay", "paid", args=args), use("list_files", "files")) == []


def test_python_that_does_not_parse_is_refused():
    bad = ["def f(:", "x = 1", "def f(s): await s"]
    found = problems(python("lambda s: 1"), *map(python, bad), child(python("("), input={}))
    places = ["1/code", "2/code", "3/code", "4/workflow/root/steps/0/code"]
    assert summary(found) == [("invalid_code", place) for place in places]
    assert "line 1" in found[0].message and "defines no function" in found[1].message


@needs_node
def test_javascript_is_parsed_and_not_run(tmp_path):
    writes = f"require('fs').writeFileSync({str(tmp_path / 'ran')!r}, '')"
    sources = [f"({writes}, s => s);", f"{writes}; return await 1", f"}}); {writes}; (() => {{"]
    steps = [node("code", code=source) for source in [*sources, "lambda s: 1"]]
    executor = node("call", "a", via="executor", code="x => {", out="Any", deadline_s=9)
    found = problems(*steps, executor, sandbox="none")
    assert summary(found) == [("invalid_code", f"{index}/code") for index in (2, 3, 4)]
    assert "language: python" in found[1].fix and not (tmp_path / "ran").exists()


def test_javascript_needs_node(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    assert summary(problems(node("code", code="s => s"))) == [("node_missing", "0/code")]


def test_code_and_shell_need_commands():
    found = problems(python("lambda s: 1"), shell("true"), allow_shell=True, read_only=True)
    assert summary(found) == [("commands_disabled", "0"), ("commands_disabled", "1/via")]


def test_each_unused_name_gives_one_warning():
    unused = {"samples": 3, "voteField": "a", "effort": "low", "thinking": "low", "tier": "fast"}
    found = problems(agent("a", **unused), agent("b", budget={"usd": 1}, metadata={}, **unused))
    assert found == [] and "--max-cost" in found.warnings[0]
    assert [warning.split("'")[1] for warning in found.warnings] == ["budget", *unused]


def test_a_run_repeats_the_warnings_of_its_check():
    document = flow(put("a", 1, samples=2), escalate(when("empty", "a")))
    result = run(document)
    assert result.status == "completed"
    assert list(result.warnings) == problems(put("a", 1, samples=2)).warnings != []
