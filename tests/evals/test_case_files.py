"""Each format of case file is read as it is, and a bad one is refused with its line."""

import json
from pathlib import Path

import pytest

from skillyard.core.cases import Case, Command, FileExists, Judged, Pattern, Phrase, RanScript
from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits
from skillyard.evals.cases.find import read_cases
from tests.support.files import write_files
from tests.support.rig import write_skill

OLDER = {"id": "a", "question": "Sum it.", "ground_truth": "7", "expected_behavior": ["Says 7"]}
SUM = Case("a", "Sum it.", (Judged("Says 7"),), "7")
YAML = "- id: a\n  question: Sum it.\n  ground_truth: 7\n  expected_behavior: [Says 7]\n"


@pytest.fixture
def skill(tmp_path):
    write_skill(tmp_path, "sums")
    return tmp_path / "sums"


def read(skill, files, path=None, limits=None, **more):
    saved = {k: json.dumps(v, indent=1) for k, v in files.items() if isinstance(v, dict | list)}
    write_files(skill, files | saved)
    return read_cases(skill, "sums", limits or Limits(), path, **more)


def one(skill, others=None, **fields):
    found = read(skill, {"evals/evals.json": [{"prompt": "Go.", **fields}], **(others or {})})
    return found.cases[0], " ".join(found.warnings)


def guide(**more):
    return {"evals": [{"id": "a", "prompt": "Sum it.", "expected_output": "7", **more}]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("evals/evals.json", guide(assertions=["Says 7"]) | {"skill_name": "sums"}),
        ("evals/evals.json", guide(expectations=[{"id": 1, "text": "Says 7"}], files=[])),
        ("evals/evals.json", [OLDER]),
        ("evals/evals.json", OLDER),
        ("evals/evals.json", {"cases": [OLDER]}),
        ("evals/evals.jsonl", f"\n{json.dumps(OLDER)}\n\n"),
        ("evals/evals.yaml", YAML),
        ("evals/evals.yml", YAML.replace("\n", "\r\n").encode("utf-8-sig")),
        ("evals/evals.json", json.dumps([OLDER], indent="\t").encode("utf-16")),
    ],
)
def test_every_form_gives_the_same_case(skill, name, content):
    found = read(skill, {name: content})
    assert (found.cases, found.warnings) == ((SUM,), ())


def test_a_file_of_one_case_is_named_for_its_file(skill):
    case = {"name": "A sum", "skills": ["sums"], "query": "Go.", "expected_behavior": ["Adds"]}
    found = read(skill, {"evaluations/add.json": case | {"success_criteria": ["Says 7"]}})
    assert found.cases == (Case("add", "Go.", (Judged("Adds"), Judged("Says 7"))),)


def test_files_are_read_together_and_a_copied_case_counts_once(skill):
    triggers = [{"id": "a", "query": "Hi", "should_trigger": False}]
    files = {"evals/evals.json": [OLDER], "evals/copy.json": [OLDER], "evals/t.json": triggers}
    found = read(skill, files | {"evals/config.yml": "attempts: 3"})
    assert found.cases == (SUM, Case("t-a", "Hi", should_trigger=False))
    assert ["config.yml" in each for each in found.warnings] == [True]


@pytest.mark.parametrize("path", ["", "evals", "evals/evals.json"])
def test_cases_elsewhere_bring_their_own_inputs(skill, tmp_path, path):
    other = tmp_path / "other"
    cases = json.dumps(guide(files=["evals/files/a.csv"]))
    write_files(other, {"evals/evals.json": cases, "evals/files/a.csv": "1"})
    [case] = read(skill, {}, other / path).cases
    assert case.files == {"a.csv": str(other / "evals/files/a.csv")}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"expected_skill": "sums"}, True),
        ({"expected_skill": None}, False),
        ({"expected_skill": "other"}, False),
        ({"expected_skill": "other", "acceptable_skills": ["sums"]}, None),
        ({"expected_skill": "sums", "should_trigger": "false"}, False),
        ({}, None),
    ],
)
def test_whether_the_skill_should_load(skill, fields, expected):
    assert one(skill, **fields)[0].should_trigger is expected


@pytest.mark.parametrize(
    ("given", "check"),
    [
        ({"type": "contains_phrase", "phrase": "7"}, Phrase("T", "7")),
        ({"type": "not_contains", "value": 7}, Phrase("T", "7", absent=True)),
        ({"type": "not_contains_pattern", "pattern": "7+"}, Pattern("T", "7+", absent=True)),
        ({"type": "file_exists", "path": "*.md", "absent": True}, FileExists("T", "*.md", True)),
        ({"type": "command", "command": "true"}, Command("T", "true")),
        ({"type": "semantic"}, Judged("T")),
    ],
)
def test_an_assertion_becomes_its_check(skill, given, check):
    case, warnings = one(skill, assertions=[{"text": "T", **given}], expected_script="sum.py")
    assert (case.checks, warnings) == (
        (check, RanScript("The script sum.py was run", "sum.py")),
        "",
    )


def test_a_case_with_only_an_expected_output_is_judged_against_it(skill):
    [check] = one(skill, expected_output="A total of 7")[0].checks
    assert isinstance(check, Judged)
    assert "A total of 7" in check.text


def test_what_cannot_be_done_as_written_is_named(skill):
    in_a_file = {"text": "T", "type": "contains", "value": "7", "file": "out.txt"}
    case, warnings = one(skill, assertions=[in_a_file], setup="make", fils=["a"])
    assert [type(check) for check in case.checks] == [Judged]
    assert "out.txt" in case.checks[0].text
    assert "a judge decides this `contains` check" in warnings
    assert "line 12: `setup` is not supported" in warnings
    assert "Did you mean 'files'?" in warnings


@pytest.mark.parametrize(
    ("fields", "names"),
    [
        ({"files": ["evals/files/a.csv"]}, ["a.csv"]),
        ({"files": "files\\a.csv"}, ["a.csv"]),
        ({"files": ["skills/sums/evals/files/a.csv"]}, ["a.csv"]),
        (
            {"files": ["evals/files/a.csv"], "prompt": "evals/files/a.csv"},
            ["evals/files/a.csv"],
        ),
        ({"files": ["evals/files/app"]}, ["app/b.py"]),
        ({"expected_skill": "sums"}, ["a.csv", "app/b.py"]),
        ({"prompt": "Sum /workspace/input/a.csv"}, ["input/a.csv", "input/app/b.py"]),
        ({"expected_skill": "sums", "files": []}, []),
        ({}, []),
    ],
)
def test_inputs_get_the_names_that_the_prompt_expects(skill, fields, names):
    case, _ = one(skill, {"evals/files/a.csv": "1", "evals/files/app/b.py": "2"}, **fields)
    assert sorted(case.files) == names
    assert all(Path(path).name == Path(name).name for name, path in case.files.items())


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ('"assertions": [{"type": "contains_pattern", "pattern": "("}]', "pattern is invalid"),
        ('"assertions": [{"text": "T", "type": "contains_frase", "phrase": "a"}]', "Did you mean"),
        ('"assertions": [{"type": "vibes"}]', "no check of type `vibes`"),
        ('"assertions": [{"text": "T", "type": "command"}]', "has no `command`"),
        ('"assertions": [{"type": "file_exists", "path": "../a"}]', "outside"),
        ('"assertions": [7]', "nothing to check"),
        ('"files": ["gone.csv"]', "does not exist"),
        ('"files": ["../outside.txt"]', "leaves the skill"),
        ('"files": ["link.txt"]', "leaves the skill"),
        ('"files": ["linked"]', "a link that leaves"),
        ('"files": [".env"]', "may hold keys"),
        ('"should_trigger": "maybe"', "true or false"),
        ('"id": "1"', "has the id '1' too"),
        ('"prompt": "Again."', "twice"),
        ('"id" 2', "invalid JSON"),
    ],
)
def test_a_fault_is_refused_with_its_line_and_a_fix(skill, fault, said):
    write_files(skill.parent, {"outside.txt": "private", "sums/.env": "A=1", "sums/linked/a": ""})
    for link in ("link.txt", "linked/link.txt"):
        (skill / link).symlink_to(skill.parent / "outside.txt")
    text = f'[{{"id": 1, "prompt": "[,"}},\n {{"prompt": "Go.",\n\n  {fault}}}]'
    with pytest.raises(SkillyardError, match=said) as raised:
        read(skill, {"evals/evals.json": text})
    assert "evals.json, line 4: " in raised.value.message
    assert raised.value.bad_input
    assert raised.value.fix


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("evals.yaml", "- prompt: Go.\n\n- id: 2"),
        ("evals.jsonl", '{"prompt": "Go."}\n\n{"id": 2}'),
        ("evals.jsonl", '{"prompt": "Go."}\n\n{"id"'),
    ],
)
def test_lines_are_known_in_each_syntax(skill, name, text):
    with pytest.raises(SkillyardError, match=f"{name}, line 3: "):
        read(skill, {f"evals/{name}": text})


def test_a_dry_run_lists_every_missing_input(skill):
    found = read(skill, {"evals/evals.json": guide(files=["a", "b"])}, dry_run=True)
    assert ["A real run will refuse" in each for each in found.warnings] == [True, True]


@pytest.mark.parametrize("name", ["tests/cases.json", "evals/tasks.json"])
def test_a_case_file_that_runs_could_read_is_refused(skill, name):
    with pytest.raises(SkillyardError, match=f"could read the answers, in its file {name}"):
        read(skill, {name: [{"task": "Sum it.", "expected": "7"}]}, skill / name)


def test_a_case_file_may_not_link_out_of_the_skill(skill):
    write_files(skill.parent, {"evals/evals.json": json.dumps([OLDER])})
    (skill / "evals").symlink_to(skill.parent / "evals")
    with pytest.raises(SkillyardError, match="a link that leaves"):
        read(skill, {})


@pytest.mark.parametrize("limit", ["parse_bytes", "input_bytes", "input_files"])
def test_limits_hold(skill, limit):
    files = {"evals/evals.json": guide(files=["a", "b"]), "a": "1", "b": "2"}
    with pytest.raises(SkillyardError, match=limit):
        read(skill, files, limits=Limits(**{limit: 1}))


def test_claude_plugin_cases_are_named_as_unsupported(skill):
    with pytest.raises(SkillyardError, match="`claude plugin eval` are not supported"):
        read(skill, {"evals/sum/prompt.md": "Sum it."})
