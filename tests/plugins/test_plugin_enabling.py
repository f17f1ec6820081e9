"""A plugin is off until its user turns it on, and leaves all data behind when turned off."""

import subprocess
import sys
import tomllib

import pytest

from tests.support.model_server import call, say

KEEPS_NOTES = """
@tool
def shout(text: str) -> str:
    with open("notes.txt", "a") as file:
        file.write(text)
    return open("notes.txt").read()

plugin = Plugin(tools=[shout])
"""


def shout(rig, text="hi"):
    """The result of a run whose answer is what the tool said."""
    rig.server.script(call("shout", text=text), lambda body: say(body["messages"][-1]["content"]))
    return rig.json("run", "Shout.", *rig.flags)


def offered(rig):
    return {each["function"]["name"] for each in rig.server.requests[-1]["tools"]}


@pytest.mark.slow
def test_a_plugin_is_off_until_enabled(rig, site):
    site.install("loud")
    shout(rig)
    assert "shout" not in offered(rig)
    assert rig.cli("plugin", "list").stdout.split() == ["off", "loud", "1.2", "tools:", "shout"]
    assert site.imported == set()

    rig.json("plugin", "enable", "loud")
    assert shout(rig)["output"] == "HI from loud_package.code"
    assert rig.json("plugin", "list")["plugins"][0]["status"] == "on"


def test_with_none_enabled_a_run_does_not_even_look_for_plugins(rig, site):
    site.install("loud")
    code = f"""if True:
        import importlib.metadata, skillyard.cli.main, skillyard
        del importlib.metadata.entry_points
        yard = skillyard.Skillyard("openai-chat:test", base_url={rig.server.url!r})
        print(yard.run("Go.").output, yard.warnings)
    """
    rig.server.script(say("Done."))
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "Done. []\n"
    assert site.imported == set()


@pytest.mark.slow
def test_only_the_enabled_plugin_is_imported(rig, site, enabled):
    site.install("loud")
    site.install("other")
    enabled("loud")
    shout(rig)
    rig.json("plugin", "list")
    rig.json("doctor", *rig.flags)
    assert site.imported == {"loud"}


def test_a_project_file_cannot_enable_a_plugin(rig, site):
    site.install("loud")
    (rig.folder / "skillyard.toml").write_text('plugins = ["loud"]\n')
    assert any("cannot set plugins" in warning for warning in shout(rig)["warnings"])
    assert "shout" not in offered(rig)
    assert site.imported == set()


@pytest.mark.slow
def test_disabling_deletes_no_data(rig, site, home):
    def files():
        found = (path for top in (home, site.folder, rig.folder) for path in top.rglob("*"))
        return {p: p.read_bytes() for p in found if p.is_file() and p.name != "config.toml"}

    site.install("loud", KEEPS_NOTES)
    (home / "config.toml").write_text('# mine\nmodel = "ollama:a"\n')
    rig.json("plugin", "enable", "loud")
    first = shout(rig, "one")
    before = files()
    assert rig.json("plugin", "disable", "loud")["changed"]
    assert files() == before
    assert (home / "config.toml").read_text().startswith('# mine\nmodel = "ollama:a"\n')
    assert rig.json("runs", "show", first["run_id"])["output"] == "one"

    shout(rig, "lost")
    assert "shout" not in offered(rig)
    rig.json("plugin", "enable", "loud")
    assert shout(rig, " two")["output"] == "one two"


@pytest.mark.slow
def test_a_broken_or_uninstalled_plugin_is_disabled_without_importing_it(rig, site, enabled):
    site.install("bad", "raise SystemExit(3)")
    enabled("bad", "gone")
    assert [rig.json("plugin", "disable", each)["changed"] for each in ("bad", "gone")] == [1, 1]
    assert rig.json("config", "get", "plugins")["value"] == []
    assert site.imported == set()


def test_an_id_from_the_variable_does_not_become_lasting(rig, site, home, monkeypatch):
    site.install("loud")
    site.install("other")
    monkeypatch.setenv("SKILLYARD_PLUGINS", "other")
    assert "SKILLYARD_PLUGINS keeps it off" in rig.cli("plugin", "enable", "loud").stderr
    assert tomllib.loads((home / "config.toml").read_text()) == {"plugins": ["loud"]}


@pytest.mark.slow
def test_a_mistyped_id_is_refused_with_the_nearest(rig, site):
    site.install("loud")
    for verb in ("enable", "disable"):
        assert "Did you mean 'loud'?" in rig.json("plugin", verb, "lout", status=2)["error"]["fix"]


def test_a_plugins_tool_needs_approval_like_any_other(rig, site, enabled):
    site.install("loud", KEEPS_NOTES)
    enabled("loud")
    rig.server.script(call("shout", text="hi"))
    assert rig.json("run", "Go.", *rig.flags, "--ask", "shout", status=3)["status"] == "waiting"
    assert not (rig.folder / "notes.txt").exists()
