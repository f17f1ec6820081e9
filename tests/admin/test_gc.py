"""`gc` deletes old, ended sessions and nothing that a user still needs."""

import asyncio
import os
import time

import pytest

from skillyard import Scope, Skillyard, SkillyardError, Worker
from skillyard.admin import deleting, gc
from skillyard.core.clock import now_ms
from skillyard.core.fs.locks import try_lock
from skillyard.core.paths import cache_dir
from skillyard.models.local.starter import STARTER
from skillyard.storage import sqlite_file
from skillyard.testing import ScriptedModel, call
from tests.support.files import write_files
from tests.support.model_server import call as served

DAY_S = 24 * 3600
WRITE = call("write_file", path="out", text="made")


@pytest.fixture
def yard(rig, monkeypatch):
    """A Skillyard whose `gc` comes 31 days from now. It writes `out` when it is told to write."""

    def reply(request):
        if str(request.messages[-1]).count("Write."):
            return WRITE
        return "Done."

    monkeypatch.setattr(gc, "now_ms", lambda: now_ms() + 31 * DAY_S * 1000)
    with Skillyard(ScriptedModel(*[reply] * 100), skill_dirs=[rig.skills]) as yard:
        yield yard


def ids(yard):
    return {each.session_id for each in yard.sessions.list()}


def files_in(home):
    return {path: path.read_bytes() for path in home.glob("*/**/*") if path.is_file()}


def test_each_session_that_is_still_needed_is_kept_with_its_reason(rig, yard):
    ended = yard.run("Write.").session_id
    yard.sessions.append(ended, "Read by the next turn.")
    yard.run("Go on.", session=ended)
    yard.schedules.add("Hello.", every="1h")
    asyncio.run(Worker(yard, clock=lambda: now_ms() + 3_700_000).drain())
    [fired] = ids(yard) - {ended}
    continued = yard.run("Hello.", bot="default").session_id
    yard.schedules.add("Hello.", every="1d", session=continued)
    unread = yard.run("Hello.").session_id
    yard.sessions.append(unread, "Not read yet.")
    waiting = rig.run(
        served("write_file", path="out", text=""), settings={"ask": ["write_file"]}
    ).session_id
    limited = yard.run("Write.", limits={"rounds": 1}).session_id
    queued = yard.submit("Later.").session_id
    chat = yard.with_open_session()
    chatting = chat.run("Hello.").session_id
    other = yard.with_scope(Scope(user="ada"))
    theirs = other.run("Hello.").session_id

    assert yard.gc().sessions == yard.gc(older_than="32d").sessions == []
    done = yard.gc(older_than="30d")
    assert (done.sessions, done.other_scopes) == ([ended], 1)
    assert done.kept == {
        "schedule": [fired, continued],
        "unread": [unread],
        "unfinished": [waiting, queued],
        "resumable": [limited],
        "open": [chatting],
    }
    assert ids(yard) == {each for kept in done.kept.values() for each in kept}
    chat.close()
    assert yard.gc(older_than="30d", all_scopes=True).sessions == [chatting, theirs]
    assert not ids(other)


def test_a_bots_memory_and_files_and_the_bill_outlive_its_sessions(rig, yard):
    yard.memory.set("colour", "green")
    made = yard.run("Write.", bot="default")
    bill = yard.usage()
    assert yard.gc(older_than="30d").sessions == [made.session_id]
    assert [each.text for each in yard.memory.search("green")] == ["green"] and yard.usage() == bill
    rig.run(served("read_file", path="out"), bot="default")
    assert "made" in rig.texts[0]


@pytest.mark.embedded
def test_a_dry_run_changes_nothing_and_tells_what_a_real_one_does(rig, yard, home):
    yard.run("Write.", files={"in.txt": b"12345"})
    own = yard.run("Write.", workspace=write_files(rig.folder / "own", {"out": "mine"}))
    write_files(home, {"sessions/ses_dead/x": "123", "locks/run_killed": "", "cache/needs/a": "12"})
    os.utime(home / "cache/needs/a", (0, 0))
    before = files_in(home), ids(yard)
    os.utime(home / "cache/needs/a", (0, 0))
    planned = yard.gc(older_than="30d", dry_run=True)
    assert (files_in(home), ids(yard)) == before
    os.utime(home / "cache/needs/a", (0, 0))
    assert planned == yard.gc(older_than="30d")
    assert (planned.blobs, planned.caches, planned.undoable) == (9, 2, [own.session_id])
    assert not [*home.glob("sessions/*"), *home.glob("blobs/*/*"), *home.glob("locks/*")]


@pytest.mark.parametrize("use", ["settings_for", "submit"])
def test_a_session_that_is_asked_for_during_the_sweep_stays(yard, monkeypatch, use):
    session, prepare = yard.run("Hello.").session_id, deleting._prepare

    async def meanwhile(*arguments):
        words = ["More."] if use == "submit" else []
        await getattr(yard, f"a{use}")(*words, session=session)
        return await prepare(*arguments)

    monkeypatch.setattr(deleting, "_prepare", meanwhile)
    assert yard.gc(older_than="30d").kept == {"open": [session]} and ids(yard) == {session}


@pytest.mark.embedded
@pytest.mark.parametrize("most_rewritten", [0, 1 << 30])
def test_the_ledger_and_its_reserve_shrink(yard, home, monkeypatch, most_rewritten):
    def size():
        return sum(path.stat().st_size for path in [*home.glob("ledger.db*"), home / "reserve"])

    monkeypatch.setattr(sqlite_file, "_MOST_REWRITTEN", most_rewritten)
    yard.gc()
    empty, session = size(), yard.sessions.create().session_id
    for _ in range(20):
        yard.sessions.append(session, "word " * 2_000)
    yard.run("Hello.", session=session)
    yard.gc()
    assert size() > empty + 1_000_000
    yard.gc(older_than="30d")
    assert size() < empty + 50_000


@pytest.mark.embedded
def test_unused_caches_and_stale_locks_go(yard, home):
    old = ["index/a.db", "needs/a.json", "prices/a", "models/earlier.gguf"]
    write_files(cache_dir(), dict.fromkeys([*old, "needs/new.json", "packages/.locks/a"], "1"))
    STARTER.path.write_text("1")
    for path in (*map(cache_dir().joinpath, old), STARTER.path):
        os.utime(path, (time.time() - 31 * DAY_S,) * 2)
    write_files(home, {"locks/ses_old": "", "locks/schema": "", "blobs.lock": ""})
    with try_lock(home / "locks/ses_live"):
        assert yard.gc().caches == len(old)
    left = {path.name for path in cache_dir().rglob("*") if path.is_file()}
    assert left == {"new.json", STARTER.path.name}
    assert os.listdir(home / "locks") == ["ses_live"] and not (home / "blobs.lock").exists()


@pytest.mark.parametrize("age", ["", "30", 30, "-1d", "0d", "1M"])
def test_an_age_that_is_not_plain_is_refused(yard, age):
    with pytest.raises(SkillyardError, match="age: "):
        yard.gc(older_than=age)
