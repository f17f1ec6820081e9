"""The help, and what a slip on the command line is answered with."""

import io
import json
import re
import sys

import click
import pytest

from skillyard import SkillyardError
from skillyard.cli.main import cli, report
from tests.support.model_server import say
from tests.support.rig import write_files
from tests.workflows.building import flow, use


@pytest.fixture
def typed(rig, capsys, monkeypatch):
    """The status, stdout and stderr of a command line, in this process for speed."""

    def run(line, *more, stdin=b""):
        words = [*line.split(), *more]
        monkeypatch.setattr(sys, "argv", ["skillyard", *words])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        try:
            status = cli.main(words, prog_name="skillyard", standalone_mode=False)
        except Exception as error:
            status = report(error)
        return (status or 0, *capsys.readouterr())

    return run


def every_command():
    found = [cli]
    for command in found:
        found += getattr(command, "commands", {}).values()
    return found


def help_of(command):
    """With the root's settings, since click keeps the help option that it first makes."""
    return command.get_help(click.Context(command, terminal_width=78, **cli.context_settings))


def test_no_summary_is_cut_in_a_terminal_of_80_columns():
    groups = [each for each in every_command() if isinstance(each, click.Group)]
    lists = [help_of(each).split("Commands:")[1] for each in groups]
    assert [line for text in lists for line in text.splitlines() if line.endswith("...")] == []


def test_no_help_has_a_range_in_symbols():
    helps = map(help_of, every_command())
    assert [line for text in helps for line in text.splitlines() if re.search("x[<>]", line)] == []


def test_every_command_takes_json():
    leaves = [each for each in every_command() if not isinstance(each, click.Group)]
    assert [c.name for c in leaves if not any("--json" in p.opts for p in c.params)] == []


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("exec csv-report python -c 1", "put -- before the command"),
        ("exec csv-report", "Name a command"),
        ("run a --timeout 5m", "number of seconds"),
        ("run a --max-rounds x", "whole number"),
        ("run a --max-tokens 9", "It is now --max-total-tokens."),
        ("run a --max-rounds 0", "1 or more"),
        ("serve --port 70000", "The most is 65,535."),
        ("schedule next a --count x", "whole number"),
        ("run a b", "Quote the prompt"),
        ("memory set key a b", "Quote the text"),
        ("schedule add hi", "--at, --every and --cron"),
        ("workflow check nope.yaml", "No such file"),
        ("config set read_only maybe", "Give true or false."),
        ("config set limits.rounds many", "Give a whole number."),
        ("--json list", "put it after the command"),
    ],
)
def test_a_slip_is_answered_with_its_remedy_and_makes_no_run(typed, line, advice):
    status, out, err = typed(line)
    assert (status, advice in out + err) == (2, True), out + err
    assert json.loads(typed("runs list --json")[1])["runs"] == []


def test_check_takes_a_skills_name_even_if_the_skill_cannot_be_loaded(rig, typed):
    typed("init invoice")
    assert "Checked 1 skill" in typed("check invoice")[1]
    main = rig.folder / ".agents/skills/invoice/SKILL.md"
    main.unlink()
    main.symlink_to("gone.md")
    assert typed("check invoice")[0] == 1


def test_a_workflows_input_can_be_piped_and_a_missing_one_is_asked_for(rig, typed):
    named = {"Named": {"type": "object", "required": ["name"]}}
    step = use("list_files", "files")
    document = flow(step, path="name", schemas=named, input={"schemaId": "Named"})
    write_files(rig.folder, {"flow.json": json.dumps(document)})
    assert typed("workflow run flow.json --input -", stdin=b"name: Ada")[:2] == (0, "Ada\n")
    unread = rig.cli("workflow", "run", "flow.json", stdin="name: Ada")
    assert "Piped input is not read" in unread.stderr
    assert "add --input FILE" in unread.stderr


def test_resuming_a_run_that_has_failed_says_that_nothing_was_tried(rig, typed):
    failed = rig.run(say("a"), say("b"), schema={"type": "object"})
    asked = len(rig.server.requests)
    status, out, err = typed("runs resume --json", failed.run_id)
    assert (status, json.loads(out)["error"]["code"]) == (1, "output_invalid")
    assert "had already ended (failed), so nothing was tried" in err
    assert failed.session_id in err
    assert len(rig.server.requests) == asked


def test_approving_an_interrupted_run_points_to_resume(rig, typed):
    rig.interrupt_a_command()
    run_id = json.loads(typed("runs list --json")[1])["runs"][0]["run_id"]
    assert f"runs resume {run_id}" in typed("runs approve", run_id)[2]
    rig.server.script(say("Done."))
    status, _, err = typed("runs resume", run_id)
    assert (status, "already ended" in err) == (0, False)


def test_a_worker_counts_the_runs_that_it_advanced(rig):
    rig.server.script(say("Done."))
    with rig.yard() as yard:
        yard.submit("Go.")
    counts = {"completed": 1, "failed": 0, "cancelled": 0, "waiting": 0, "interrupted": 0}
    assert rig.json("worker", "--once") == {"advanced": counts}


def test_a_bot_that_lists_an_absent_skill_earns_a_warning_and_is_named_when_run(rig, typed):
    write_files(rig.folder, {"ada.yaml": "{version: 1, name: ada, skills: [csv-report, nope]}"})
    status, _, err = typed("bot add ada.yaml")
    assert (status, err.count("warning:"), "'nope'" in err) == (0, 1, True)
    with (
        rig.yard(skill_dirs=None) as yard,
        pytest.raises(SkillyardError, match=r"bot 'ada'.*'nope'"),
    ):
        yard.run("Go.", bot="ada")


def test_a_schedule_is_found_by_its_id_alone_unless_several_bots_have_it(rig, typed, monkeypatch):
    manifest = rig.bot("ada")
    rig.bot("bob")
    with rig.yard() as yard:
        for bot, name in (("ada", "both"), ("bob", "both"), ("bob", "sales")):
            yard.schedules.add("Hi.", every="1d", bot=bot, schedule_id=name)
        digest = yard.bots.show("ada").digest
    assert json.loads(typed("schedule pause sales --json")[1])["bot"] == "bob"
    assert "ada, bob" in typed("schedule remove both")[2]
    assert "list --all" in typed("schedule next nope")[2]
    assert typed("schedule remove sales --bot ada")[0] == 2
    with monkeypatch.context() as managed:
        managed.setenv("SKILLYARD_BOT_MANIFEST", str(manifest))
        managed.setenv("SKILLYARD_BOT_SHA256", digest)
        assert "'ada' has no schedule" in typed("schedule remove sales")[2]
    assert typed("schedule remove sales")[:2] == (0, "Removed sales.\n")
