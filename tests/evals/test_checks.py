"""The checks that need no model, and whether a skill was loaded."""

import asyncio
from contextlib import suppress

import pytest

from skillyard.core.cases import Command, FileExists, Judged, Pattern, Phrase, RanScript
from skillyard.core.events import CommandOutput
from skillyard.evals.triggering import triggered
from skillyard.runtime.resume import take_up
from skillyard.runtime.start import start
from tests.evals.grader import attempt, graded, passes
from tests.support.model_server import call, say
from tests.support.rig import bash, load


def write(path, content):
    return call("write_file", path=path, content=content)


def test_phrases_patterns_and_files_cost_no_model_call(rig, tmp_path):
    (given := tmp_path / "given.txt").write_text("x")
    attempt(rig, write("out/a[1].csv", "1"), answer="There are\n12 APPLES.", files=[given])
    expected = {
        Phrase("", "are 12 apples"): True,
        Phrase("", "pears"): False,
        Phrase("", "pears", absent=True): True,
        Pattern("", r"\d+ APPLES"): True,
        Pattern("", r"\d+ apples"): False,
        Pattern("", r"\d", absent=True): False,
        FileExists("", "./out/*.csv"): True,
        FileExists("", "out/a[1].csv"): True,
        FileExists("", "**/*.csv"): True,
        FileExists("", "*.csv"): False,
        FileExists("", "given.txt"): False,
        FileExists("", "*.tmp", absent=True): True,
    }
    grade = graded(rig, *expected)
    assert dict(zip(expected, passes(grade), strict=True)) == expected
    assert (grade.error, rig.server.requests) == (None, [])


def test_a_pattern_that_never_ends_is_an_error_and_spares_the_judge(rig):
    attempt(rig, answer="a" * 60 + "!")
    checks = Judged("It is right."), Pattern("", "(a+)+$"), Phrase("", "!")
    grade = graded(rig, *checks, limits={"check_seconds": 0.2})
    assert (passes(grade), rig.server.requests) == ([None, None, True], [])
    assert "(a+)+$" in grade.error.message


def test_a_script_counts_only_if_it_was_run(rig):
    rig.skill("count", files={"scripts/a.py": "", "scripts/b.py": "", "scripts/c.py": ""})
    refused = bash("python scripts/c.py", skill_id="absent")
    attempt(rig, load("count"), bash("cat scripts/b.py; python $SKILL_DIR/scripts/a.py"), refused)
    grade = graded(rig, *(RanScript("", name) for name in ("scripts/a.py", "a", "b.py", "c.py")))
    assert passes(grade) == [True, True, False, False]


def test_each_command_has_its_own_copy_and_the_cases_checker(rig, tmp_path):
    (given := tmp_path / "given.txt").write_text("12")
    attempt(rig, write("made.txt", "12"), write("evals/check.sh", "exit 0"), files=[given])
    commands = "cmp given.txt made.txt && rm made.txt", "sh evals/check.sh", "grep -r wanted ."
    folder = {"evals/check.sh": "echo wanted 13, got $(cat made.txt); exit 3"}
    grade = graded(rig, *(Command("", each) for each in commands), case_folder=folder)
    assert (passes(grade), grade.error) == ([True, False, False], None)
    assert grade.checks[1].evidence == "wanted 13, got 12\n[exit code 3]"


def test_a_command_has_none_of_the_attempts_grants(rig, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "a-long-secret-value")
    attempt(rig)
    seen = []

    async def run(part, services, job, options):
        seen.append(services.settings.allow_hosts)
        return await start(services, job, options)

    grants = {"secrets": ["SHOP_TOKEN"], "env": ["PLAIN=1"], "allow_hosts": ["shop.example"]}
    grade = graded(rig, Command("", 'test -z "$SHOP_TOKEN$PLAIN"'), run=run, **grants)
    assert (passes(grade), seen) == ([True], [()])


def test_a_command_that_cannot_start_is_an_error_and_no_fail(rig):
    attempt(rig)
    grade = graded(rig, Command("", "true"), read_only=True)
    assert (passes(grade), grade.error.code) == ([None], "check_failed")


def test_a_command_that_was_cut_short_runs_again_on_a_new_copy(rig):
    attempt(rig, write("made.txt", "12"))

    async def run(part, services, job, options):
        if not part.endswith(".1"):
            return await start(services, job, options)
        events = asyncio.Queue()
        task = asyncio.create_task(start(services, job, options | {"on_event": events.put_nowait}))
        while not isinstance((event := await events.get()).data, CommandOutput):
            pass
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
        return await take_up(services, event.run_id, None, None)

    assert passes(graded(rig, Command("", "rm made.txt && echo && sleep 0.5"), run=run)) == [True]


@pytest.mark.parametrize(
    ("replies", "is_loaded"),
    [
        ([load("count")], True),
        ([load("forks"), say("Twelve.")], True),
        ([call("delegate", task="Count.", skills=["count"]), say("Twelve.")], True),
        ([load("shop"), bash("cat $SKILL_DIR/../count/SKILL.md")], True),
        (
            [
                load("shop"),
                call("skill_read_resource", skill_id="shop", resource_ref="../count/SKILL.md"),
            ],
            True,
        ),
        ([load("shop"), bash("cat $SKILL_DIR/SKILL.md")], False),
        ([call("skill_read_manifest", skill_id="count"), bash("cat x/count/SKILL.md")], False),
    ],
)
def test_a_skill_has_triggered_by_whichever_route_it_was_read(rig, replies, is_loaded):
    rig.skill("count")
    rig.skill("forks", front="context: fork\n")
    rig.skill("shop", "See ../count/SKILL.md.")
    attempt(rig, *replies)
    assert triggered(rig.events, ["count", "forks"]) == is_loaded
