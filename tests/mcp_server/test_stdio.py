"""`skillyard mcp`: its options, its folders, and its life as a process."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.mcp_server.clients import call, over_stdio, text_of
from tests.support.rig import write_files

pytestmark = pytest.mark.anyio

CLIENT = {"name": "test", "version": "1"}
HELLO = {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": CLIENT}


async def hints_of(client):
    return {tool.name: tool.annotations for tool in (await client.list_tools()).tools}


@pytest.mark.slow
async def test_annotations_say_what_each_tool_can_do(rig):
    async with over_stdio(rig) as client:
        hints = await hints_of(client)
    writers = {name for name, each in hints.items() if not each.read_only_hint}
    assert writers == {"bash", "process", "write_file", "edit_file", "install_packages"}
    assert {n for n in hints if hints[n].destructive_hint} == writers - {"install_packages"}
    assert {n for n in writers if hints[n].idempotent_hint} == {"write_file", "process"}
    assert {n for n in hints if hints[n].open_world_hint} == {"install_packages"}
    async with over_stdio(rig, "--allow-host", "example.com") as client:
        assert (await hints_of(client))["bash"].open_world_hint


@pytest.mark.slow
async def test_a_tool_that_is_taken_away_is_neither_listed_nor_run(rig):
    write_files(rig.folder, {"in.txt": "given"})
    flags = ("--read-only", "--disable-tool", "list_files", "-f", "in.txt")
    async with over_stdio(rig, *flags) as client:
        hints = await hints_of(client)
        assert all(each.read_only_hint for each in hints.values()) and "list_files" not in hints
        assert "in.txt" in client.instructions and "bash" not in client.instructions
        assert (await call(client, "bash", command="true")).is_error
        assert "given" in text_of(await call(client, "read_file", path="in.txt"))


@pytest.mark.slow
async def test_files_go_where_the_options_say_and_the_model_is_told_where(rig):
    (own := rig.folder / "own").mkdir()
    for flags, cwd, place in [
        ((), None, rig.folder / "skillyard-out"),
        ((), "/", Path.home() / "skillyard-out"),
        (("--out", "there"), None, rig.folder / "there"),
        (("--workspace", own), None, own),
    ]:
        async with over_stdio(rig, *flags, cwd=cwd) as client:
            said = text_of(await call(client, "bash", command="echo hi > made.txt"))
        [made] = place.rglob("made.txt")
        assert f"in {made.parent}: made.txt" in said


async def test_with_nowhere_to_write_a_file_is_still_a_link(rig, monkeypatch):
    monkeypatch.setenv("HOME", "/proc")
    async with over_stdio(rig, cwd="/proc") as client:
        link = (await call(client, "write_file", path="a.txt", text="kept")).content[-1]
        assert (await client.read_resource(link.uri)).contents[0].text == "kept"


@pytest.mark.parametrize("flags", [("-f", "nope"), ("--workspace", "nope"), ("--sandbox", "nope")])
def test_a_bad_option_is_refused_before_any_client_waits_on_it(rig, flags):
    done = rig.cli("mcp", *flags)
    assert (done.returncode, done.stdout) == (2, "") and "nope" in done.stderr


def test_without_its_extra_it_says_what_to_install(rig, monkeypatch):
    write_files(rig.folder, {"site/sitecustomize.py": "import sys; sys.modules['mcp'] = None"})
    monkeypatch.setenv("PYTHONPATH", str(rig.folder / "site"), prepend=os.pathsep)
    done = rig.cli("mcp")
    cause, fix = done.stderr.splitlines()
    assert done.returncode == 1 and "'mcp' extra" in cause and 'pip install ".[mcp]"' in fix


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["hang up", "ctrl-c"])
def test_stdout_has_only_answers_and_the_process_ends_when_told(rig, ending):
    write_files(rig.skills, {"broken/SKILL.md": ""})
    command = rig.command("mcp", "--skills-dir", rig.skills)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:

        def ask(number, method, params):
            request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            server.stdin.write(json.dumps(request).encode() + b"\n")
            server.stdin.flush()
            return json.loads(server.stdout.readline())["result"]

        assert ask(1, "initialize", HELLO)["protocolVersion"] == "2025-03-26"
        noisy = {"name": "bash", "arguments": {"command": "cat; echo out; date >> a; echo e >&2"}}
        first, second = (ask(number, "tools/call", noisy)["content"] for number in (2, 3))
        assert {block["type"] for block in first} == {"text"}  # that revision has no links
        assert "Skipped the skill" in first[1]["text"] and "Skipped" not in second[1]["text"]
        if ending == "ctrl-c":
            server.send_signal(signal.SIGINT)
        else:
            server.stdin.close()
        assert server.wait(60) == (-signal.SIGINT if ending == "ctrl-c" else 0)
        assert server.stdout.read() == b""
