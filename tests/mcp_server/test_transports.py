"""What holds over both transports, with sessions and without."""

import asyncio
import base64
import glob
import os
from pathlib import Path

import pytest

from tests.mcp_server.clients import call, links_of, over_stdio, text_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.anyio

SCRIPT = """
import pathlib, sys
pathlib.Path("héllo #1.txt").write_text(f"Hello, {pathlib.Path(sys.argv[1]).read_text()}")
pathlib.Path("noise.bin").write_bytes(bytes(range(256)) * 8192)
print("greeted")
"""
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


@pytest.mark.slow
async def test_a_client_loads_a_skill_runs_its_script_and_reads_what_it_made(rig, connect):
    rig.skill("greet", "Run `python scripts/greet.py NAME`.", {"scripts/greet.py": SCRIPT})
    script = {"command": "python scripts/greet.py name.txt", "skill_id": "greet"}
    async with connect() as client:
        assert "The greet skill." in client.instructions
        early = await call(client, "bash", **script)
        assert early.is_error and "not loaded" in text_of(early)

        loaded = await call(client, "skill_read_instructions", skill_id="greet")
        assert not loaded.is_error and "scripts/greet.py NAME" in text_of(loaded)
        await call(client, "write_file", path="name.txt", text="Ada")
        ran = await call(client, "bash", **script)
        assert not ran.is_error and "greeted" in text_of(ran)

        links = links_of(ran)
        assert links.keys() == {"héllo #1.txt", "noise.bin"}
        await call(client, "bash", command=f"echo {base64.b64encode(PNG).decode()} | base64 -d > a")
        await call(client, "bash", command="mv a dot.png; rm *.txt")
        [greeting] = (await client.read_resource(links["héllo #1.txt"].uri)).contents
        [noise] = (await client.read_resource(links["noise.bin"].uri)).contents
        assert (greeting.text, greeting.mime_type) == ("Hello, Ada", "text/plain")
        assert base64.b64decode(noise.blob) == bytes(range(256)) * 8192

        image = (await call(client, "read_file", path="dot.png")).content[-1]
        assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", PNG)
        assert (await call(client, "bash", command="exit 3")).is_error


@pytest.mark.slow
async def test_a_call_that_is_given_up_is_cancelled_and_its_command_ended(rig, home, connect):
    async with connect() as client:
        slow = asyncio.create_task(call(client, "bash", command="mkfifo pipe; sleep 600 <> pipe"))
        pattern = f"{home}/**/sessions/*/*/pipe"  # `Path.glob` fails if a folder goes meanwhile
        [pipe] = await asyncio.to_thread(eventually, lambda: glob.glob(pattern, recursive=True))
        await asyncio.to_thread(eventually, lambda: _has_reader(pipe))
        slow.cancel()
        with rig.yard() as yard:
            await asyncio.to_thread(eventually, lambda: yard.runs.list(status="cancelled"))
        assert not _has_reader(pipe)
        assert "pipe" in text_of(await call(client, "bash", command="ls"))


@pytest.mark.slow
async def test_no_read_waits_behind_a_command_and_a_skill_loaded_meanwhile_stays_loaded(rig, home):
    rig.skill("greet", "Greet.", {"words.txt": "Hello"})
    rig.skill("manual", "By hand.", front="disable-model-invocation: true\n")
    reads = [
        ("skill_catalog", {}, "greet"),
        ("skill_read_manifest", {"skill_id": "greet"}, "words.txt"),
        ("skill_read_instructions", {"skill_id": "greet"}, "Greet."),
        ("skill_read_resource", {"skill_id": "greet", "resource_ref": "words.txt"}, "Hello"),
        ("read_file", {"path": "log"}, "begun"),
        ("list_files", {}, "There is no tool"),
    ]
    async with over_stdio(rig, "--disable-tool", "list_files") as client, asyncio.timeout(120):
        command = "echo begun > log; until [ -e stop ]; do sleep 0.05; done; echo over"
        slow = asyncio.create_task(call(client, "bash", command=command))
        behind = asyncio.create_task(
            call(client, "bash", command="cat words.txt", skill_id="greet")
        )
        await asyncio.sleep(0)
        assert not (await call(client, "skill_catalog")).is_error  # before the command has begun
        pattern = f"{home}/**/sessions/*/*/log"
        [log] = await asyncio.to_thread(eventually, lambda: glob.glob(pattern, recursive=True))
        for name, arguments, expected in reads:
            assert expected in text_of(await call(client, name, **arguments))
        assert "By hand." in (await client.get_prompt("manual")).messages[0].content.text
        assert (await client.read_resource("skill://greet/words.txt")).contents[0].text == "Hello"
        assert not (slow.done() or behind.done())
        Path(log).with_name("stop").touch()
        assert text_of(await slow).startswith("over") and "log" in links_of(await slow)
        assert text_of(await behind).startswith("Hello")


def _has_reader(pipe):
    try:
        os.close(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
