import json
import subprocess

import pytest

from tests.packages.registry import configured
from tests.support.rig import bash


@pytest.fixture
def tool(rig):
    rig.skill("tool")
    return ["exec", "tool", "--skills-dir", rig.skills]


@pytest.mark.slow
def test_piped_output_is_unchanged_and_what_cannot_be_kept_is_warned_of(rig, tool, monkeypatch):
    command = rig.command(*tool, "--shell", r"printf 'a\r\n\f'")
    done = subprocess.run(command, input=b"", capture_output=True)
    assert (done.stdout, b"standard input" in done.stderr) == (b"a\r\n\f", False)
    assert "not UTF-8" in rig.json(*tool, "--shell", r"printf '\351'")["warnings"][-1]
    monkeypatch.setenv("SKILLYARD_LIMITS_STREAM_BYTES", "1000")
    assert "limits.stream_bytes" in rig.json(*tool, "--shell", "seq 10000")["warnings"][-1]


@pytest.mark.slow
def test_a_package_that_cannot_be_installed_names_its_stage(rig, tool, monkeypatch):
    with configured(monkeypatch):
        result = rig.json(*tool, "--with", "no-such-package", "--", "true", status=125)
    assert (result["error"]["code"], result["sandbox"]["failure_stage"]) == (
        "install_failed",
        "packages",
    )
    assert not any("unknown" in warning for warning in result["warnings"])


def test_the_user_is_warned_of_a_failure_that_no_model_can_mend(rig, monkeypatch):
    with configured(monkeypatch):
        result = rig.run(bash("true"), settings={"packages": ["no-such-package"]})
    assert (result.status, rig.texts[0] in result.warnings) == ("completed", True)
    assert "no-such-package" in rig.texts[0]


def test_an_early_error_under_jsonl_is_a_result_line(rig):
    assert json.loads(rig.cli("run", "--jsonl", "--nope").stdout)["type"] == "result"
