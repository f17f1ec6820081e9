"""A restriction is never lost: not by a later turn, another setting or a slip in its name."""

import hashlib
from pathlib import Path

import pytest

from skillyard import Skillyard, SkillyardError
from tests.support.rig import bash, write_files, write_skill

RESTRICTIONS = [{"read_only": True}, {"ask": ["bash"]}, {"disable_tools": ["bash"]}]


@pytest.mark.parametrize("settings", [*RESTRICTIONS, {"authorize": lambda call: "deny"}])
def test_a_session_keeps_its_restrictions(rig, settings):
    session = rig.run(settings=settings).session_id
    rig.run(session=session)
    result = rig.run(bash("echo ran >a.txt"), session=session)
    assert not result.artifacts and not rig.facts("command.ended")
    assert "keeps its earlier restrictions" in " ".join(result.warnings)


def test_a_session_keeps_neither_a_limit_nor_what_an_old_manifest_took_away(rig):
    rig.bot(tools=["read_file"])
    session = rig.run(bot="ada", settings={"limits": {"rounds": 1}}).session_id
    rig.bot()
    assert rig.run(bash("echo ran >a.txt"), session=session).artifacts


@pytest.mark.parametrize("name", ["ask", "disable_tools"])
def test_the_lists_of_every_place_add_up(rig, home, monkeypatch, name):
    (home / "config.toml").write_text(f'{name} = ["bash"]')
    Path("skillyard.toml").write_text(f'{name} = ["edit_file"]')
    monkeypatch.setenv(f"SKILLYARD_{name.upper()}", "read_file")
    settings = Skillyard(**{name: ["write_file"]}).settings
    assert sorted(getattr(settings, name)) == ["bash", "edit_file", "read_file", "write_file"]


@pytest.mark.parametrize("name", ["ask", "disable_tools"])
def test_a_misspelt_tool_is_refused_even_with_a_plugin_skipped(rig, name):
    with pytest.raises(SkillyardError, match="Did you mean 'bash'"):
        rig.run(settings={name: ["Bash"], "plugins": ["uninstalled"]})


def test_a_misspelt_tool_in_a_managed_bot_is_refused(rig, monkeypatch):
    Path("bot.yaml").write_text(text := "version: 1\nname: desk\nask: [Bash]\n")
    monkeypatch.setenv("SKILLYARD_BOT_MANIFEST", "bot.yaml")
    monkeypatch.setenv("SKILLYARD_BOT_SHA256", hashlib.sha256(text.encode()).hexdigest())
    with pytest.raises(SkillyardError, match="Did you mean 'bash'"):
        rig.run()


@pytest.mark.parametrize("name", ["READONLY", "DISABLE_TOOL", "LIMIT_ROUNDS"])
def test_a_misspelt_variable_is_refused(monkeypatch, name):
    monkeypatch.setenv(f"SKILLYARD_{name}", "1")
    with pytest.raises(SkillyardError, match="Did you mean SKILLYARD_"):
        Skillyard()


@pytest.mark.parametrize("folder", [".", "..", "~", "out"])
def test_a_project_cannot_name_itself_or_a_folder_outside_as_its_skills(rig, monkeypatch, folder):
    project = write_skill(rig.folder, "project")
    write_files(project, {"skillyard.toml": f'skill_dirs = ["{folder}"]'})
    (project / "out").symlink_to(rig.skills)
    monkeypatch.chdir(project)
    yard = Skillyard()
    assert yard.settings.skill_dirs is None and "cannot set skill_dirs" in yard.warnings[0]
