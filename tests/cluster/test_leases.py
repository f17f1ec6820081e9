"""Leases by the database's clock, and what PostgreSQL alone can get wrong."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from skillyard import Skillyard, SkillyardError
from skillyard.api.yard import services_of
from skillyard.core.clock import now_ms
from skillyard.core.events import Warned
from skillyard.storage.append import Append
from skillyard.storage.database import POSTGRES, Held
from skillyard.storage.schedules import due
from skillyard.storage.schema import migrations
from skillyard.worker.schedules import fire
from tests.storage.test_ledger import owning
from tests.support.waiting import eventually

pytestmark = pytest.mark.cluster


@pytest.fixture
def two():
    """The ledgers of two processes, as far as the database can tell."""
    with Skillyard(limits={"lease_seconds": 1000}) as one, Skillyard() as other:
        yield services_of(one).ledger, services_of(other).ledger


def sql(statement):
    with psycopg.connect(os.environ["SKILLYARD_DATABASE"], autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def test_a_holder_that_has_expired_loses_all_its_sessions_with_the_first_name_taken(two):
    async def main(one, other):
        async with owning(one) as journal, one.database.hold("lane"):
            with pytest.raises(Held):
                async with other.database.hold("lane"):
                    pass
            sql("UPDATE holders SET expires_at = now()")
            assert (await other.run("r")).status == "interrupted"
            await journal.append(Warned("Nobody has wanted it yet."))
            async with other.database.hold("lane"):
                with pytest.raises(SkillyardError, match="taken over"):
                    await journal.append(Warned("late"))
            async with one.database.hold("another"):
                assert journal.lost.is_set() and await other.database.is_held("another")

    asyncio.run(main(*two))


def test_a_new_owner_sees_an_append_that_was_under_way(two):
    """Otherwise both would take the same command for theirs to run."""
    begun, go_on = threading.Event(), threading.Event()

    async def main(one, other):
        async with one.lease("s") as lease:
            pass
        async with owning(one):
            pass
        append = Append(one.scope.key, "s", "r", [Warned("slow")], 0, None, lease.fence + 1)
        change = await append.encoded(one.blobs)
        slow = asyncio.create_task(
            one.database.write(lambda db: (change(db), begun.set(), go_on.wait()))
        )
        await asyncio.to_thread(begun.wait)
        threading.Timer(0.3, go_on.set).start()
        async with owning(other) as journal:
            assert journal.events[-1].data == Warned("slow")
        await slow

    asyncio.run(main(*two))


def test_a_lease_and_an_append_outlast_a_crash_of_the_server(servers):
    async def main(ledger):
        async with owning(ledger) as journal:
            servers.postgres.stop()
            appending = asyncio.create_task(journal.append(Warned("meanwhile")))
            await asyncio.sleep(1.5)
            await asyncio.to_thread(servers.postgres.start)
            await appending
            eventually(lambda: sql("SELECT 1 FROM holders WHERE expires_at > now()"))
            assert (await ledger.run("r")).status == "running" and not journal.lost.is_set()
        assert [event.type for event in await ledger.events("r")] == ["run.started", "warning"]

    with Skillyard(limits={"lease_seconds": 1}) as yard:
        asyncio.run(main(services_of(yard).ledger))


def test_newcomers_migrate_once_and_a_newer_format_is_refused():
    def open_it(_):
        with Skillyard() as yard:
            return yard.runs.list()

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(open_it, range(6))) == [[]] * 6
    assert sql("SELECT format FROM cluster") == [(len(migrations(POSTGRES)),)]
    sql("UPDATE cluster SET format = format + 1")
    with pytest.raises(SkillyardError, match="newer Skillyard"):
        open_it(0)


def test_requests_with_one_key_make_one_run_and_a_schedule_fires_once(rig):
    async def main(yards):
        made = await asyncio.gather(*(y.asubmit("Go\0.", idempotency_key="k") for y in yards))
        await yards[0].schedules.aadd("Ring.", every="1h")
        [row] = await due(services_of(yards[0]).ledger.database, later := now_ms() + 3_700_000)
        fired = await asyncio.gather(*(fire(services_of(y), row, later) for y in yards))
        assert len({run.run_id for run in made}) == len([*filter(None, fired)]) == 1
        assert len(await yards[0].runs.alist()) == 2

    with rig.yard() as one, rig.yard() as other:
        asyncio.run(main([one, other] * 4))


def test_a_run_records_no_setting_of_the_clusters(rig):
    rig.settings["database"] = os.environ["SKILLYARD_DATABASE"].replace("@", ":hunter2@")
    assert rig.run().status == "completed"
    assert "hunter2" not in str(sql("SELECT data FROM events"))


@pytest.mark.parametrize(
    ("variable", "value", "code"),
    [
        (
            "SKILLYARD_DATABASE",
            "postgresql://yard:hunter2@{postgres}/absent",
            "database_unreachable",
        ),
        ("SKILLYARD_DATABASE", "hunter2", "settings_invalid"),
        ("SKILLYARD_DATABASE", "postgresql://yard:a@hunter2@{postgres}/x", "settings_invalid"),
        ("SKILLYARD_DATABASE", "", "settings_invalid"),
        ("SKILLYARD_BLOBS", "", "settings_invalid"),
        ("SKILLYARD_BLOBS", "/a/folder", "settings_invalid"),
        ("SKILLYARD_BLOBS", "s3://yard/elsewhere", "blobs_mismatch"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_fix(rig, servers, monkeypatch, variable, value, code):
    rig.json("runs", "list")
    monkeypatch.setenv(variable, value.format(postgres=f"127.0.0.1:{servers.postgres.port}"))
    done = rig.cli("runs", "list", "--json")
    assert f'"{code}"' in done.stdout and '"fix"' in done.stdout, done.stdout
    assert "hunter2" not in done.stdout and not done.stderr
