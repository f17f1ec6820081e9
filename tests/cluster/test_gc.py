"""`gc` in a cluster takes only what no machine will need again."""

import asyncio
import hashlib
import shutil

import pytest

from skillyard import Scope, SkillyardError, Worker
from skillyard.admin import gc
from skillyard.api.yard import services_of
from skillyard.core.clock import now_ms
from skillyard.core.fs.faults import StorageFault
from skillyard.storage import schedules
from skillyard.storage.cluster import bucket
from skillyard.workspace.folders import bot_lock_name
from tests.support.model_server import call, say
from tests.support.rig import bash, load, write_files

pytestmark = pytest.mark.cluster


@pytest.fixture(autouse=True)
def no_grace(monkeypatch):
    """As if a day had passed since each blob was put."""
    monkeypatch.setattr(bucket, "GRACE_S", -60)


def is_kept(yard, text):
    return services_of(yard).ledger.blobs.holds(hashlib.sha256(text.encode()).hexdigest())


def cached(home, kind):
    return {path.name for path in home.glob(f"cluster-*/{kind}/*")}


def work(yard, hours=0):
    asyncio.run(Worker(yard, clock=lambda: now_ms() + hours * 3_600_000).drain())


def test_the_latest_files_of_sessions_and_bots_stay_and_earlier_ones_go(rig, home):
    writes = bash("printf early >$HOME/a"), bash("printf late >$HOME/a")
    session = rig.run(*writes).session_id
    of_bot = rig.run(bash("mkdir .git; printf hers >.git/b"), bot="default")
    with rig.yard() as yard:
        yard.sessions.delete(of_bot.session_id)
        assert is_kept(yard, "early")
        assert yard.gc().workspaces > 0
        assert not is_kept(yard, "early")
    assert cached(home, "sessions") == cached(home, "bots") == set()
    rig.run(bash("cat $HOME/a"), session=session)
    assert "late" in rig.texts[0]
    rig.run(bash("cat .git/b"), bot="default")
    assert "hers" in rig.texts[0]


def test_old_sessions_go_with_their_saved_files_and_a_dry_run_leaves_them(rig, monkeypatch):
    ended = rig.run(bash("printf mine >$HOME/a"), files={"in": b"given"}).session_id
    monkeypatch.setattr(gc, "now_ms", lambda: now_ms() + 7_200_000)
    with rig.yard() as yard:
        queued = yard.submit("Later.").session_id
        planned = yard.gc(older_than="1h", dry_run=True)
        assert (planned.sessions, planned.kept) == ([ended], {"unfinished": [queued]})
        assert is_kept(yard, "mine") and is_kept(yard, "given")
        assert yard.gc(older_than="1h") == planned
        assert not is_kept(yard, "mine") and not is_kept(yard, "given")


def test_a_skill_bundle_stays_while_a_run_or_a_schedule_needs_it(rig, home):
    def only(name):
        shutil.rmtree(rig.skills)
        rig.skill(name, files={"go.sh": f"echo went {name}"})

    only("ended")
    rig.run()
    only("planned")
    rig.run(call("schedule_create", prompt="Later.", at="in 30m"), bot="default")
    only("queued")
    with rig.yard() as yard:
        yard.submit("Long. " * 3000)
        only("none")
        yard.gc()
        assert not is_kept(yard, "echo went ended")
        for hours, name in enumerate(["queued", "planned"]):
            rig.server.script(load(name), bash("sh go.sh"), say("Done."))
            work(yard, hours)
            assert f"went {name}" in str(rig.server.requests[-1])
        assert len(cached(home, "carried")) == 2
        yard.gc()
    assert [path.name for path in home.glob("cluster-*/carried/*/*")] == ["planned"]


def test_a_folder_stays_while_it_is_held_or_is_the_only_copy(rig, home):
    own = rig.run(bash("touch $HOME/a"), workspace=write_files(rig.folder / "own", {"a": "A."}))
    busy, lane = rig.run(bot="default").session_id, bot_lock_name(Scope(), "default")
    rig.run()

    async def while_held(yard):
        database = services_of(yard).ledger.database
        async with database.hold(busy), database.hold(lane):
            yard.gc()

    with rig.yard() as yard:
        asyncio.run(while_held(yard))
    assert (cached(home, "sessions"), cached(home, "bots")) == ({own.session_id, busy}, {lane})


@pytest.mark.parametrize("listing", ["manifest", "skill_bundle", "snapshot"])
def test_a_listing_that_is_out_of_reach_stops_the_sweep(rig, monkeypatch, listing):
    rig.skill("tidy")
    done = rig.run(load("tidy"), bash("printf early >$HOME/a"), bash("printf late >$HOME/a"))
    with rig.yard() as yard:
        ledger, chunks = services_of(yard).ledger, bucket.Bucket.chunks
        if listing == "skill_bundle":
            yard.submit("Later.")
        [lost] = {
            "manifest": [rig.facts("workspace.saved")[-1].session],
            "skill_bundle": asyncio.run(schedules.skill_bundles(ledger.database, ledger.blobs)),
            "snapshot": [done.skills[0].digest.removeprefix("sha256:")],
        }[listing]

        def failing(self, sha256):
            if sha256 == lost:
                raise StorageFault("blobs_unreachable", "No answer.")
            return chunks(self, sha256)

        monkeypatch.setattr(bucket.Bucket, "chunks", failing)
        with pytest.raises(SkillyardError, match="No answer"):
            yard.gc()
        assert is_kept(yard, "early")
