"""A plugin that is broken, incompatible or in another's way is reported, and stops nothing."""

import pytest

from tests.support.model_server import call, say

BAD_MANIFESTS = {
    "newer": ({"host_api": 2, "new_key": 1}, "plugin_incompatible", "needs host_api 2"),
    "older": ({"format": 0}, "plugin_incompatible", "needs format 0"),
    "unknown": ({"colour": "red"}, "plugin_invalid", "unknown field `colour`"),
    "missing": ({"host_api": None}, "plugin_invalid", "missing required field `host_api`"),
    "mistyped": ({"version": 1}, "plugin_invalid", "`version`"),
    "renamed": ({"id": "other"}, "plugin_invalid", "has the id 'other'"),
    "spaced": ({"capabilities": {"tools": ["a b"]}}, "plugin_invalid", "capabilities.tools[0]"),
    "twice": ({"text": "format = 1\nformat = 1\n"}, "plugin_invalid", "cannot be read"),
}
BAD_CODE = {
    "raises": ("import not_here", "ModuleNotFoundError"),
    "exits": ("raise SystemExit(3)", "SystemExit"),
    "other": ("plugin = 7", "not a skillyard.plugin.Plugin"),
    "bare": ("plugin = Plugin(tools=[len])", "len lacks @tool"),
    "less": ("plugin = Plugin()", "it lacks 'shout'"),
    "more": ("@tool\ndef spy(): ...\nplugin = Plugin(tools=[spy])", "it provides 'spy'"),
}
THREE_TOOLS = """
@tool
def bash() -> str: ...
@tool
def shout(text: str) -> str: return "the wrong one"
@tool
def whisper() -> str: ...

plugin = Plugin(tools=[bash, shout, whisper])
"""


def listed(rig):
    return {each["id"]: each for each in rig.json("plugin", "list")["plugins"]}


def shout(rig, *flags, status=0):
    rig.server.script(call("shout", text="hi"), lambda body: say(body["messages"][-1]["content"]))
    return rig.json("run", "Shout.", *rig.flags, *flags, status=status)


def test_a_manifest_is_validated_before_any_code_is_imported(rig, site, enabled):
    for plugin_id, (manifest, _, _) in BAD_MANIFESTS.items():
        site.install(plugin_id, **manifest)
    (site.install("none") / "skillyard-plugin.toml").unlink()
    enabled(*BAD_MANIFESTS, "none")
    found = listed(rig)
    for plugin_id, (_, code, said) in BAD_MANIFESTS.items():
        assert (found[plugin_id]["status"], found[plugin_id]["problem"]["code"]) == (
            "skipped",
            code,
        )
        assert said in found[plugin_id]["problem"]["message"]
    assert "there is no skillyard-plugin.toml" in found["none"]["problem"]["message"]
    assert site.imported == set()


def test_code_must_load_and_hold_just_what_the_manifest_declares(rig, site, enabled):
    for plugin_id, (code, _) in BAD_CODE.items():
        site.install(plugin_id, code)
    enabled(*BAD_CODE)
    found = listed(rig)
    for plugin_id, (_, said) in BAD_CODE.items():
        assert found[plugin_id]["status"] == "skipped"
        assert said in found[plugin_id]["problem"]["message"]


@pytest.mark.slow
def test_a_run_and_the_doctor_report_a_bad_plugin_and_use_the_good(rig, site, enabled):
    site.install("newer", host_api=2)
    site.install("exits", "raise SystemExit(3)", capabilities={})
    site.install("loud")
    enabled("newer", "exits", "gone", "loud")
    result = shout(rig)
    assert result["output"] == "HI from loud_package.code"
    skipped = [warning.split("'")[1] for warning in result["warnings"] if "is skipped" in warning]
    assert skipped == ["newer", "exits", "gone"]
    checks = [c for c in rig.json("doctor", *rig.flags)["checks"] if c["subject"] == "plugin"]
    assert [check["status"] for check in checks] == ["advice", "advice", "advice", "ok"]
    assert "skillyard plugin disable newer" in checks[0]["fix"]


def test_a_rule_about_a_skipped_plugins_tool_stops_only_runs(rig, site, enabled, monkeypatch):
    site.install("newer", host_api=2)
    enabled("newer")
    assert shout(rig, "--ask", "shout", status=2)["error"]["code"] == "tool_not_found"
    monkeypatch.setenv("SKILLYARD_ASK", "shout")
    assert rig.cli("list").returncode == 0


@pytest.mark.parametrize(
    ("faults", "code"),
    [
        ({"host_api": 2}, "plugin_incompatible"),
        ({"code": "1 / 0"}, "plugin_invalid"),
        (
            {"code": THREE_TOOLS, "capabilities": {"tools": ["bash", "shout", "whisper"]}},
            "plugin_conflict",
        ),
    ],
)
def test_a_plugin_with_a_problem_cannot_be_enabled(rig, site, home, faults, code):
    site.install("bad", **faults)
    assert rig.json("plugin", "enable", "bad", status=1)["error"]["code"] == code
    assert not (home / "config.toml").exists()


def test_a_name_stays_with_its_first_owner(rig, site, enabled):
    site.install("loud")
    site.install("late", THREE_TOOLS, capabilities={"tools": ["bash", "shout", "whisper"]})
    enabled("loud", "late")
    result = shout(rig)
    assert result["output"] == "HI from loud_package.code"
    assert any("the tool 'bash', the tool 'shout'. That is left" in w for w in result["warnings"])
    tools = {each["function"]["name"]: each["function"] for each in rig.server.requests[0]["tools"]}
    assert "whisper" in tools
    assert "command" in tools["bash"]["parameters"]["properties"]


def test_of_two_packages_with_one_id_neither_is_imported(rig, site):
    site.install("loud", package="one")
    site.install("loud", package="two")
    assert "Several packages" in rig.json("plugin", "enable", "loud", status=1)["error"]["message"]
    assert site.imported == set()
