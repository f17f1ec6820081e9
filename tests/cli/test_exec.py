import os
from pathlib import Path

import pytest

from skillyard import SkillyardError
from tests.support.rig import write_files

WORKFLOW = """\
cp "$KSADK_SKILL_WORKDIR/in.txt" "$KSADK_SKILL_OUTPUT_DIR/in.txt"
cat "$KSADK_SKILL_ROOT_DIR/greeting"; printf %s "$KSADK_WORKFLOW_PROMPT"
"""


@pytest.fixture
def tool(rig):
    rig.skill("tool", files={"scripts/args.py": "import sys; print(sys.argv[1:])"})
    return ["exec", "tool", "--skills-dir", rig.skills]


def test_an_argument_list_meets_no_shell(rig, tool):
    done = rig.cli(*tool, "--", "python", "scripts/args.py", "a b", "$HOME", "--json")
    assert (done.returncode, done.stdout) == (0, "['a b', '$HOME', '--json']\n")
    assert rig.server.requests == []


def test_it_exits_as_its_command_did_and_what_was_made_arrives(rig, tool):
    result = rig.json(*tool, "--shell", "echo out; echo err >&2; touch made; exit 7", status=7)
    assert (result["exit_code"], result["stdout"], result["stderr"]) == (7, "out\n", "err\n")
    assert (result["status"], result["timed_out"]) == ("failed", False)
    assert result["sandbox"]["failure_stage"] == "execution"
    assert [skill["name"] for skill in result["skills"]] == ["tool"]
    assert Path(result["out_dir"], "made").exists()


def test_a_time_out_is_124_and_keeps_partial_work(rig, tool):
    result = rig.json(*tool, "--timeout", 2, "--shell", "echo a | tee part; sleep 600", status=124)
    assert (result["timed_out"], result["stdout"]) == (True, "a\n")
    assert [artifact["path"] for artifact in result["artifacts"]] == ["part"]


def test_a_limit_that_ends_the_command_is_named(rig, tool, monkeypatch):
    monkeypatch.setenv("SKILLYARD_LIMITS_FILE_BYTES", "100000")
    result = rig.json(*tool, "--shell", "exec head -c 200000 /dev/zero > big", status=153)
    assert result["error"]["fix"] == "Raise it with the setting limits.file_bytes."


def test_skillyards_own_failure_is_125(rig, tool, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    assert rig.cli(*tool, "--sandbox", "bubblewrap", "--", "true").returncode == 125


def test_a_command_in_the_place_of_the_skill_is_told_the_order(rig):
    with rig.yard() as yard, pytest.raises(SkillyardError, match="exec SKILL -- COMMAND"):
        yard.exec("python", ["x.py"])


def test_a_prompt_goes_to_the_workflow_script_as_text(rig, each_backend):
    rig.skill("flow", files={"scripts/run-workflow.sh": WORKFLOW, "greeting": "hello "})
    write_files(rig.folder, {"in.txt": "input"})
    with rig.yard() as yard:
        result = yard.exec("flow", prompt="$(id) 'x", files=["in.txt"])
    assert result.stdout == "hello $(id) 'x"
    assert [artifact.path for artifact in result.artifacts] == ["artifacts/in.txt"]


def test_a_skill_with_no_scripts_gives_its_instructions(rig):
    rig.skill("style", "Be brief.")
    done = rig.cli("exec", "style", "--skills-dir", rig.skills, "--prompt", "x")
    assert (done.returncode, done.stdout) == (0, "Be brief.\n")


def test_a_skill_with_other_scripts_names_them_and_claims_no_success(rig, tool):
    result = rig.json(*tool, "--prompt", "x", status=125)
    assert (result["status"], result["exit_code"]) == ("failed", None)
    assert "scripts/args.py" in result["error"]["message"]


def test_a_command_in_a_large_workspace_opens_only_what_it_made(rig, tool, home, monkeypatch):
    folder = write_files(rig.folder / "own", {f"d{n % 10}/f{n}": str(n) for n in range(1000)})
    opened, real_open = [], os.open
    monkeypatch.setattr(
        os, "open", lambda path, *a, **k: opened.append(path) or real_open(path, *a, **k)
    )
    with rig.yard(undo=False) as yard:  # which would copy them, as no repository holds them
        result = yard.exec("tool", "echo x >> d1/f1", workspace=folder)
        assert yard.exec("tool", ["python", "scripts/args.py"], workspace=folder).stdout == "[]\n"
    assert [artifact.path for artifact in result.artifacts] == ["d1/f1"]
    assert {path for path in opened if str(path).startswith("f")} == {"f1"}
    assert len(list(home.glob("blobs/*/*"))) < 10


def test_a_script_that_cannot_be_found_or_started_earns_a_hint(rig, tool):
    own = write_files(rig.folder / "own", {"a": ""})
    lost = rig.cli(*tool, "--workspace", own, "--shell", "python scripts/args.py")
    assert "write $SKILL_DIR/scripts/args.py" in lost.stderr
    bare = rig.cli(*tool, "--", "scripts/args.py")
    assert bare.returncode == 126
    assert "python scripts/args.py" in bare.stderr
    with rig.yard() as yard:
        assert "use --shell" in yard.exec("tool", ["python scripts/args.py"]).error.fix


def test_a_host_file_that_a_failed_command_names_earns_a_hint(rig, tool):
    write_files(rig.folder, {"data/sales.csv": "1"})

    def fix(*argv, **options):
        with rig.yard() as yard:
            return yard.exec("tool", argv, **options).error.fix

    assert "add -f data/sales.csv" in fix("cat", "data/sales.csv")
    assert "it is sales.csv in the" in fix("cat", "data/sales.csv", files=["data/sales.csv"])
    assert "it is data/sales.csv" in fix("cat", str(rig.folder / "data/sales.csv"), files=["data"])
    assert fix("/bin/false", "data/sales.csv", "/etc/passwd", ".", files=["data"]) == ""


def test_a_failed_import_advises_no_tool_when_there_is_no_model(rig, tool):
    with rig.yard() as yard:
        fix = yard.exec("tool", "python -c 'import absent'").error.fix
    assert "--with absent" in fix
    assert "install_packages" not in fix


def test_files_left_only_in_the_private_home_or_tmp_earn_one_warning(rig, tool, each_backend):
    litter = "mkdir -p ~/.cache $TMPDIR/node-compile-cache; date | tee ~/.cache/a $_/b ~/.rc"
    with rig.yard() as yard:
        first = yard.exec("tool", f"{litter}; mkdir ~/d; date | tee ~/d/a.txt $TMPDIR/r.txt")
        later = yard.exec("tool", litter, session=first.session_id)
        made = yard.exec("tool", "date | tee kept $TMPDIR/scratch")
    [warning] = [text for text in first.warnings if "Not delivered" in text]
    assert ": $TMPDIR/r.txt, $HOME/d/a.txt. " in warning
    assert not any("Not delivered" in text for text in later.warnings + made.warnings)
