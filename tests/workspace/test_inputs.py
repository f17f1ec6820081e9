"""A run's inputs have limits, and cost the workspace nothing that it had."""

import asyncio
import os
import threading

import pytest

from skillyard import SkillyardError
from tests.support.rig import bash, write_files

SHOW = bash("grep -r . | sort")


def shown(rig):
    return rig.texts[-1].splitlines()[:-1]


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("echo own > notes.md", "notes.earlier.md:own"),
        ("mkdir notes.md; echo own > notes.md/a", "notes.earlier.md/a:own"),
    ],
)
def test_a_bots_own_file_makes_way_and_is_kept(rig, line, kept):
    write_files(rig.folder, {"notes.md": "given"})
    rig.run(bash(line), bot="default")
    result = rig.run(SHOW, bot="default", files=["notes.md"])
    assert shown(rig) == [kept, "notes.md:given"]
    assert any("notes.md is now notes.earlier.md" in text for text in result.warnings)
    assert result.artifacts == []


def test_only_an_untouched_copy_of_the_same_file_is_replaced(rig):
    write_files(rig.folder, {"a/t.csv": "first", "b/t.csv": "namesake"})
    session = rig.run(files=["a/t.csv"]).session_id
    write_files(rig.folder, {"a/t.csv": "second"})
    rig.run(SHOW, session=session, files=["a/t.csv"])
    assert shown(rig) == ["t.csv:second"]
    rig.run(bash("echo edited > t.csv"), session=session, files=["b/t.csv"])
    rig.run(SHOW, session=session, files=["b/t.csv"])
    assert shown(rig) == ["t.csv:namesake", "t.earlier-2.csv:edited", "t.earlier.csv:second"]


def test_a_folder_takes_nothing_from_its_namesake(rig):
    write_files(rig.folder, {"a/src/one": "1", "b/src/two": "2", "b/src/lib/x": "x"})
    session = rig.run(bash("echo own > src/lib"), files=["a/src"]).session_id
    rig.run(SHOW, session=session, files=["b/src"])
    assert shown(rig) == ["src/lib.earlier:own", "src/lib/x:x", "src/one:1", "src/two:2"]


def refusal(rig, files, **limits):
    with pytest.raises(SkillyardError) as caught:
        rig.run(files=files, settings={"limits": limits})
    assert not rig.server.requests
    return caught.value


def test_too_much_is_refused_before_any_of_it_is_copied(rig, home):
    write_files(rig.folder, {"many/a": "123", "many/b": "123", "c": "123", "sparse": ""})
    os.truncate("sparse", 50 << 30)
    assert refusal(rig, ["c", "sparse"]).failure.reason == "input_bytes"
    assert refusal(rig, ["many", "c"], input_bytes=8).failure.reason == "input_bytes"
    assert refusal(rig, ["many", "c"], input_files=2).failure.reason == "input_files"
    assert "is a device" in refusal(rig, ["/dev/zero"]).message
    assert not list(home.glob("blobs/*"))
    limits = {"input_files": 3, "input_bytes": 9}
    assert rig.run(files=["many", "c"], settings={"limits": limits}).status == "completed"


@pytest.fixture
def pipe():
    reading, writing = os.pipe()
    with open(reading), open(writing, "wb", buffering=0) as writer:
        yield f"/dev/fd/{reading}", writer


def test_a_pipe_is_read_to_its_end(rig, pipe):
    path, writer = pipe
    threading.Timer(0.2, lambda: (writer.write(b"late\n"), writer.close())).start()
    rig.run(bash("cat *"), files=[path])
    assert shown(rig) == ["late"]


def test_a_pipe_is_limited_in_size_and_time(rig, pipe, monkeypatch):
    path, writer = pipe
    writer.write(bytes(100))
    assert refusal(rig, [path], input_bytes=99).failure.reason == "input_bytes"
    assert refusal(rig, [path], command_seconds=0.1).failure.reason == "command_seconds"
    os.mkfifo("idle")
    monkeypatch.setattr("skillyard.runtime.inputs._WRITER_S", 0)
    assert "nothing writes to" in refusal(rig, ["idle"]).message


def test_a_copy_stops_when_it_is_cancelled(rig, home, pipe):
    async def main(yard):
        task = asyncio.create_task(yard.arun("Go.", files=[pipe[0]]))
        await asyncio.to_thread(pipe[1].write, bytes(1 << 20))  # so the copy is under way
        task.cancel()
        await asyncio.wait([task], timeout=30)
        assert task.cancelled() and not list(home.glob("blobs/*"))

    with rig.yard() as yard:
        asyncio.run(main(yard))
