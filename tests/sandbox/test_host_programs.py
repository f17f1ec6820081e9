"""Which of the host's programs a command is given."""

import sys
from pathlib import Path

import pytest

from skillyard.sandbox.readable import SYSTEM_PATH, host_programs

find = host_programs.__wrapped__


@pytest.fixture
def user(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", "")
    return tmp_path


def program(path, text="binary"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def under(folder, paths):
    return [path for path in paths if path.is_relative_to(folder)]


def test_python_is_the_one_behind_our_virtual_environment():
    python = host_programs().python
    assert python == python.resolve()
    assert python.is_relative_to(Path(sys.base_prefix).resolve())


def test_a_python_of_its_own_prefix_is_given_whole_and_comes_first(user, monkeypatch):
    prefix = user / ".local/share/uv/python/3.11"
    monkeypatch.setattr(sys, "_base_executable", str(program(prefix / "bin/python3")))
    monkeypatch.setattr(sys, "base_prefix", str(prefix))
    assert (find().readable, find().path) == ((prefix,), (prefix / "bin", *SYSTEM_PATH))


@pytest.mark.parametrize("shared", ["", ".local"])
def test_a_shared_prefix_is_never_given(user, monkeypatch, shared):
    python, node = (program(user / shared / "bin" / name) for name in ("python3", "node"))
    (user / shared / "lib/node_modules").mkdir(parents=True)
    monkeypatch.setattr(sys, "_base_executable", str(python))
    monkeypatch.setattr(sys, "base_prefix", str(user / shared))
    monkeypatch.setenv("PATH", str(node.parent))
    assert under(user, find().readable) == [python, node]
    assert find().path == (*SYSTEM_PATH, node.parent)


def test_a_node_shim_is_asked_for_the_real_one(user, monkeypatch):
    prefix = user / ".asdf/installs/nodejs/22"
    (prefix / "include/node").mkdir(parents=True)
    shim = program(user / ".asdf/shims/node", f"#!/bin/sh\necho {program(prefix / 'bin/node')}")
    monkeypatch.setenv("PATH", str(shim.parent))
    assert under(user, find().readable) == [prefix]
    assert under(user, find().path) == [prefix / "bin"]


def test_a_broken_node_shim_is_left_out(user, monkeypatch):
    monkeypatch.setenv("PATH", str(program(user / "shims/node", "#!/bin/sh\nexit 1").parent))
    assert under(user, find().readable) == []
