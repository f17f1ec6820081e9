import asyncio
import os
import subprocess
import sys

from skillyard.packages import cache

KILLED_HALFWAY = """
import asyncio, os
from skillyard.packages import cache

async def build(draft):
    (draft / "half").write_text("123")
    os.kill(os.getpid(), 9)

asyncio.run(cache.ensure(cache.folder_for("test"), build))
"""


async def build(draft):
    await asyncio.sleep(0)
    (draft / "whole").write_text("12345")


def test_a_folder_that_several_want_is_built_once():
    async def all_at_once():
        return await asyncio.gather(*(cache.ensure(cache.folder_for("test"), build) for _ in "abc"))

    assert asyncio.run(all_at_once()) == [True, False, False]


def test_a_kill_leaves_no_folder_and_its_draft_is_swept():
    assert subprocess.run([sys.executable, "-c", KILLED_HALFWAY]).returncode == -9
    folder = cache.folder_for("test")
    assert not folder.exists()
    assert asyncio.run(cache.ensure(folder, build))
    assert cache.sweep(3_600) == 3
    assert os.listdir(folder) == ["whole"]


def test_a_sweep_takes_only_what_was_not_used_lately():
    used, unused = (cache.folder_for("test", number) for number in (1, 2))
    for folder in (used, unused):
        asyncio.run(cache.ensure(folder, build))
        os.utime(folder, (0, 0))
    asyncio.run(cache.ensure(used, build))
    assert cache.sweep(3_600) == 5
    assert (used.exists(), unused.exists()) == (True, False)


def test_a_sweep_spares_a_build_that_is_under_way():
    async def swept_meanwhile(draft):
        await build(draft)
        assert cache.sweep(0) == 0

    asyncio.run(cache.ensure(cache.folder_for("test"), swept_meanwhile))
    assert os.listdir(cache.folder_for("test")) == ["whole"]
