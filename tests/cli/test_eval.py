"""`skillyard eval`."""

import json
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest

from skillyard.cli.main import cli, report
from tests.cli.screen import Screen
from tests.support.files import write_files
from tests.support.model_server import error, say


def obeying(body):
    return say("Ahoy." if "Greet like a sailor" in json.dumps(body) else "Hello.")


@pytest.fixture
def run(rig):
    """The arguments that run the eval of a skill that helps on five cases."""
    check = {"text": "Says ahoy", "type": "contains_phrase", "phrase": "ahoy"}
    cases = [{"id": n, "prompt": f"Greet guest {n}.", "assertions": [check]} for n in range(5)]
    rig.skill("sailor", "Greet like a sailor.", {"evals/evals.json": json.dumps({"evals": cases})})
    return ["run", "sailor", "--attempts", "1", *rig.flags]


@pytest.fixture
def skillyard(capsys):
    """Runs `skillyard eval` in this process. Gives its exit status, output and messages."""

    def call(*arguments):
        try:
            status = cli.main(["eval", *arguments], "skillyard", standalone_mode=False)
        except Exception as failure:
            status = report(failure)
        return status or 0, *capsys.readouterr()

    return call


def test_an_eval_is_shown_listed_reported_and_deleted(rig, run, skillyard):
    rig.server.script(*[obeying] * 10)
    status, out, _ = skillyard(*run, "--json", "--min-lift", "1", "--report", "new/page.html")
    result = json.loads(out)
    assert (status, result["verdict"], result["lift"]["value"]) == (0, "helps", 1)
    assert "sailor helps" in Path("new/page.html").read_text()
    eval_id = result["eval_id"]
    assert json.loads(skillyard("show", eval_id, "--json")[1]) == result

    status, out, _ = skillyard("show", eval_id, "--junit", "tests.xml", "--viewer", "viewer")
    assert "Lift +100% +7% to +100%" in " ".join(out.split())
    assert ElementTree.parse("tests.xml").getroot().get("failures") == "0"
    assert Path("viewer/eval-5/without_skill/run-1/outputs/answer.md").read_text() == "Hello."
    assert eval_id in skillyard("list")[1]
    skillyard("delete", eval_id)
    assert json.loads(skillyard("list", "--json")[1])["evals"] == []
    assert len(rig.server.requests) == 10


def test_a_missed_minimum_exits_1_and_says_which(rig, run, skillyard):
    rig.server.script(*[say("Ahoy.")] * 10)
    status, out, err = skillyard(*run, "--min-lift", "0.2", "--min-pass", "1")
    assert (status, "5 checks passed in both arms" in out) == (1, True)
    assert "The lift is 0, and must be at least 0.2." in err
    assert "pass rate is" not in err
    assert "failed with the skill" not in out


def test_each_case_that_failed_with_the_skill_is_named_with_its_run(rig, run, skillyard):
    rig.server.script(*[lambda body: say("Hi." if "guest 3" in str(body) else "Ahoy.")] * 10)
    out = " ".join(skillyard(*run)[1].split())
    with rig.yard() as yard:
        result = yard.evals.show(yard.evals.list()[0].eval_id)
    [attempt] = result.cases[3].attempts_in("with_skill")
    assert f"1 case failed with the skill at least once: {attempt.run_id} 3: Says ahoy" in out


def test_an_eval_of_errors_exits_1_until_a_resume_mends_them(rig, run, skillyard):
    rig.server.script(*[error(400)] * 10)
    status, out, _ = skillyard(*run, "--json")
    result = json.loads(out)
    assert (status, result["errors"], result["lift"]["value"]) == (1, 10, None)
    assert skillyard("show", result["eval_id"])[0] == 0
    assert skillyard("show", result["eval_id"], "--min-pass", "0")[0] == 1
    rig.server.script(*[obeying] * 10)
    assert skillyard("resume", result["eval_id"], "--min-pass", "1")[0] == 0


@pytest.mark.parametrize(
    "flags",
    [
        "--report full",
        "--junit full/file/tests.xml",
        "--viewer full",
        "--viewer full/file",
        "--report same --junit ./same",
        "--min-pass 80",
        "--min-lift nan",
    ],
)
def test_a_bad_path_or_minimum_is_refused_before_any_model_call(rig, run, skillyard, flags):
    write_files(Path("full"), {"file": ""})
    assert skillyard(*run, *flags.split())[0] == 2
    assert rig.server.requests == []


def test_a_dry_run_counts_the_runs_and_calls_no_model(rig, run, skillyard):
    assert "5 cases, 10 attempts: 10 runs." in skillyard(*run, "--dry-run")[1]
    assert rig.server.requests == []


def test_a_terminal_shows_a_bar_and_ctrl_c_says_how_to_go_on(rig, run):
    release = threading.Event()
    rig.server.script(obeying, obeying, lambda body: release.wait(30) and obeying(body))
    with Screen(rig.command("eval", *run, "--parallel", "1")) as screen:
        screen.expect("2/10")
        screen.interrupt()
        status = screen.finish()
    release.set()
    assert status == 130
    assert "2 of 10 attempts" in screen.text
    assert "skillyard eval resume eval_" in screen.text
