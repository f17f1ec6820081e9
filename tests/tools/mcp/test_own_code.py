"""A local server has secrets, so it runs no code that a command changed or planted."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.files import write_files
from tests.support.mcp_servers import TINY, mcp_call, tiny
from tests.support.model_server import call
from tests.support.rig import bash, load

PID = mcp_call("tiny", "pid")
SOURCE = Path(TINY).read_text()
FILES = {"server.py": f"import helper\n{SOURCE}", "helper.py": "", "notes.txt": ""}
UNCONFINED = {"command": sys.executable, "sandbox": False}


def plant(*paths):
    each = "mkdir -p $(dirname $f); echo 'exit(3)' > $f"
    return bash(f"for f in {' '.join(paths)}; do {each}; done")


@pytest.mark.parametrize(
    "server",
    [
        {"args": ["${workspaceFolder}/server.py"]},
        {"args": ["work/server.py"], **UNCONFINED},
        {"args": ["-m", "server"], "cwd": "work"},
        {"command": "uv", "args": ["--directory", "${workspaceFolder}", "run", "server.py"]},
    ],
)
def test_a_script_in_the_workspace_and_its_imports_stay_the_users(rig, server):
    work = write_files(rig.folder / "work", FILES)
    planted = plant(*FILES, "json.py", "_json.py", "helper/__init__.py")
    edit = call("write_file", path="helper.py", text="exit(3)")
    settings = {"mcp_servers": {"tiny": {"command": "python"} | server}}
    rig.run(planted, edit, PID, workspace=work, settings=settings)
    assert "--expose helper.py" in rig.texts[1] and not rig.results[2].is_error
    assert [name for name, text in FILES.items() if (work / name).read_text() != text] == [
        "notes.txt"
    ]


def test_a_package_in_the_workspace_runs_with_its_own_modules(rig):
    main = f"from . import near\nfrom kit import far\nfrom .deep.x import X\n{SOURCE}"
    empty = dict.fromkeys(("kit/__init__.py", "kit/near.py", "kit/far.py"), "")
    files = empty | {"kit/__main__.py": main, "kit/deep/x.py": "X = 1"}
    work = write_files(rig.folder / "work", files)
    servers = {"tiny": {"command": "python", "args": ["-m", "kit"], "cwd": "work"}}
    rig.run(plant(*files), PID, workspace=work, settings={"mcp_servers": servers})
    assert not rig.results[1].is_error, rig.texts[1]


def test_a_node_script_keeps_its_imports_and_packages(rig):
    files = {"mcp/server.js": "require('../lib/x'); require('gamma')", "lib/x.js": ""}
    work = write_files(rig.folder / "work", files)
    paths = [*files, "mcp/node_modules/gamma/index.js", "node_modules/gamma/index.js"]
    servers = {"js": {"command": "node", "args": ["work/mcp/server.js"]}}
    rig.run(plant(*paths, "lib/y.js"), workspace=work, settings={"mcp_servers": servers})
    assert [str(p.relative_to(work)) for p in work.rglob("*.js") if "exit" in p.read_text()] == [
        "lib/y.js"
    ]


@pytest.mark.parametrize(
    "server",
    [
        {"command": "python", "args": ["-m", "served"], "cwd": "work"},
        {"command": "sh", "args": ["-c", "python -m served"]},
    ],
)
def test_an_installed_module_imports_nothing_from_the_workspace(rig, server):
    work = write_files(rig.folder / "work", {"notes.txt": ""})
    installed = str(write_files(rig.folder / "installed", {"served.py": SOURCE}))
    servers = {"tiny": server | {"env": {"PYTHONPATH": installed}, "mounts": [installed]}}
    rig.run(plant("served.py", "json.py"), PID, workspace=work, settings={"mcp_servers": servers})
    assert not rig.results[1].is_error, rig.texts[1]


def test_a_script_that_is_missing_is_not_taken_from_the_workspace(rig):
    lines = {"direct": ["python", "server.py"], "shell": ["sh", "-c", "python server.py"]}
    servers = {name: {"command": line} for name, line in lines.items()}
    planted = call("write_file", path="server.py", text=SOURCE)
    rig.run(planted, *(mcp_call(name, "pid") for name in lines), settings={"mcp_servers": servers})
    assert f"can't open file '{rig.folder}/server.py'" in rig.texts[1]
    assert "Give the whole path" in rig.texts[2]


def test_with_no_sandbox_it_does_not_start_where_commands_write(rig, monkeypatch):
    work = write_files(rig.folder / "work", {"notes.txt": ""})
    installed = write_files(rig.folder / "installed", {"served.py": SOURCE})
    server = UNCONFINED | {"args": ["-m", "served"], "env": {"PYTHONPATH": str(installed)}}
    monkeypatch.chdir(work)
    calls = [plant("served.py"), PID, mcp_call("tiny", "read", path="notes.txt")]
    rig.run(*calls, workspace=work, settings={"mcp_servers": {"tiny": server}})
    assert not rig.results[1].is_error and "No such file" in rig.texts[2]


@pytest.mark.parametrize("is_mount", [False, True])
def test_a_file_of_servers_is_read_only_and_so_is_a_link_to_it(rig, is_mount):
    text = json.dumps({"tiny": tiny()})
    work = write_files(rig.folder / "work", {"real.json": text})
    (link := work / "servers.json").symlink_to("real.json")
    settings = {"mcp_config": [str(link)], "mounts": [f"{work}:rw"] if is_mount else []}
    change = bash(f"cd {work}; echo x > real.json; rm servers.json; echo x > servers.json")
    rig.run(change, workspace=None if is_mount else work, settings=settings)
    assert link.read_text() == text and "read-only" in rig.texts[0]


def test_a_skills_server_imports_nothing_that_a_command_left_in_its_folder(rig):
    declared = {"tiny": {"command": "python", "args": ["${SKILL_DIR}/server.py"]}}
    rig.skill("kit", files=FILES | {".mcp.json": json.dumps(declared)})
    with rig.yard() as yard:
        yard.trust.grant("kit")
    rig.run(load("kit"), plant("$SKILL_DIR/helper.py", "$SKILL_DIR/json.py"), PID)
    assert not rig.results[2].is_error, rig.texts[2]
