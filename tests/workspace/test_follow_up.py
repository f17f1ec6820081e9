"""What a session's later turns inherit: the output folder, or the workspace with its settings."""

import os
import shutil
from pathlib import Path

from tests.support.model_server import call
from tests.support.rig import delivered


def write(text, *names):
    return [call("write_file", path=name, text=text) for name in names]


def test_a_later_turn_replaces_only_its_own_untouched_files(rig):
    first = rig.run(*write("1", "own", "edited"))
    Path(first.out_dir, "edited").write_text("the user's")
    rig.run(*write("another's", "theirs"), out=first.out_dir)
    later = rig.run(*write("2", "own", "edited", "theirs"), session=first.session_id)
    assert later.out_dir == first.out_dir
    assert delivered(later) == {"own": "2", "edited-2": "2", "theirs-2": "2"}
    kept = [Path(first.out_dir, name).read_text() for name in ("edited", "theirs")]
    assert kept == ["the user's", "another's"]


def test_out_holds_for_its_own_turn(rig):
    session = rig.run(out=False).session_id
    rig.run(session=session, out="first/deep")  # with no files, it is not made yet
    outs = [rig.run(*write("x", "a"), session=session, out=out) for out in ("other", False, None)]
    assert [each.out_dir for each in outs] == [
        os.path.realpath("other"),
        None,
        os.path.realpath("first/deep"),
    ]


def test_a_folder_that_has_become_a_link_gives_way_to_a_new_one(rig):
    session = rig.run(*write("1", "a"), out="out").session_id
    shutil.move("out", "elsewhere")
    Path("out").symlink_to("elsewhere")
    second, third = (rig.run(*write(text, "a"), session=session) for text in "23")
    assert second.out_dir == third.out_dir and second.out_dir.endswith(second.run_id)
    assert any("can no longer go to" in text for text in second.warnings)
    assert (Path("out/a").read_text(), delivered(third)) == ("1", {"a": "3"})


def test_an_import_cannot_choose_the_folder(rig, monkeypatch):
    session = rig.run(*write("1", "a"), out="out", bot="default").session_id
    with rig.yard() as yard:
        yard.bots.export("default", "bot.jsonl")
    monkeypatch.setenv("SKILLYARD_HOME", str(rig.folder / "other-home"))
    with rig.yard() as yard:
        yard.bots.import_("bot.jsonl")
    later = rig.run(*write("2", "a"), session=session)
    assert later.out_dir.endswith(later.run_id)


def test_an_import_cannot_expose_a_file(rig, monkeypatch):
    Path("own").mkdir()
    with rig.yard(expose=[".env"]) as yard:
        run_id = yard.submit("Go.", workspace="own", bot="default").run_id
        yard.bots.export("default", "bot.jsonl")
    monkeypatch.setenv("SKILLYARD_HOME", str(rig.folder / "other-home"))
    with rig.yard() as yard:
        yard.bots.import_("bot.jsonl")
        assert yard.runs.events(run_id)[0].data.settings.expose == ()


def test_a_schedule_that_a_later_turn_makes_has_a_folder_for_each_run(rig):
    session = rig.run(bot="default").session_id
    rig.run(call("schedule_create", id="s", prompt="Go.", every="1h"), session=session)
    [created] = rig.facts("schedule.created")
    assert created.plan.run.out_dir.endswith("/skillyard-out/$RUN")


def test_expose_and_no_undo_go_with_the_workspace_until_it_is_named_again(rig):
    def settings_of(**options):
        result = rig.run(**options)
        [started] = rig.facts("run.started")
        return result, (started.settings.expose, started.settings.undo)

    Path("own").mkdir()
    first, given = settings_of(workspace="own", settings={"expose": [".env"], "undo": False})
    later, kept = settings_of(session=first.session_id)
    assert given == kept == ((".env",), False)
    assert any("keeps --expose .env, --no-undo" in text for text in later.warnings)
    assert settings_of(session=first.session_id, workspace="own")[1] == ((), True)
