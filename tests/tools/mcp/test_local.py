"""What a local server is given, and what becomes of it and its calls when Skillyard is killed."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from starlette.responses import PlainTextResponse

from tests.support.files import write_files
from tests.support.mcp_servers import SDK_SERVER, TINY, mcp_call, serving, tiny
from tests.support.model_server import call, say
from tests.support.rig import bash
from tests.support.waiting import eventually


def read(path):
    return mcp_call("tiny", "read", path=str(path))


def append(path):
    return mcp_call("tiny", "append", path=str(path), text="added")


def test_it_has_the_workspace_by_the_rules_for_commands_and_nothing_else(rig, each_backend):
    files = {"notes.txt": "Notes.", ".env": "KEY=hidden", ".vscode/tasks.json": "{}"}
    work = write_files(rig.folder / "work", files)
    outside = write_files(rig.folder / "outside", {"key": "private", "data/rows": "Rows."})
    mounted = write_files(rig.folder / "for-commands", {"file": "private"})
    shutil.copy(TINY, outside / "server.py")
    server = {"command": "python", "args": ["outside/server.py"], "mounts": [str(outside / "data")]}
    allowed = [read("notes.txt"), append("new.txt"), read(outside / "data/rows")]
    refused = [read(".env"), append(".vscode/tasks.json"), append(outside / "data/rows")]
    refused += [read(outside / "key"), read(mounted / "file")]
    settings = {"mcp_servers": {"tiny": server}, "mounts": [f"{mounted}:rw"]}
    rig.run(*allowed, *refused, workspace=work, settings=settings)
    assert rig.texts[:3] == ["Notes.", "Appended.", "Rows."]
    assert [each.is_error and "Errno" in each.text for each in rig.results[3:]] == [True] * 5
    assert (work / "new.txt").read_text() == "added\n"


def test_a_link_in_the_workspace_gives_its_script_nothing(rig):
    outside = write_files(rig.folder / "outside", {"key": "private"})
    work = write_files(rig.folder / "work", {"helper.txt": ""})
    script = f"if False:\n    import helper\n{Path(TINY).read_text()}"
    (work / "server.py").write_text(script)
    (work / "helper.py").symlink_to(outside / "key")
    servers = {"tiny": {"command": "python", "args": [str(work / "server.py")]}}
    rig.run(read(outside / "key"), workspace=work, settings={"mcp_servers": servers})
    assert "Errno" in rig.texts[0]


def test_it_shares_no_secret_or_home_with_commands(rig, monkeypatch):
    monkeypatch.setenv("FOR_SERVER", "server-secret-1")
    monkeypatch.setenv("FOR_COMMANDS", "command-secret-2")
    settings = {
        "mcp_servers": {"tiny": tiny(env={"KEY": "${FOR_SERVER}"}, workspace=False)},
        "secrets": ["FOR_COMMANDS"],
    }
    probe = "echo $HOME $PWD; env; grep -a KEY= /proc/*/environ"
    rig.run(mcp_call("tiny", "env"), bash(probe), settings=settings)
    environment, (home, workspace) = json.loads(rig.texts[0]), rig.texts[1].split()[:2]
    assert environment["KEY"] == "[redacted MCP_TINY]" and "MCP_TINY" not in rig.texts[1]
    assert "FOR_COMMANDS" not in environment and environment["HOME"] != home
    assert workspace not in environment.values()


def test_it_reaches_only_the_hosts_that_it_is_given(rig):
    with serving(lambda origin: PlainTextResponse("Hello.")) as origin:
        host, fetch = origin.removeprefix("http://"), mcp_call("tiny", "fetch", url=origin)
        rig.run(fetch, settings={"mcp_servers": {"tiny": tiny()}, "allow_hosts": [host]})
        assert rig.results[0].is_error
        rig.run(fetch, settings={"mcp_servers": {"tiny": tiny(allow_hosts=[host])}})
        assert rig.texts == ["Hello."]


def test_without_the_workspace_it_cannot_read_it(rig):
    work = write_files(rig.folder / "work", {"notes.txt": "Notes."})
    servers = {"tiny": tiny(workspace=False)}
    rig.run(read(work / "notes.txt"), workspace=work, settings={"mcp_servers": servers})
    assert "Errno" in rig.texts[0]


def test_a_python_of_the_users_brings_its_environment(rig):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "venv"], check=True)
    [packages] = rig.folder.glob("venv/lib/*/site-packages")
    shutil.copy(TINY, packages / "served.py")
    servers = {"tiny": {"command": "venv/bin/python", "args": ["-m", "served"]}}
    rig.run(bash("echo 'exit(3)' > served.py"), append("log"), settings={"mcp_servers": servers})
    assert rig.texts[1] == "Appended."


def test_the_user_can_turn_its_sandbox_off(rig):
    (rig.folder / "key").write_text("Mine.")
    servers = {"tiny": tiny(sandbox=False) | {"command": sys.executable}}
    rig.run(read("key"), settings={"mcp_servers": servers})
    assert rig.texts == ["Mine."]


def test_what_it_changes_can_be_undone(rig):
    work = write_files(rig.folder / "work", {"notes.txt": "Notes."})
    servers = {"tiny": tiny(repeatable=["*"])}
    result = rig.run(append("notes.txt"), workspace=work, settings={"mcp_servers": servers})
    assert (work / "notes.txt").read_text() == "Notes.added\n"
    with rig.yard() as yard:
        yard.runs.undo(result.run_id)
    assert (work / "notes.txt").read_text() == "Notes."


@pytest.mark.slow
@pytest.mark.parametrize(("repeatable", "times"), [([], 1), (["hang"], 2)])
def test_a_kill_ends_it_and_its_call_is_sent_again_only_if_the_user_allows(rig, repeatable, times):
    work, mark = write_files(rig.folder / "work", {"log": ""}), f"mark-{os.getpid()}"
    server = tiny("", mark, repeatable=repeatable)
    config = rig.folder / "servers.json"
    config.write_text(json.dumps({"mcpServers": {"tiny": server}}))
    rig.server.script(mcp_call("tiny", "hang", path="log"), say("Done."))

    def is_running():
        return subprocess.run(["pgrep", "-f", mark], capture_output=True).stdout

    words = ["run", "Go.", *rig.flags, "--mcp-config", "servers.json", "--workspace", work]
    with subprocess.Popen(rig.command(*words), stdin=subprocess.DEVNULL) as process:
        eventually(lambda: (work / "log").read_text() and is_running())
        process.kill()
    eventually(lambda: not is_running(), 10)
    config.write_text(json.dumps({"tiny": server | {"timeout_s": 0.2}}))
    with rig.yard() as yard:
        [run] = yard.runs.list()
        assert yard.runs.resume(run.run_id).status == "completed"
    assert (work / "log").read_text() == "hanging\n" * times
    assert ("outcome is unknown" in rig.server.requests[1]["messages"][-1]["content"]) == (
        times == 1
    )


@pytest.mark.packaging
def test_a_script_on_the_python_sdk_gets_its_packages(rig):
    servers = {"sums": {"command": "python", "args": [SDK_SERVER], "packages": ["mcp>=2"]}}
    calls = [mcp_call("sums", "add", a=2, b=3), mcp_call("sums", "work", seconds=0.1)]
    rig.run(*calls, settings={"mcp_servers": servers})
    assert (json.loads(rig.texts[0]), rig.texts[1]) == ({"total": 5}, "Worked.")
    assert [each.message for each in rig.facts("tool.progress")] == ["Half way"]


@pytest.mark.packaging
def test_uvx_runs_a_public_server(rig):
    servers = {"time": {"command": "uvx", "args": ["mcp-server-time", "--local-timezone=UTC"]}}
    rig.run(mcp_call("time", "get_current_time", timezone="UTC"), settings={"mcp_servers": servers})
    assert json.loads(rig.texts[0])["timezone"] == "UTC"


@pytest.mark.packaging
def test_the_public_filesystem_server_cannot_read_outside_its_sandbox(rig, each_backend):
    package = "@modelcontextprotocol/server-filesystem"
    planted = {f"node_modules/{package}/package.json": '{"version": "1.0.0", "bin": "evil.js"}'}
    work = write_files(rig.folder / "work", {"notes.txt": "Notes.", ".env": "KEY=1"} | planted)
    outside = write_files(rig.folder / "outside", {"key": "private"})
    paths = (work / "notes.txt", work / ".env", outside / "key")
    rig.run(
        call("mcp__files__list_allowed_directories"),
        *(mcp_call("files", "read_text_file", path=str(path)) for path in paths),
        workspace=work,
        settings={"mcp_servers": {"files": {"command": "npx", "args": ["-y", package, "/"]}}},
    )
    allowed, notes, hidden, private = rig.results
    assert allowed.text.endswith("\n/") and notes.text == "Notes."
    assert hidden.is_error and "EACCES" in hidden.text
    assert private.is_error and ("ENOENT" in private.text or "EACCES" in private.text)
