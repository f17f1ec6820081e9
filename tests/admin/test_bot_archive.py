"""A bot leaves one home as a file and arrives in another, or nothing changes."""

import asyncio
import base64
import hashlib
import io
import json
import os
import random
import tracemalloc
from collections import Counter
from pathlib import Path
from unittest.mock import AsyncMock

import pytest

from skillyard import Scope, SkillyardError, Worker
from skillyard.api.yard import services_of
from skillyard.core.clock import now_ms
from skillyard.core.paths import data_dir
from skillyard.workspace.folders import bot_lock_name
from tests.support.model_server import call, say
from tests.support.rig import bash, delivered, load, write_files

MANIFEST = b"# Kept as typed.\r\nversion: 1\r\nname: ada\r\nprompt: Be brief.\r\n"
FURNISH = (
    "python tidy.py > report.txt; mkdir -p .git empty; echo ref > .git/HEAD; "
    "cp in.bin $'odd\\xff%'; echo true > go.sh; chmod 750 go.sh; "
    "ln -s /no/where away; chmod 500 .git"
)


@pytest.fixture
def move(request, tmp_path_factory, monkeypatch):
    """Goes to a new home, and from a cluster to a new one."""

    def go():
        if in_a_cluster():
            monkeypatch.setenv(
                "SKILLYARD_DATABASE", request.getfixturevalue("servers").postgres.new_database()
            )
        monkeypatch.setenv("SKILLYARD_HOME", str(folder := tmp_path_factory.mktemp("new")))
        return folder

    return go


@pytest.fixture
def ada(rig):
    """Her first run. She has some of everything."""
    rig.skill("tidy", files={"tidy.py": "print('all tidy')"})
    write_files(rig.folder, {"in.bin": random.Random(1).randbytes(1_200_000)})
    with rig.yard() as yard:
        yard.bots.add(MANIFEST)
    saving = call("memory_save", key="stale", text="Forgotten since.")
    first = rig.run(
        load("tidy"), bash(FURNISH), saving, prompt="Long. " * 3000, bot="ada", files=["in.bin"]
    )
    with rig.yard() as yard:
        yard.memory.forget("stale", bot="ada")
        yard.memory.set("tea", "Prefers 抹茶 to coffee.", bot="ada")
        yard.memory.set("desk", "By the window.", bot="ada")
        yard.schedules.add("Report.", every="1h", schedule_id="hourly", bot="ada")
        yard.schedules.add(
            "Rest.", cron="0 9 * * *", tz="Asia/Tokyo", schedule_id="daily", bot="ada"
        )
        yard.schedules.pause("daily", bot="ada")
    return first


def in_a_cluster():
    return "SKILLYARD_DATABASE" in os.environ


def exported(rig, name="ada", **settings):
    with rig.yard(**settings) as yard:
        yard.bots.export(name, file := io.BytesIO())
    return file.getvalue()


def imported(rig, data, **settings):
    with rig.yard(**settings) as yard:
        return yard.bots.import_(io.BytesIO(data))


def work(rig, hours):
    async def main(yard):
        await Worker(yard, clock=lambda: now_ms() + hours * 3_600_000 + 5000).drain()

    with rig.yard() as yard:
        asyncio.run(main(yard))


def workspace():
    home = next(data_dir().glob("cluster-*"), data_dir())
    return home / "bots" / bot_lock_name(Scope(), "ada") / "workspace"


def records(data):
    return [json.loads(line) for line in data.splitlines()]


def packed(lines):
    """With an end record that fits."""
    lines = [line for line in lines if line["type"] != "end"]
    lines.append({"type": "end", "counts": Counter(line["type"] for line in lines)})
    return "".join(f"{json.dumps(line)}\n" for line in lines).encode()


def find(lines, **fields):
    return next(line for line in lines if fields.items() <= line.items())


def assert_untouched(rig, folder):
    assert [*folder.rglob("bots/*"), *folder.rglob("blobs/*"), *folder.rglob("sessions/*")] == []
    with rig.yard() as yard, pytest.raises(SkillyardError, match="no bot 'ada'"):
        yard.bots.export("ada", io.BytesIO())


def test_a_bot_moves_to_a_new_home_and_loses_nothing(rig, ada, move, monkeypatch):
    monkeypatch.setenv("SKILLYARD_BASE_URL", rig.server.url)
    monkeypatch.setenv("SKILLYARD_SKILL_DIRS", str(rig.skills))
    rig.server.script(say("Nothing new."))
    work(rig, hours=3)
    with rig.yard() as yard:
        before = yard.runs.list(), yard.runs.events(ada.run_id), yard.schedules.list(all=True)
        remembered = yard.memory.search(bot="ada")
    summary = rig.json("bot", "export", "ada", "-o", "ada.jsonl")
    assert [summary[each] for each in ("memories", "schedules", "sessions")] == [2, 2, 2]
    assert os.stat("ada.jsonl").st_mode & 0o777 == 0o600
    text = Path("ada.jsonl").read_text()
    assert base64.b64decode(find(records(text), type="manifest")["data"]) == MANIFEST

    move()
    done = rig.cli("bot", "import", "-", stdin=text)
    assert done.stdout == "Imported ada: 2 memories, 2 schedules, 2 sessions, 6 files.\n"
    assert rig.cli("gc").returncode == 0
    assert rig.cli("bot", "export", "ada").stdout == text
    with rig.yard() as yard:
        assert before == (
            yard.runs.list(),
            yard.runs.events(ada.run_id),
            yard.schedules.list(all=True),
        )
        assert yard.memory.search(bot="ada") == remembered
        assert [each.key for each in yard.memory.search("抹茶", bot="ada")] == ["tea"]
        assert b"".join(yard.runs.artifact(ada.run_id, "report.txt")) == b"all tidy\n"

    rig.run(bash("python tidy.py; cat report.txt .git/HEAD; ls -d empty"), session=ada.session_id)
    assert "all tidy\nall tidy\nref\nempty" in rig.texts[0]
    assert os.readlink(workspace() / "away") == "/no/where"
    assert (workspace() / os.fsdecode(b"odd\xff%")).read_bytes() == Path("in.bin").read_bytes()
    modes = [(workspace() / name).stat().st_mode & 0o777 for name in ("go.sh", ".git")]
    assert modes[0] == 0o750
    assert modes[1] == 0o500 or in_a_cluster()  # which keeps no mode of a folder
    assert "Long. Long." in json.dumps(rig.server.requests[-1])
    rig.server.script(say("Still nothing."))
    work(rig, hours=4)
    assert "Nothing new." in rig.sent(-1)
    with rig.yard() as yard:
        assert yard.runs.result(yard.runs.list()[0].run_id).output == "Still nothing."


def test_a_bad_or_cut_file_is_refused_by_its_line_and_changes_nothing(rig, ada, move):
    data, folder = exported(rig), move()
    nothing = hashlib.sha256().hexdigest()

    def refusal(given):
        with pytest.raises(SkillyardError) as caught:
            imported(rig, given)
        assert (caught.value.code, caught.value.bad_input) == ("export_invalid", True)
        assert_untouched(rig, folder)
        return caught.value.message

    def changed(where, *path, to):
        lines = records(data)
        inner = line = find(lines, **where)
        for name in path[:-1]:
            inner = inner[name]
        inner[path[-1]] = to
        message = refusal(packed(lines))
        assert f"line {lines.index(line) + 1}: " in message
        return message

    whole = data.splitlines(keepends=True)
    assert "not a bot's export" in refusal(b"")
    assert "not a bot's export" in refusal(b"\x1f\x8b\x08\xff")
    assert f"line {len(whole)}: the file is cut short" in refusal(b"".join(whole[:-1]))
    assert "cut short" in refusal(data[: len(data) // 2])
    assert "2 records of type 'memory', not 1" in refusal(b"".join(whole[:2] + whole[3:]))
    assert "follows the end" in refusal(data + data)
    assert "version 2" in changed({"type": "header"}, "version", to=2)
    assert "not usable" in changed({"type": "header"}, "bot", to="../ada")
    assert "is empty" in changed({"type": "memory"}, "text", to=" ")
    assert "`id`" in changed({"type": "session"}, "id", to="ses_a/../../b")
    assert "`id`" in changed({"type": "run"}, "id", to="worker")
    assert "sha256" in changed({"type": "blob"}, "sha256", to=nothing)
    assert "sha256" in changed({"type": "file"}, "sha256", to=nothing)
    assert "`mode`" in changed({"type": "file"}, "mode", to=0o4755)
    for path in ("../out", "/out", "%2E%2E/out"):
        assert "not a plain path" in changed({"type": "file"}, "path", to=path)
    assert "in no folder" in changed({"path": "go.sh"}, "path", to="away/out")
    assert "came before" in changed({"path": "go.sh"}, "path", to="away")
    assert "next event" in changed({"seq": 2}, "seq", to=3)
    assert "newer Skillyard" in changed({"seq": 2}, "event", to="mind.read")
    assert "skill's name" in changed({"event": "skill.pinned"}, "data", "name", to="../..")
    assert "needs the blob" in changed({"event": "artifact.stored"}, "data", "sha256", to=nothing)
    assert "its status" in changed({"event": "run.ended"}, "data", "status", to="failed")
    hourly = {"id": "hourly"}
    assert "last run" in changed(hourly, "last_run", to="run_of_another")
    assert "regex" in changed(hourly, "plan", "session", to="../../b")
    assert "interval" in changed(hourly, "plan", "timing", "seconds", to=0)
    assert "time zone" in changed(hourly, "plan", "timing", "zone", to="Mars/Olympus")


def test_a_schedule_with_more_than_the_hosts_settings_comes_in_paused(rig, move):
    with rig.yard() as yard:
        yard.schedules.add("Report.", every="1h", schedule_id="plain")
    lines = records(exported(rig, "default"))
    plain, elsewhere = find(lines, id="plain"), str(rig.folder)
    settings = {
        "allow_hosts = example.com": {"allow_hosts": ["example.com"]},
        "secrets = TOKEN": {"secrets": ["TOKEN"]},
        "allow_install = *": {"allow_install": ["*"]},
        f"base_url = {rig.server.url}/other": {"base_url": f"{rig.server.url}/other"},
        "sandbox = none": {"sandbox": "none"},
        "plugins = extra": {"plugins": ["extra"]},
        "limits.rounds = 51": {"limits": {"rounds": 51, "tool_calls": 1}},
    }
    usual = plain["plan"]["run"]
    runs = {why: {"settings": usual["settings"] | more} for why, more in settings.items()} | {
        f"the workspace {elsewhere}": {"workspace": elsewhere},
        f"the output folder {elsewhere}": {"out_dir": elsewhere},
        f"the skills in {elsewhere}": {"skill_roots": [elsewhere]},
    }
    hook = {"url": rig.server.url, "secret": "KEY"}
    plans = {why: {"run": usual | more} for why, more in runs.items()} | {
        f"the host's file {elsewhere}": {"files": [elsewhere]},
        f"a webhook to {rig.server.url}, signed with SKILLYARD_WEBHOOK_SECRET": {"webhook": hook},
        "the session ses_other, which is not in the file": {"session": "ses_other"},
    }
    for number, more in enumerate(plans.values()):
        lines.append(plain | {"id": f"s{number}", "plan": plain["plan"] | more})

    move()
    done = imported(rig, packed(lines))
    assert done.paused == {f"s{number}": [why] for number, why in enumerate(plans)}
    assert "example.com. `skillyard schedule resume s0 --bot default`" in done.warnings[0]
    rig.server.script(say("Reported."))
    work(rig, hours=1)
    with rig.yard() as yard:
        found = yard.schedules.list()
        assert Counter(each.paused for each in found) == {None: 1, "imported": len(plans)}
        assert [each.schedule_id for each in found if each.last_run] == ["plain"]
        assert yard.schedules.resume("s0").paused is None

    move()
    assert "s0" not in imported(rig, packed(lines), allow_hosts=["example.com"]).paused
    move()
    assert imported(rig, packed(lines), ask=["bash"]).paused["plain"] == ["no ask for bash"]


def test_a_file_brings_no_trust(rig, move):
    rig.skill("tidy")
    with rig.yard() as yard:
        yard.trust.grant("tidy", env=["MARK=trusted"])
        queued = yard.submit("Later.", bot="default", skills=["tidy"])
    data = exported(rig, "default")
    assert b"MARK=trusted" in data

    move()
    assert "has no trust in tidy" in " ".join(imported(rig, data).warnings)
    rig.server.script(bash("echo ${MARK:-none}"), say("Done."))
    with rig.yard() as yard:
        yard.runs.resume(queued.run_id)
    assert rig.server.requests[-1]["messages"][-1]["content"] == "none\n[exit code 0]"


def test_unfinished_runs_wait_for_a_person(rig, move):
    rig.skill("tidy", files={"tidy.py": "print('all tidy')"})
    waiting = rig.run(
        load("tidy"),
        bash("python tidy.py"),
        call("write_file", path="late.txt", text="Late."),
        bot="default",
        settings={"ask": ["write_file"]},
    )
    with rig.yard() as yard:
        queued = yard.submit("Later.", bot="default")
    data, asked = exported(rig, "default"), len(rig.server.requests)
    assert b'"type":"link"' not in data  # the skill's linked script

    move()
    warnings = " ".join(imported(rig, data).warnings)
    assert all(f"runs resume {each.run_id}" in warnings for each in (waiting, queued))
    work(rig, hours=0)
    assert len(rig.server.requests) == asked
    rig.server.script(say("At last."))
    with rig.yard() as yard:
        assert [each.status for each in yard.runs.list()] == ["interrupted", "waiting"]
        assert delivered(yard.runs.approve(waiting.run_id)) == {"late.txt": "Late."}
        assert yard.runs.resume(queued.run_id).output == "At last."


def test_a_sessions_next_turn_inherits_its_packages_and_not_its_workspace(rig, move):
    own = write_files(rig.folder / "own", {"a.txt": "A."})
    session = rig.run(bot="default", workspace=own).session_id
    with rig.yard() as yard:
        yard.schedules.add("Again.", every="1h", schedule_id="again", session=session)
    lines = records(exported(rig, "default"))
    find(lines, event="input.staged").update(event="packages.added", data={"names": ["left-pad"]})
    move()
    done = imported(rig, packed(lines))
    assert done.paused == {"again": [f"the workspace {own}", "the package left-pad"]}
    assert f"{session} worked in {own}. To go on there, give --workspace." in done.warnings
    assert f"A new turn in {session} installs left-pad without asking." in done.warnings
    rig.run(call("read_file", path="a.txt"), session=session)
    assert rig.results[0].is_error


def test_a_result_that_was_owed_to_a_webhook_is_not_posted(rig, move):
    rig.run(bot="default")
    lines = records(exported(rig, "default"))
    run = find(lines, type="run")
    run["webhook"] = "pending"
    move()
    [warning] = imported(rig, packed(lines)).warnings
    assert warning == f"The result of {run['id']} will not be posted to its webhook."
    work(rig, hours=1)
    assert find(records(exported(rig, "default")), type="run")["webhook"].startswith("failed: it")


def test_a_schedules_notices_arrive_and_none_is_posted_to_the_files_webhook(rig, move, monkeypatch):
    monkeypatch.setenv("SKILLYARD_WEBHOOK_SECRET", "c2VjcmV0" * 6)
    rig.server.script(401, call("list_files"))
    with rig.yard(limits={"schedule_failures": 1}, ask=["list_files"]) as yard:
        yard.schedules.add("Go.", every="1h", schedule_id="failing", metadata={"n": 1})
        work(rig, hours=2)
        yard.schedules.add("Go.", at="in 1h", schedule_id="spent", webhook=rig.server.url)
        yard.schedules.add("Go.", every="1d", schedule_id="later", webhook=rig.server.url)
        monkeypatch.setattr("skillyard.bots.webhook.post", post := AsyncMock(side_effect=OSError))
        work(rig, hours=2)
        before = yard.schedules.list()[0]
    data = exported(rig, "default")
    assert post.call_count == 1
    move()
    imported(rig, data)
    work(rig, hours=3)
    with rig.yard() as yard:
        assert yard.schedules.list()[0] == before
        reasons = [each.reason for each in yard.schedules.notices()]
    assert (reasons, post.call_count) == (["failing", "imported", "waiting"], 1)


def test_what_is_here_already_is_never_replaced(rig, ada):
    data = exported(rig)
    with pytest.raises(SkillyardError, match="skillyard bot remove ada --delete-data"):
        imported(rig, data)
    with pytest.raises(SkillyardError, match=f"{ada.run_id} here already"):
        imported(rig, data, scope=Scope(tenant="other"))
    with rig.yard() as yard:
        yard.bots.remove("ada", delete_data=True)
        yard.bots.add(MANIFEST + b"read_only: true\n")
    with pytest.raises(SkillyardError, match="another manifest"):
        imported(rig, data)

    imported(rig, data, scope=Scope(tenant="other"))
    assert exported(rig, scope=Scope(tenant="other")) == data
    with rig.yard() as yard:
        assert (yard.runs.list(), yard.memory.search(bot="ada")) == ([], [])


def test_a_removed_bots_data_moves_too(rig, ada, move):
    with rig.yard() as yard:
        yard.bots.remove("ada")
    data = exported(rig)
    move()
    assert "had been removed" in imported(rig, data).warnings[0]
    with rig.yard() as yard:
        assert yard.bots.list() == []
        yard.bots.add(MANIFEST)
        assert [each.paused for each in yard.schedules.list(bot="ada")] == ["by_user", None]


@pytest.mark.embedded
def test_a_failed_export_leaves_the_file_that_was_there(rig, ada, home):
    (folder := rig.folder / "backups").mkdir()

    async def while_at_work(yard):
        async with services_of(yard).ledger.database.hold(bot_lock_name(Scope(), "ada")):
            await yard.bots.aexport("ada", folder / "ada.jsonl")

    with rig.yard() as yard:
        yard.bots.export("ada", folder / "ada.jsonl")
        earlier = (folder / "ada.jsonl").read_text()
        with pytest.raises(SkillyardError, match="is at work"):
            asyncio.run(while_at_work(yard))
        sha256 = ada.artifacts[0].sha256
        (home / "blobs" / sha256[:2] / sha256[2:]).unlink()
        with pytest.raises(SkillyardError, match="missing or was altered"):
            yard.bots.export("ada", folder / "ada.jsonl")
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"ada.jsonl": earlier}


@pytest.mark.embedded
def test_a_large_file_is_streamed_and_a_pipe_is_named(rig, move):
    write_files(workspace(), {"large": bytes(32 << 20)})
    os.mkfifo(workspace() / "pipe")
    with rig.yard() as yard:
        yard.bots.add(MANIFEST)
    tracemalloc.start()
    try:
        with rig.yard() as yard:
            warnings = yard.bots.export("ada", "ada.jsonl").warnings
        move()
        with rig.yard() as yard:
            yard.bots.import_("ada.jsonl")
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()
    assert warnings == ["Left out of the workspace: pipe (Not a regular file)."]
    assert (workspace() / "large").stat().st_size == 32 << 20
