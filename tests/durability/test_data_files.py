"""A ledger that is damaged or too new is refused and left alone. Data is private to its user."""

import os
from contextlib import closing

import apsw
import pytest

from skillyard import SkillyardError
from tests.durability.sample import Sample


def sql(statement):
    def change(path):
        with closing(apsw.Connection(str(path))) as db:
            db.execute(statement)

    return change


def rewrite(edit):
    return lambda path: path.write_bytes(edit(path.read_bytes()))


DAMAGE = {
    "header": rewrite(lambda data: b"x" * 100 + data[100:]),
    "pages": rewrite(lambda data: data[:4096] + b"\xff" * (len(data) - 4096)),
    "cut short": rewrite(lambda data: data[: len(data) // 2]),
    "emptied": rewrite(lambda data: b""),
    "not text": rewrite(lambda data: data.replace(b"effect.settled", b"effect.settle\xff")),
    "not json": sql("UPDATE events SET data = '{' WHERE type = 'effect.settled'"),
    "an event gone": sql("DELETE FROM events WHERE type = 'effect.prepared'"),
    "all events gone": sql("DELETE FROM events"),
    "another program's": sql("PRAGMA user_version = 0"),
}
NEWER = {
    "tables": sql("PRAGMA user_version = 999"),
    "event format": sql("UPDATE events SET v = 999 WHERE seq = 2"),
    "event type": sql("UPDATE events SET type = 'not.invented.yet' WHERE seq = 2"),
}


def contents(home):
    """SQLite's empty log, and its index of that, come and go."""
    files = (path for path in home.rglob("*") if path.is_file() and path.name != "ledger.db-shm")
    return {path: data for path in files if (data := path.read_bytes())}


@pytest.mark.parametrize("harm", [*DAMAGE, *NEWER])
def test_a_ledger_that_cannot_be_trusted_is_refused_and_left_as_it_is(rig, home, harm):
    sample, ledger = Sample(rig), home / "ledger.db"
    with rig.yard(ask=["edit_file"]) as yard:
        sample.step(yard, "run")
    backup = ledger.read_bytes()
    (DAMAGE | NEWER)[harm](ledger)
    before = contents(home)
    with rig.yard() as yard, pytest.raises(SkillyardError) as caught:
        yard.runs.deny(sample.run_id)
    assert caught.value.code == ("database_damaged" if harm in DAMAGE else "database_too_new")
    assert contents(home) == before

    ledger.write_bytes(backup)
    with rig.yard() as yard:
        assert sample.finish(yard) == set()


def test_the_command_line_gives_the_cause_and_the_fix(rig, home):
    (home / "ledger.db").write_text("Not a database. " * 100)
    done = rig.cli("runs", "list")
    assert (done.returncode, done.stdout) == (1, "")
    assert "ledger.db is damaged" in done.stderr and "backup" in done.stderr
    assert len(done.stderr.splitlines()) <= 2


def open_to_others(folder):
    """The files that another user could reach, and read or write. The cache holds no data."""
    for path in folder.iterdir():
        if path.name != "cache" and not path.is_symlink() and path.stat().st_mode & 0o077:
            yield from open_to_others(path) if path.is_dir() else [path]


@pytest.fixture
def no_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def test_data_is_private_whatever_the_umask_and_the_home_folders_mode(rig, yard, home, no_umask):
    home.chmod(0o777)
    Sample(rig).finish(yard)
    assert (home / "ledger.db-wal").exists()
    assert list(open_to_others(home)) == []


def test_data_that_was_restored_with_loose_modes_becomes_private_again(rig, home):
    with rig.yard(ask=["edit_file"]) as yard:
        Sample(rig, "first").finish(yard)
    for name in ("ledger.db", "blobs", "sessions", "locks"):
        (home / name).chmod(0o755)
    with rig.yard(ask=["edit_file"]) as yard:
        Sample(rig, "second").finish(yard)
        assert list(open_to_others(home)) == []
