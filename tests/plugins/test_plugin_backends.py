"""A plugin's model and its sandbox serve real runs."""

import pytest

from tests.support.backends import LINUX_BACKENDS
from tests.support.model_server import say
from tests.support.rig import bash

MODEL = """
import os
from contextlib import asynccontextmanager

class Parrot:
    def __init__(self, name, options):
        self.name, self.options = name, options

    async def respond(self, request, on_text):
        last = request.messages[-1]
        if self.name == "raises":
            raise OSError(f"{os.environ['PARROT_KEY']} was refused")
        if self.name == "mistyped":
            return AssistantMessage(text=7)
        if isinstance(last, ToolResult):
            return AssistantMessage(f"{self.options} {last.text}", usage=Usage(3, 4))
        return AssistantMessage(calls=(ToolCall("1", "bash", '{"command": "expr 6 + 36"}'),))

@asynccontextmanager
async def connect(name, base_url, options):
    yield Parrot(name, options)
    open("closed", "w").close()

plugin = Plugin(models={"parrot": connect})
"""
SANDBOX = """
import asyncio, subprocess

class Jail:
    name = "bubblewrap"

    def wrapper(self, policy):
        words = ["bwrap", "--unshare-all", "--die-with-parent", "--dev", "/dev"]
        for path in ("/usr", "/bin", "/lib", "/lib64", *policy.readable):
            words += ["--ro-bind-try", path, path]
        for path in (*policy.writable, policy.tmp):
            words += ["--bind", path, path]
        return [*words, "--setenv", "JAILED", "yes", "--chdir", policy.cwd, "--"]

    def enforcement(self, policy):
        return Enforcement.without(["memory_bytes"], [])

    async def run(self, argv, policy):
        done = await asyncio.to_thread(
            subprocess.run, [*self.wrapper(policy), *argv], env=policy.environment,
            stdin=subprocess.DEVNULL, capture_output=True,
        )
        out, err = Stream(done.stdout), Stream(done.stderr)
        return Outcome(exit_code=done.returncode, stdout=out, stderr=err, seconds=0.0)

plugin = Plugin(sandboxes={"jail": Jail})
"""
needs_bubblewrap = pytest.mark.parametrize("_", LINUX_BACKENDS[:1])


@pytest.fixture
def parrot(site, enabled):
    site.install("bird", MODEL, capabilities={"models": ["parrot"]}, key_variables=["PARROT_KEY"])
    enabled("bird")


@pytest.fixture
def jail(site, enabled):
    enabled("cell")
    return lambda more="": site.install(
        "cell", SANDBOX + more, capabilities={"sandboxes": ["jail"]}
    )


def test_a_plugins_model_drives_a_run(rig, parrot):
    result = rig.json("run", "Add.", "-m", "parrot:grey", "--model-option", "pitch=2")
    assert result["output"].startswith("{'pitch': 2} 42")
    assert result["usage"]["output_tokens"] == 4
    assert (rig.folder / "closed").exists()


@pytest.mark.parametrize(("name", "said"), [("raises", "was refused"), ("mistyped", "`$.text`")])
def test_a_models_fault_is_put_down_to_its_plugin(rig, parrot, monkeypatch, name, said):
    monkeypatch.setenv("PARROT_KEY", "sunflower-seed-123")
    result = rig.json("run", "Add.", "-m", f"parrot:{name}", status=1)
    assert result["error"]["code"] == "plugin_failed"
    assert said in result["error"]["message"]
    stored = rig.cli("runs", "show", result["run_id"], "--json").stdout
    assert "plugin_failed" in stored
    assert "sunflower" not in stored + str(result)


def test_a_plugins_key_goes_to_a_base_url_only_when_it_is_named(rig, parrot, monkeypatch):
    monkeypatch.setenv("PARROT_KEY", "sunflower-seed-123")
    command = ("run", "Add.", "-m", "parrot:grey", "--base-url", rig.server.url)
    assert "--api-key-env PARROT_KEY" in rig.json(*command, status=2)["error"]["fix"]
    assert rig.json(*command, "--api-key-env", "PARROT_KEY")["status"] == "completed"


@pytest.mark.slow
def test_a_waiting_run_does_not_bring_back_a_disabled_plugin(rig, parrot, site):
    run_id = rig.json("run", "Add.", "-m", "parrot:grey", "--ask", "bash", status=3)["run_id"]
    rig.json("plugin", "disable", "bird")
    (site.folder / "bird_package.imported").unlink()
    assert rig.json("runs", "approve", run_id, status=2)["error"]["code"] == "model_not_found"
    assert site.imported == set()
    rig.json("plugin", "enable", "bird")
    assert rig.json("runs", "approve", run_id)["status"] == "completed"


@pytest.mark.slow
def test_a_plugins_model_and_sandbox_can_be_set_once_it_is_enabled(rig, parrot, jail, enabled):
    jail()
    for status, ids in [(2, ()), (0, ("bird", "cell"))]:
        enabled(*ids)
        rig.json("config", "set", "model", "parrot:grey", status=status)
        rig.json("config", "set", "sandbox", "jail", status=status)


@needs_bubblewrap
def test_a_plugins_sandbox_confines_a_runs_command_under_its_own_name(rig, jail, _):
    jail()
    (rig.folder / "private").write_text("not given")
    command = f"echo jailed=$JAILED; cat {rig.folder}/private; echo made > made.txt"
    rig.server.script(bash(command), lambda body: say(body["messages"][-1]["content"]))
    result = rig.json("run", "Go.", *rig.flags, "--sandbox", "jail")
    assert "jailed=yes" in result["output"]
    assert "No such file" in result["output"]
    assert [each["path"] for each in result["artifacts"]] == ["made.txt"]
    assert result["sandbox"]["backend"] == "jail"
    assert result["sandbox"]["unsupported"] == ["memory_bytes"]


def test_a_sandbox_that_confines_nothing_is_refused(rig, jail):
    jail("Jail.wrapper = lambda self, policy: []")
    error = rig.json("run", "Go.", *rig.flags, "--sandbox", "jail", status=1)["error"]
    assert "reached a file that it was not given" in error["message"]
    assert rig.server.requests == []


@pytest.mark.slow
@needs_bubblewrap
def test_a_sandboxs_mistyped_report_does_not_reach_the_ledger(rig, jail, _):
    jail("Jail.enforcement = lambda self, policy: Enforcement(None, None)")
    rig.server.script(bash("true"), lambda body: say(body["messages"][-1]["content"]))
    run_id = rig.json("run", "Go.", *rig.flags, "--sandbox", "jail")["run_id"]
    assert "The plugin 'cell' failed" in rig.json("runs", "show", run_id)["output"]
