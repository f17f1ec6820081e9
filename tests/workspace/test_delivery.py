"""What a run made is delivered or named, only where it was meant to go, and with no secret."""

import base64
import io
import json
import os
from pathlib import Path

import pytest

from skillyard import SkillyardError
from skillyard.core.fs.safe_dir import remove_tree
from tests.support.model_server import say
from tests.support.rig import bash, delivered, write_files

SECRET = "made-up-4f9a1c77e2"
WITH_SECRET = {"secrets": ["SHOP_TOKEN"]}


@pytest.fixture(autouse=True)
def surroundings(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.name: path.stat().st_mode & 0o7777 for path in files}


def test_a_file_is_delivered_no_more_open_than_it_was(rig):
    given = {"private": 0o600, "team": 0o640, "run.sh": 0o755, "closed/inner": 0o644}
    for name, mode in given.items():
        (write_files(rig.folder, {name: "old"}) / name).chmod(mode)
    Path("closed").chmod(0o700)
    line = """
        rm private; mkdir -m 700 keys
        echo new | tee private team run.sh closed/inner keys/id plain made.sh key
        chmod 600 key; chmod 4755 made.sh
    """
    result = rig.run(bash(line), files=["private", "team", "run.sh", "closed"], out="out")
    with rig.yard() as yard:
        yard.runs.download(result.run_id, "again")
    expected = dict.fromkeys(["private", "inner", "id", "key"], 0o600)
    expected |= {"team": 0o640, "run.sh": 0o755, "plain": 0o644, "made.sh": 0o644}
    assert modes("out") == modes("again") == expected

    Path("out/plain").chmod(0o600)
    later = rig.run(bash("echo later | tee key plain"), out="out")
    assert delivered(later) == {"key": "later\n", "plain": "later\n"}
    assert modes("out") == expected | {"plain": 0o600}


def test_what_is_skipped_is_named_once(rig):
    line = """
        mkdir -p site/.git node_modules .cache env __pycache__
        touch site/.git/HEAD site/index node_modules/a .cache/a env/pyvenv.cfg; mkfifo pipe
    """
    result = rig.run(bash(line))
    [warning] = [text for text in result.warnings if text.startswith("Left in")]
    named = warning.rpartition(": ")[2].removesuffix(".").split(", ")
    assert sorted(named) == [".cache", "env", "node_modules", "pipe", "site/.git"]
    later = rig.run(bash("touch more"), session=result.session_id)
    assert later.status == "completed" and not any("Left in" in text for text in later.warnings)


@pytest.mark.parametrize(
    ("line", "limits"),
    [
        ("touch b", {"artifact_files": 1}),
        ("echo too long > b", {"artifact_bytes": 5}),
        ("mkdir -p $(printf 'b/%.0s' $(seq 300))", {}),
    ],
)
def test_a_run_that_could_not_deliver_everything_fails(rig, line, limits):
    result = rig.run(bash(f"echo 1 > a; {line}"), settings={"limits": limits})
    assert (result.status, result.error.code) == ("failed", "delivery_incomplete")
    assert result.sandbox.failure_stage == "delivery" and "1 file: b" in result.error.message
    assert (result.output, delivered(result)) == ("Done.", {"a": "1\n"})
    assert rig.run(bash("touch c"), session=result.session_id).status == "completed"


@pytest.mark.embedded
def test_a_run_whose_workspace_is_lost_fails(rig, home):
    def losing(_):
        remove_tree(next(home.glob("sessions/*/workspace")))
        return say("Done.")

    assert rig.run(bash("touch a"), losing).error.code == "delivery_incomplete"


def test_in_the_users_own_folder_nothing_needs_delivering(rig):
    Path("own").mkdir()
    settings = WITH_SECRET | {"limits": {"artifact_files": 1}}
    result = rig.run(bash("echo $SHOP_TOKEN | tee a b"), workspace="own", settings=settings)
    assert result.status == "completed" and sorted(os.listdir("own")) == ["a", "b"]
    assert Path("own/a").read_text() == f"{SECRET}\n"
    with rig.yard() as yard:
        assert b"".join(yard.runs.artifact(result.run_id, "a")) == b"[redacted SHOP_TOKEN]\n"


def test_a_link_named_as_the_default_folder_is_not_followed(rig):
    def link(_):
        Path("skillyard-out").symlink_to("elsewhere")
        return bash("touch planted")

    Path("elsewhere").mkdir()
    late = rig.run(link)
    assert late.error.code == "folder_unwritable"
    made = rig.run(bash("touch planted"), out="out")
    with rig.yard() as yard:
        for attempt in (
            lambda: yard.run("Go."),
            lambda: yard.runs.download(made.run_id),
            lambda: yard.toolbox().call("write_file", {"path": "planted", "text": ""}),
            lambda: yard.schedules.add("Go.", every="1h"),
        ):
            with pytest.raises(SkillyardError, match="skillyard-out is a link"):
                attempt()
    assert os.listdir("elsewhere") == []


def test_a_secret_is_redacted_in_text_and_keeps_any_other_file_back(rig):
    line = r'echo "Bearer $SHOP_TOKEN" > log; printf "\0$SHOP_TOKEN" > dump; echo fine > plain'
    result = rig.run(bash(line), settings=WITH_SECRET)
    assert delivered(result) == {"log": "Bearer [redacted SHOP_TOKEN]\n", "plain": "fine\n"}
    assert result.error.code == "delivery_incomplete" and "dump" in result.error.message
    assert any("SHOP_TOKEN" in text and text.endswith(": log.") for text in result.warnings)
    later = rig.run(bash("cp log copy"), session=result.session_id)
    assert delivered(later) == {"copy": "Bearer [redacted SHOP_TOKEN]\n"}


def exported(rig, **settings):
    """The contents of all its files, and its warnings."""
    with rig.yard(**settings) as yard:
        warnings = yard.bots.export("default", file := io.BytesIO()).warnings
    assert SECRET.encode() not in file.getvalue()
    records = map(json.loads, file.getvalue().splitlines())
    chunks = (base64.b64decode(each["data"]) for each in records if each["type"] == "chunk")
    return b"".join(chunks).decode(), " ".join(warnings)


def test_no_export_holds_a_secret(rig, monkeypatch):
    rig.run(bash('echo "Bearer $SHOP_TOKEN" > log'), bot="default", settings=WITH_SECRET)
    with monkeypatch.context() as patch:
        patch.setenv("SHOP_TOKEN", "renewed-since")
        contents, warnings = exported(rig)
    assert SECRET not in contents and "log (it holds the value of a secret)" in warnings
    line = 'mkdir .git; echo "url $SHOP_TOKEN" > .git/config; ln -s $SHOP_TOKEN link'
    rig.run(bash(line), bot="default", settings=WITH_SECRET)
    contents, warnings = exported(rig)
    assert SECRET not in contents and "url [redacted SHOP_TOKEN]" in contents
    assert ".git/config" in warnings and "link (it holds the value of SHOP_TOKEN)" in warnings


def test_a_file_that_was_stored_with_a_secret_does_not_leave_with_it(rig):
    write_files(rig.folder, {"given": SECRET})
    result = rig.run(bash("cp given made"), bot="default", files=["given"])
    with rig.yard(**WITH_SECRET) as yard:
        assert delivered(yard.runs.download(result.run_id, "x")) == {
            "made": "[redacted SHOP_TOKEN]"
        }
        assert b"".join(yard.runs.artifact(result.run_id, "made")) == b"[redacted SHOP_TOKEN]"
    with pytest.raises(SkillyardError, match=r"given of run_\w+ holds the value of SHOP_TOKEN"):
        exported(rig, **WITH_SECRET)


def test_an_export_replaces_only_an_export_of_its_bot(rig):
    rig.bot("ada")
    write_files(rig.folder, {"notes.txt": "mine"})
    with rig.yard() as yard:
        yard.bots.export("ada", "ada.jsonl")
        yard.bots.export("ada", "ada.jsonl")
        for name in ("notes.txt", "ada.jsonl"):
            before = Path(name).read_bytes()
            with pytest.raises(SkillyardError, match="is no export of 'default'"):
                yard.bots.export("default", name)
            assert Path(name).read_bytes() == before
