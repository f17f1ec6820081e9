"""Getting the starter model: once, intact, and from wherever the last attempt stopped."""

import asyncio
import threading
import time

import msgspec
import pytest

from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits
from skillyard.core.results import Progress
from skillyard.models.local import run_steps, server, starter
from skillyard.models.local.starter import install, pending_bytes

WEIGHTS = "model.safetensors"


def offsets(hub):
    return [start for name, start in hub.asked if name == WEIGHTS]


def leave(source, data):
    source.work_dir.mkdir(parents=True)
    (source.work_dir / WEIGHTS).write_bytes(data)


def failure(source):
    with pytest.raises(SkillyardError) as raised:
        list(install(source))
    assert not source.path.exists()
    return raised.value


def test_the_model_is_made_once_with_progress_and_its_sources_are_deleted(source, hub, tiny_gguf):
    last = {progress.label: progress for progress in install(source)}
    assert list(last) == ["Downloading Tiny", "Converting Tiny"]
    assert all(progress.done == progress.total for progress in last.values())
    assert source.path.read_bytes() == tiny_gguf.read_bytes()
    assert not source.work_dir.exists()
    assert (list(install(source)), pending_bytes(source), offsets(hub)) == ([], 0, [0])


@pytest.mark.parametrize("ranges", [True, False])
def test_a_partial_download_is_finished(source, hub, checkpoint, ranges):
    hub.ranges = ranges
    leave(source, checkpoint[WEIGHTS][:1000])
    assert pending_bytes(source) == sum(map(len, checkpoint.values())) - 1000
    list(install(source))
    assert source.path.exists() and offsets(hub) == [1000]


def test_dropped_connections_do_no_harm_while_bytes_arrive(source, hub):
    hub.alter = lambda data: data[:20_000]
    list(install(source))
    assert offsets(hub) == [0, 20_000, 40_000, 60_000, 80_000, 100_000]


def test_a_server_that_sends_nothing_is_given_up_on(source, hub):
    hub.alter = lambda data: b""
    assert (failure(source).code, offsets(hub)) == ("download_failed", [0] * 4)


def test_a_missing_file_is_named(source, hub):
    del hub.files[WEIGHTS]
    assert failure(source).message == f"Cannot download {WEIGHTS} from 127.0.0.1: HTTP 404."


@pytest.mark.parametrize(("size", "asked"), [(1000, [1000, 0]), (1_000_000, [0])])
def test_damage_on_disk_is_fetched_again(source, hub, size, asked):
    leave(source, bytes(size))
    list(install(source))
    assert source.path.exists() and offsets(hub) == asked


def test_wrong_bytes_from_the_server_are_refused_and_not_kept(source, hub):
    hub.alter = lambda data: data[::-1]
    assert failure(source).code == "download_corrupt"
    assert not (source.work_dir / WEIGHTS).exists()


def test_too_little_disk_is_found_before_the_download(source, hub):
    huge = msgspec.structs.replace(source, converted_bytes=1 << 60)
    assert (failure(huge).code, hub.asked) == ("disk_full", [])


def test_a_cache_that_cannot_be_written_is_named(source, home):
    (home / "cache").touch()
    assert failure(source).code == "cache_unwritable"


def test_a_second_installer_waits_and_takes_over_an_interrupted_conversion(source, hub, tiny_gguf):
    first, second = install(source), install(source)
    next(progress for progress in first if progress.label == "Converting Tiny")
    assert next(second).label == "Waiting for another run to prepare Tiny"
    first.close()
    assert not source.path.exists()
    list(second)
    assert source.path.read_bytes() == tiny_gguf.read_bytes() and offsets(hub) == [0]


def test_a_second_installer_uses_what_the_first_made(source):
    first, second = install(source), install(source)
    next(first), next(second), list(first)
    assert list(second) == []


def test_cancelling_returns_while_the_server_is_silent_and_frees_the_lock(source, hub):
    reached, released = threading.Event(), threading.Event()

    def stall(data):
        reached.set()
        released.wait(30)
        return data

    async def cancel_midway():
        task = asyncio.create_task(run_steps(install(source), lambda _: None))
        await asyncio.to_thread(reached.wait, 30)
        task.cancel()
        await task

    hub.alter = stall
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_midway())
    released.set()
    assert "Converting Tiny" in {progress.label for progress in install(source)}


def start_within(seconds):
    return asyncio.run(server.start("local", Limits(run_seconds=seconds), lambda _: None))


def test_a_stalled_download_ends_at_run_seconds_and_goes_on_later(source, hub):
    released = threading.Event()
    leave(source, hub.files[WEIGHTS][:1000])
    hub.alter = lambda data: released.wait(30) and data
    with pytest.raises(SkillyardError, match=r"next 1% of Tiny .*run_seconds"):
        start_within(0.5)
    released.set()
    list(install(source))
    assert source.path.exists() and 0 not in offsets(hub)


@pytest.mark.parametrize(("step", "code"), [(1, "limit"), (10_000, "arrived")])
def test_a_slow_download_may_outlast_run_seconds_and_a_trickle_may_not(monkeypatch, step, code):
    def slowly(source):
        for number in range(15):
            yield Progress("Downloading", number * step, 1_000_000)
            time.sleep(0.1)
        raise SkillyardError("arrived", "")

    monkeypatch.setattr(starter, "install", slowly)
    with pytest.raises(SkillyardError) as raised:
        start_within(1)
    assert raised.value.code == code
