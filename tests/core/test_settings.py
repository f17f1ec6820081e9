import re

import pytest

from skillyard import SkillyardError
from skillyard.core.limits import Limits
from skillyard.core.settings import Settings
from skillyard.core.settings_sources import load_settings


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    (tmp_path / "deep").mkdir()
    monkeypatch.chdir(tmp_path / "deep")
    return tmp_path / "skillyard.toml"


def test_arguments_beat_variables_which_beat_the_project_which_beats_the_user(
    home, project, monkeypatch
):
    (home / "config.toml").write_text(
        "[limits]\nrounds = 9\ntool_calls = 9\nprocesses = 9\nopen_files = 9"
    )
    project.write_text("skill_dirs = ['mine']\n[limits]\nrounds = 8\ntool_calls = 8\nprocesses = 8")
    monkeypatch.setenv("SKILLYARD_LIMITS_ROUNDS", "7")
    monkeypatch.setenv("SKILLYARD_LIMITS_TOOL_CALLS", "7")
    settings, warnings = load_settings({"limits": {"rounds": 6}})
    assert settings.limits == Limits(rounds=6, tool_calls=7, processes=8, open_files=9)
    assert (settings.skill_dirs, warnings) == ((str(project.parent / "mine"),), [])


@pytest.mark.parametrize(
    "line",
    [
        "sandbox = 'none'",
        "model = 'openai:x'",
        "base_url = 'http://localhost/v1'",
        "env = ['HOME']",
        "read_only = false",
        "limits.memory_bytes = 99_000_000_000",
    ],
)
def test_a_project_file_loosens_nothing(home, project, line):
    (home / "config.toml").write_text("read_only = true\ndisable_tools = ['bash']")
    project.write_text(f"disable_tools = []\n{line}")
    settings, [warning] = load_settings({})
    assert settings == Settings(read_only=True, disable_tools=("bash",))
    assert line.split()[0] in warning


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("modle = 'x'", "Did you mean 'model'"),
        ("limits.rounds = 0", "limits.rounds"),
        ("=", "line 1"),
    ],
)
def test_a_bad_setting_is_named_with_its_file(home, text, said):
    (home / "config.toml").write_text(text)
    with pytest.raises(SkillyardError, match=re.escape("config.toml")) as caught:
        load_settings({})
    assert said in str(caught.value)
