"""A disk that fills: a real small one, mounted in a namespace of the test's own."""

import json
import subprocess
from contextlib import suppress
from pathlib import Path

import apsw
import pytest

from skillyard import SkillyardError
from tests.durability.sample import Sample, files_in
from tests.support.model_server import say
from tests.support.rig import bash


class Disk:
    def __init__(self, rig, holder, path):
        self.path, self.outside = path, Path(f"/proc/{holder.pid}/root{path}")
        enter = ["nsenter", f"-t{holder.pid}", "-U", "-m", "--preserve-credentials", "-w"]
        self._command = [*enter, *rig.command()]

    def fill(self):
        with suppress(OSError), open(self.outside / "filler", "ab", buffering=0) as file:
            while True:
                file.write(bytes(4096))

    def free(self):
        (self.outside / "filler").unlink()

    def json(self, *words):
        command = [*self._command, *map(str, words), "--json"]
        done = subprocess.run(command, input="", capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        return json.loads(done.stdout)


@pytest.fixture
def disk(rig, spawn):
    (path := rig.folder / "disk").mkdir()
    mount = 'mount -t tmpfs -o size=4m none "$0" && echo mounted && exec cat'
    holder = spawn(["sh", "-c", 'exec unshare -Urm sh -c "$0" "$1"', mount, path])
    if holder.stdout.readline() != "mounted\n":
        pytest.skip(f"Cannot mount a small disk: {holder.stderr.read()}")
    return Disk(rig, holder, path)


@pytest.mark.slow
def test_a_run_whose_disk_fills_resumes_once_there_is_room(rig, disk, monkeypatch):
    def filling(_):
        disk.fill()
        return say("Lost.")

    monkeypatch.setenv("SKILLYARD_HOME", str(disk.path))
    rig.server.script(bash("echo ran >> log.txt"), filling, say("Done."))
    error = disk.json("run", "Do it.", "--out", "out", *rig.flags)["error"]
    assert error["code"] == "disk_full" and str(disk.path) in error["message"]
    resume = error["fix"].rpartition("skillyard ")[2].split()
    disk.fill()
    assert disk.json(*resume)["error"]["code"] == "disk_full"
    disk.free()
    result = disk.json(*resume)
    assert result["output"] == "Done."
    assert not any("unknown" in warning for warning in result["warnings"])
    assert files_in("out") == {"log.txt": "ran\n"}


def test_a_ledger_that_had_no_room_to_begin_is_made_later(disk, monkeypatch):
    monkeypatch.setenv("SKILLYARD_HOME", str(disk.path))
    disk.fill()
    assert disk.json("runs", "list")["error"]["code"] == "disk_full"
    disk.free()
    assert disk.json("runs", "list")["runs"] == []


def test_a_session_can_be_listed_and_deleted_on_a_full_disk(rig, disk, monkeypatch):
    monkeypatch.setenv("SKILLYARD_HOME", str(disk.path))
    Path("given").write_bytes(bytes(500_000))
    rig.server.script(say("Done."))
    session = disk.json("run", "Do it. " * 1000, "-f", "given", *rig.flags)["session_id"]

    def when_full(*words):
        disk.fill()
        return disk.json(*words)

    assert [each["session_id"] for each in when_full("sessions", "list")["sessions"]] == [session]
    assert "error" not in when_full("sessions", "delete", session)
    assert when_full("gc")["freed_bytes"]["blobs"] >= 500_000


def test_a_full_output_folder_leaves_the_run_to_resume(rig, yard, disk):
    rig.server.script(bash("echo ran >> log.txt"), say("Done."))
    disk.fill()
    error = disk.json("run", "Do it.", "--out", disk.path, *rig.flags)["error"]
    assert error["code"] == "disk_full"
    disk.free()
    assert disk.json("runs", "resume", yard.runs.list()[0].run_id)["output"] == "Done."
    assert files_in(disk.outside) == {"log.txt": "ran\n"}


def test_a_ledger_that_cannot_grow_loses_nothing(rig, monkeypatch):
    """Needs no mount: SQLite itself refuses the pages."""
    sample = Sample(rig)
    with rig.yard() as yard:
        yard.runs.list()
    with rig.yard(ask=["edit_file"]) as yard:
        with monkeypatch.context() as patch:
            patch.setattr(apsw, "connection_hooks", [lambda db: db.pragma("max_page_count", 1)])
            yard.runs.list()
        with pytest.raises(SkillyardError) as caught:
            sample.finish(yard)
    assert caught.value.code == "disk_full" and sample.seen
    with rig.yard() as yard:
        sample.finish(yard)
