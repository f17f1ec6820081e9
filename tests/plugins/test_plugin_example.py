"""The example plugins: those of the docs, and examples/plugin, also in a clean environment."""

import json
import re
import runpy
import sys

import pytest

from tests.support.model_server import ModelServer, call, calls, say
from tests.test_packaging import CHECKOUT, PIP, sh

EXAMPLE = CHECKOUT / "examples" / "plugin"
ZONES = {"from_zone": "America/New_York", "to_zone": "Europe/Berlin"}


def test_the_tool_knows_the_hours_that_repeat_and_that_are_skipped(rig):
    plugin = runpy.run_path(str(EXAMPLE / "src" / "skillyard_clock" / "__init__.py"))["plugin"]
    times = ("2026-11-01T01:30", "2026-03-08T02:30", "2026-03-09T09:00Z")
    asked = calls(*(("convert_time", {"time": time, **ZONES}) for time in times))
    rig.run(asked, settings={"tools": plugin.tools})
    repeated, skipped, offset = (m["content"] for m in rig.server.requests[1]["messages"][-3:])
    assert json.loads(repeated) == ["2026-11-01T06:30:00+01:00", "2026-11-01T07:30:00+01:00"]
    assert "skip 2026-03-08T02:30" in skipped
    assert "without an offset" in offset


@pytest.mark.packaging
def test_installed_into_a_clean_environment_it_adds_a_working_tool(tmp_path):
    scripts = tmp_path / "venv" / "bin"
    sh(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    install = ("--python", scripts / "python", "install", "-c", CHECKOUT / "constraints.txt")
    sh(*PIP, *install, "--no-compile", CHECKOUT, EXAMPLE, cwd=tmp_path)
    assert sh(scripts / "skillyard", "plugin", "list", cwd=tmp_path).split()[:2] == ["off", "clock"]
    sh(scripts / "skillyard", "plugin", "enable", "clock", cwd=tmp_path)

    with ModelServer(
        call("convert_time", time="2026-03-09T09:00", **ZONES),
        lambda request: say(request["messages"][-1]["content"]),
    ) as server:
        model = ("-m", "openai-chat:scripted", "--base-url", server.url)
        answer = sh(scripts / "skillyard", "run", "When is it in Berlin?", *model, cwd=tmp_path)
    assert json.loads(answer) == ["2026-03-09T14:00:00+01:00"]  # only New York is on summer time


@pytest.mark.slow
def test_the_tool_and_the_model_in_the_docs_work(rig, site, enabled):
    page = (CHECKOUT / "docs/reference/plugins.md").read_text()
    tool, model = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    site.install("loud", tool)
    site.install("echo", model, capabilities={"models": ["echo"]})
    enabled("loud", "echo")
    assert rig.json("run", "Hello.", "-m", "echo:any")["output"].endswith("Hello.")
    rig.server.script(call("shout", text="hi"), lambda body: say(body["messages"][-1]["content"]))
    assert rig.json("run", "Shout.", *rig.flags)["output"] == "HI"
