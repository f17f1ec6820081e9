"""What a shell is offered at Tab."""

import os
import subprocess
import sys
from pathlib import Path

from click.shell_completion import ShellComplete

from skillyard.cli.main import cli


def offered(*words):
    items = ShellComplete(cli, {}, "skillyard", "").get_completions([*words[:-1]], words[-1])
    return [item.value if item.type == "plain" else item.type for item in items]


def test_bash_completes_a_skill_with_the_script_that_is_printed(rig):
    rig.skill("invoice")
    script = """eval "$(skillyard completion bash)"
    COMP_WORDS=(skillyard show --skills-dir skills in) COMP_CWORD=4
    _skillyard_completion skillyard; echo "${COMPREPLY[@]}"
    """
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", script], env=os.environ | path, capture_output=True)
    assert (done.stdout, done.stderr) == (b"invoice\n", b"")


def test_skills_runs_sessions_bots_and_paths_are_offered(rig):
    rig.bot("ada")
    result = rig.run()
    for words in (["exec"], ["show"], ["doctor"], ["check"], ["run", "--skill"]):
        assert offered(*words, "csv") == ["csv-report"]
    assert offered("runs", "resolve", "") == offered("runs", "show", "run_") == [result.run_id]
    assert (
        offered("sessions", "show", "") == offered("chat", "--session", "") == [result.session_id]
    )
    assert offered("run", "--bot", "") == ["ada"]
    for words in (["run", "-f"], ["runs", "download", "--out"], ["check"], ["exec", "a", "--"]):
        assert offered(*words, "./") == ["file"]


def test_completing_makes_no_ledger_and_prints_no_error(rig, home, monkeypatch, capsys):
    assert offered("runs", "show", "") == []
    assert not (home / "ledger.db").exists()
    monkeypatch.setenv("SKILLYARD_READ_ONLY", "maybe")
    assert offered("show", "") == []
    assert capsys.readouterr() == ("", "")
    monkeypatch.setenv("_SKILLYARD_COMPLETE", "bash_complete")  # with no words to complete
    done = rig.cli()
    assert done.stdout + done.stderr == ""
