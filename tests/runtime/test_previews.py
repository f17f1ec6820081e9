"""An approval shows what it is about, and the ledger says who answered."""

import os
import pwd
from pathlib import Path

import pytest

from skillyard import Change
from skillyard.core.timeline import describe
from tests.support.model_server import call
from tests.support.rig import bash, write_files

ASK = {"ask": ["write_file", "edit_file"]}


def asked(rig, reply, files, **settings):
    write_files(rig.folder / "own", files)
    [request] = rig.run(reply, workspace="own", settings=ASK | settings).waiting
    return request


def test_an_edit_is_shown_as_the_diff_that_it_then_makes(rig):
    edit = call("edit_file", path="a.txt", old="b", new="é", all="true")
    request = asked(rig, edit, {"a.txt": "a\nb\nc\nb\n".encode("utf-16")})
    assert request.diff == "--- a.txt\n+++ a.txt\n@@ -1,4 +1,4 @@\n a\n-b\n+é\n c\n-b\n+é"
    assert request.details == {"path": "a.txt"}
    assert Path("own/a.txt").read_text("utf-16") == "a\nb\nc\nb\n"
    with rig.yard() as yard:
        yard.runs.approve(rig.events[0].run_id)
    assert Path("own/a.txt").read_text("utf-16") == "a\né\nc\né\n"


@pytest.mark.parametrize(
    ("old", "said"), [("old\n" * 500, "! Cut at"), (bytes(range(256)), "is not text")]
)
def test_where_the_diff_is_not_whole_the_text_is_shown_too(rig, old, said):
    write = call("write_file", path="a", text="new\n")
    request = asked(rig, write, {"a": old}, limits={"diff_bytes": 200})
    assert said in request.diff and len(request.diff) < 300
    assert request.details == {"path": "a", "text": "new\n"}


def test_a_secret_of_several_lines_is_redacted_in_a_diff(rig, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", key := "made-up-first\nmade-up-second")
    write = call("write_file", path="a", text="new\n")
    request = asked(rig, write, {"a": f"{key}\n"}, secrets=["SHOP_KEY"])
    assert request.diff.endswith("\n-[redacted SHOP_KEY]\n+new")


@pytest.mark.parametrize("expose", [[], [".env"]])
def test_a_hidden_file_is_shown_only_if_it_is_exposed(rig, expose):
    write = call("write_file", path=".env", text="A=1\n")
    request = asked(rig, write, {".env": "KEY=made-up\n"}, expose=expose)
    assert ("made-up" in request.diff, "it would fail" in request.diff) == (
        bool(expose),
        not expose,
    )


@pytest.mark.parametrize("where", ["private", "own"])
def test_a_command_is_shown_with_the_changes_so_far(rig, where):
    write_files(rig.folder / "own", dict.fromkeys(["a", "b", "c"], "old"))
    given = {"workspace": "own"} if where == "own" else {"files": ["own/a", "own/b", "own/c"]}
    replies = bash("echo new > a; rm b; touch n{1..100}"), bash("sh a")
    first = rig.run(*replies, settings={"ask": ["bash"]}, **given)
    with rig.yard() as yard:
        [request] = yard.runs.approve(first.run_id).waiting
    assert first.waiting[0].changes == ()
    expected = Change("a", "changed"), Change("b", "deleted"), Change("n1", "added")
    assert (request.changes[:3], len(request.changes), request.more_changes) == (expected, 100, 2)


def test_the_ledger_says_who_answered(rig):
    run_id = rig.run(bash("true"), bash("true"), settings={"ask": ["bash"]}).run_id
    with rig.yard() as yard:
        yard.runs.deny(run_id, by="support\ndesk")
        yard.runs.deny(run_id)
        answers = [each for each in yard.runs.events(run_id) if each.type == "request.answered"]
    login = pwd.getpwuid(os.getuid()).pw_name
    said = [describe(each.data)[1] for each in answers]
    assert said == ["deny, by support desk", f"deny, by {login}"]
