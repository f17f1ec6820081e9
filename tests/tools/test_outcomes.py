import subprocess

import pytest

from tests.sandbox.packages.registry import configured


@pytest.fixture
def tool(rig):
    rig.skill("tool")
    return ["exec", "tool", "--skills-dir", rig.skills]


def test_piped_output_is_unchanged_and_what_cannot_be_kept_is_warned_of(rig, tool, monkeypatch):
    command = rig.command(*tool, "--shell", r"printf 'a\r\n\f'")
    done = subprocess.run(command, input=b"", capture_output=True)
    assert (done.stdout, b"standard input" in done.stderr) == (b"a\r\n\f", False)
    assert "not UTF-8" in rig.json(*tool, "--shell", r"printf '\351'")["warnings"][-1]
    monkeypatch.setenv("SKILLYARD_LIMITS_STREAM_BYTES", "1000")
    assert "limits.stream_bytes" in rig.json(*tool, "--shell", "seq 10000")["warnings"][-1]


def test_input_that_exec_ignores_is_warned_of(rig, tool):
    assert "gets no standard input" in rig.cli(*tool, "--", "cat", stdin="data").stderr


def test_a_package_that_cannot_be_installed_names_its_stage(rig, tool, monkeypatch):
    with configured(monkeypatch):
        result = rig.json(*tool, "--with", "no-such-package", "--", "true", status=125)
    assert (result["error"]["code"], result["sandbox"]["failure_stage"]) == (
        "install_failed",
        "packages",
    )
