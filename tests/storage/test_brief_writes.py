"""A brief change is made on the caller's thread, but only if it need not wait."""

import asyncio
import threading
from contextlib import closing

import apsw
import pytest

from skillyard.storage.sqlite import SqliteDatabase

pytestmark = pytest.mark.embedded


@pytest.fixture
def database(tmp_path):
    with closing(SqliteDatabase(tmp_path)) as database:
        asyncio.run(database.write(lambda db: db.execute("CREATE TABLE notes (text)")))
        yield database


def note(text):
    """Its result says whether it was made on the test's own thread."""

    def change(db):
        db.execute("INSERT INTO notes VALUES (?)", (text,))
        return threading.current_thread() is threading.main_thread()

    return change


def notes(database):
    return asyncio.run(database.read(lambda db: [x for (x,) in db.execute("SELECT * FROM notes")]))


@pytest.mark.parametrize(
    ("brief", "durable", "is_here"),
    [(True, False, True), (True, True, False), (False, False, False)],
)
def test_only_one_that_needs_no_sync_stays_on_the_callers_thread(database, brief, durable, is_here):
    assert asyncio.run(database.write(note("a"), brief=brief, durable=durable)) == is_here
    assert notes(database) == ["a"]


def test_it_does_not_overtake_an_earlier_change(database):
    async def main():
        gate = threading.Event()
        changes = [lambda db: gate.wait(60), note("first")]
        writes = [asyncio.create_task(database.write(change)) for change in changes]
        writes.append(asyncio.create_task(database.write(note("second"), brief=True)))
        await asyncio.sleep(0)
        gate.set()
        await asyncio.gather(*writes)

    asyncio.run(main())
    assert notes(database) == ["first", "second"]


def test_the_event_loop_goes_on_while_another_process_has_the_lock(database, tmp_path):
    async def main(other):
        other.execute("BEGIN IMMEDIATE")
        write = asyncio.create_task(database.write(note("a"), brief=True))
        await asyncio.sleep(0)
        other.execute("COMMIT")
        return await write

    with closing(apsw.Connection(str(tmp_path / "ledger.db"))) as other:
        assert asyncio.run(main(other)) is False
    assert notes(database) == ["a"]


def test_the_log_stays_short_however_many_there_are(database, tmp_path):
    async def main():
        return [await database.write(note("x" * 40_000), brief=True) for _ in range(400)]

    assert 380 < sum(asyncio.run(main())) < 400
    assert (tmp_path / "ledger.db-wal").stat().st_size < 5_000_000
