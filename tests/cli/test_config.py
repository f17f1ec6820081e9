"""`skillyard config`."""

import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillyard import Skillyard, SkillyardError
from skillyard.api.config import Config


@pytest.fixture
def file(home):
    return home / "config.toml"


def test_get_prints_the_value_in_force(rig, file, monkeypatch):
    file.write_text('model = "ollama:a"\n[limits]\nrounds = 7\n')
    monkeypatch.setenv("SKILLYARD_MODEL", "ollama:b")
    assert rig.cli("config", "get", "model").stdout == "ollama:b\n"
    assert rig.json("config", "get", "limits.rounds") == {"key": "limits.rounds", "value": 7}
    assert "limits.tool_calls = 200" in rig.cli("config", "get").stdout.splitlines()


@pytest.mark.slow
def test_set_writes_typed_values_privately_and_keeps_comments(rig, file):
    file.write_text("# mine\n[limits]\nrounds = 7  # enough\n")
    rig.json("config", "set", "limits.rounds", "9")
    rig.json("config", "set", "read_only", "true")
    rig.json("config", "set", "model_options.seed", "-1")
    rig.json("config", "set", "secrets", "A", "B")
    rig.json("config", "set", "skill_dirs", "skills")
    assert tomllib.loads(file.read_text()) == {
        "limits": {"rounds": 9},
        "read_only": True,
        "model_options": {"seed": -1},
        "secrets": ["A", "B"],
        "skill_dirs": [str(rig.skills)],
    }
    assert "# mine" in file.read_text()
    assert "rounds = 9  # enough" in file.read_text()
    assert file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["grants.pdf.secrets", "A"], "skillyard trust"),
        (["limits.round", "3"], "Did you mean 'rounds'?"),
        (["limits.rounds", "0"], "A bad value for limits.rounds"),
        (["limits", "3"], "is a table"),
        (["sandbox", "jail"], "Choose one of: auto"),
        (["model", "junk"], "known provider"),
        (["model", "openai:"], "names no model"),
        (["base_url", "nope"], "not an http or https URL"),
        (["base_url", "http://me:hunter2@localhost/v1"], "user name or password"),
        (["model", "a", "b"], "takes one value"),
        (["model_options.stop", "null"], "cannot hold a null"),
        (["secrets", "TOKEN=hunter2"], "names of variables"),
        (["packages", "./here"], "not a package's name"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_is_written(rig, file, words, said):
    done = rig.cli("config", "set", *words)
    assert (done.returncode, file.exists()) == (2, False)
    assert said in done.stderr
    assert "hunter2" not in done.stderr


def test_set_warns_when_something_else_wins(rig, monkeypatch):
    monkeypatch.setenv("SKILLYARD_MODEL", "ollama:b")
    assert 'makes it "ollama:b" here' in rig.cli("config", "set", "model", "ollama:a").stderr


def test_unset_mends_a_file_through_its_link(rig, file):
    real = rig.folder / "dotfile.toml"
    real.write_text('modle = "a"\nguided = false\n')
    file.symlink_to(real)
    assert rig.json("config", "unset", "modle")["removed"]
    assert not rig.json("config", "unset", "limits.rounds")["removed"]
    assert real.read_text() == "guided = false\n"


def test_a_model_can_be_set_before_its_key(rig, file, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    rig.json("config", "set", "model", "openai:a")
    rig.json("config", "set", "base_url", rig.server.url)
    assert tomllib.loads(file.read_text()) == {"model": "openai:a", "base_url": rig.server.url}


def test_the_library_reads_and_writes_python_values_with_the_same_checks(file):
    config = Skillyard().config
    values = {
        "limits.rounds": 7,
        "read_only": True,
        "secrets": ["A", "B"],
        "model_options.stop": ["5"],
        "model_options.user": "5",
    }
    for key, value in values.items():
        config.set(key, value)
    assert {key: config.get(key) for key in values} == values
    assert Skillyard().settings.limits.rounds == config.get()["limits"]["rounds"] == 7
    before = file.read_text()
    for key, value in [("model", "nobody:x"), ("limits.rounds", 0), ("base_url", None), ("x", 1)]:
        with pytest.raises(SkillyardError):
            config.set(key, value)
    assert file.read_text() == before
    assert [config.unset("read_only") for _ in "12"] == [True, False]


def test_settings_that_are_written_at_once_are_all_kept(home):
    names = [f"n{number}" for number in range(20)]
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: Config().set(f"model_options.{name}", 1), names))
    assert Config().get("model_options") == dict.fromkeys(names, 1)
