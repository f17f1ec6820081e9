"""`--mount`, and what a command is told of a path that the sandbox refused."""

import re
import shlex
from pathlib import Path

import pytest

from skillyard import SkillyardError
from tests.support.backends import NO_NAMESPACES
from tests.support.files import write_files
from tests.support.model_server import call
from tests.support.rig import bash


@pytest.fixture
def data(rig):
    return write_files(rig.folder / "data", {"a.txt": "mounted\n"})


def mounting(*mounts):
    return {"settings": {"mounts": list(mounts)}}


def suggested(text):
    return [shlex.split(each)[0] for each in re.findall(r"--mount (\S*[^\s.,\]])", text)]


def test_a_mount_is_read_and_only_rw_is_written(rig, data, each_set_up):
    site = write_files(rig.folder / "site", {"old": ""})
    rig.run(
        bash(f"cat {data}/a.txt && echo new > {site}/new"),
        call("read_file", path=f"{data}/a.txt"),
        bash(f"touch {data}/b"),
        call("write_file", path=f"{data}/b", text=""),
        **mounting(Path("data"), "site:rw"),
    )
    assert [each.is_error for each in rig.results] == [False, False, True, True]
    assert "mounted" in rig.texts[0] and "mounted" in rig.texts[1]
    assert suggested(rig.texts[2]) == [f"{data}:rw"]
    assert (site / "new").exists() and not (data / "b").exists()
    assert rig.facts("run.started")[0].settings.mounts == (str(data), f"{site}:rw")


def test_the_model_is_told_what_is_mounted_and_read_only_holds(rig, data):
    rig.run(settings={"mounts": ["data:/in:rw"], "read_only": True})
    assert "/in (read-only)" in rig.sent()


def test_another_path_inside_needs_namespaces(rig, data, each_set_up):
    write_files(data, {".git/config": "", ".git/hooks/a": ""})
    line = "cd /in; cat a.txt; touch b .git/hooks/b; echo x > .git/config; mv .git old"
    if each_set_up == NO_NAMESPACES:
        with pytest.raises(SkillyardError) as refused:
            rig.run(**mounting("data:/in:rw"))
        assert suggested(refused.value.fix) == [f"{data}:rw"] and not rig.server.requests
        return
    rig.run(bash(line), **mounting("data:/in:rw"))
    assert rig.texts[0].startswith("mounted") and (data / "b").exists()
    assert (data / ".git/config").read_text() == "" and not (data / ".git/hooks/b").exists()


def test_a_mounted_home_shows_nothing_of_skillyards(rig, each_set_up, monkeypatch):
    home = write_files(Path.home(), {"note": "a note\n", "yard/config.toml": "# PRIVATE\n"})
    monkeypatch.setenv("SKILLYARD_HOME", str(home / "yard"))
    rig.run(bash("echo PRIVATE > earlier.txt"))
    for inside in [home] if each_set_up == NO_NAMESPACES else [home, "/host"]:
        rig.run(
            bash(f"cd {inside}; cat note yard/config.toml yard/sessions/*/workspace/*; true"),
            call("read_file", path=f"{inside}/yard/config.toml"),
            call("list_files", path=str(inside)),
            **mounting(f"~:{inside}"),
        )
        assert "a note" in rig.texts[0] and "note" in rig.texts[2]
        assert not re.search("PRIVATE|earlier.txt", "".join(rig.texts))


@pytest.mark.parametrize(
    ("mount", "told"),
    [
        ("dato", "Did you mean 'data'?"),
        ("data/a.txt", "only a folder"),
        ("a:b", "has a colon"),
        ("data:in", "HOST[:INSIDE][:rw]"),
        (":rw", "names no folder"),
        ("data:/", "would overlap"),
        ("data:/usr/share/data", "would overlap /usr"),
        ("data:{here}/work/data", "would overlap {here}/work"),
        ("/:/host", "the host's /proc"),
        ("{home}", "Skillyard's own data"),
        ("{home}/..:/all:rw", "could change"),
        ("skills/one:rw", "could change the skills"),
        ("work/sub", "cannot be read-only"),
        ("work:/again:rw", "second way"),
        ("work/link", "is a link in a folder that commands can change"),
    ],
)
def test_a_bad_mount_is_refused_before_the_model_is_asked(mount, told, rig, data, home):
    rig.skill("one")
    write_files(rig.folder, {"a:b/c": "", "work/sub/c": ""})
    (rig.folder / "work/link").symlink_to(data)
    with pytest.raises(SkillyardError) as refused:
        rig.run(workspace="work", **mounting(mount.format(here=rig.folder, home=home)))
    assert told.format(here=rig.folder) in f"{refused.value.message} {refused.value.fix}"
    assert not rig.server.requests


def test_a_project_and_a_bot_cannot_add_a_mount(rig, data):
    (rig.folder / "skillyard.toml").write_text('mounts = ["data"]')
    with rig.yard() as yard:
        assert yard.settings.mounts == () and "cannot set mounts" in yard.warnings[0]
    with pytest.raises(SkillyardError, match="mounts"):
        rig.bot(mounts=["data"])


def test_the_flag_the_variable_and_the_file_give_mounts(rig, data, monkeypatch):
    rig.skill("one")
    line = ["exec", "one", "--skills-dir", "skills", "--mount", "data", "--", "cat", data / "a.txt"]
    assert rig.cli(*line).stdout == "mounted\n"
    with rig.yard() as yard:
        yard.config.set("mounts", ["data:rw"])
        assert yard.config.get("mounts") == [f"{data}:rw"]
        monkeypatch.setenv("SKILLYARD_MOUNTS", "data:/in,skills")
        assert yard.config.get("mounts") == [f"{data}:/in", str(rig.skills)]


def test_a_linked_toolchain_runs_with_the_mounts_that_are_suggested(rig, each_set_up):
    tools = write_files(rig.folder / "tools", {"3.1/bin/python": "#!/bin/sh\necho ran\n"})
    (tools / "3.1/bin/python").chmod(0o755)
    (tools / "3").symlink_to("3.1")
    (rig.folder / "work/.venv/bin").mkdir(parents=True)
    (rig.folder / "work/.venv/bin/python").symlink_to(tools / "3/bin/python")
    rig.run(bash(".venv/bin/python"), workspace="work")
    assert "out of the sandbox" in rig.texts[0]
    rig.run(bash(".venv/bin/python"), workspace="work", **mounting(*suggested(rig.texts[0])))
    assert rig.texts == ["ran\n[exit code 0]"]


def test_a_linked_program_that_the_shell_passed_over_is_explained(rig):
    modules = write_files(rig.folder / "node_modules", {"lint/cli.js": ""})
    (rig.folder / "work/node_modules/.bin").mkdir(parents=True)
    (rig.folder / "work/node_modules/.bin/lint").symlink_to(modules / "lint/cli.js")
    rig.run(bash("PATH=node_modules/.bin lint"), bash("absent"), workspace="work")
    assert list(map(suggested, rig.texts)) == [[str(modules)], []]


def test_a_refused_path_names_the_sandbox_and_never_a_home_or_keys(rig, each_set_up):
    spaced = write_files(rig.folder / "my data", {"a b.txt": ""})
    home = write_files(Path.home(), {"note": "", ".ssh/id_rsa": "", ".cargo/bin/cargo": ""})
    lines = [
        f"python -c \"open('{spaced}/a b.txt')\"",
        f"cat {home}/note",
        f"ls {home}/.ssh",
        f"ln -s {home}/.ssh/id_rsa key; cat ./key",
        f"cat {home}/.cargo/config",
        f"echo 'cat: {home}/.ssh/id_rsa: No such file'; false",
        f"echo 'cat: {home}/.ssh/absent: No such file'; false",
        "cat sub/absent",
    ]
    rig.run(*map(bash, lines))
    ordinary, *private, there, absent, own = rig.texts
    assert f"outside the sandbox. To give commands its folder, add --mount '{spaced}'" in ordinary
    assert "outside the sandbox" in private[0] and "outside the sandbox" in there
    assert not suggested("".join([*private, there]))
    assert there.replace("id_rsa", "absent") == absent
    assert "sandbox" not in own


def test_a_refused_kill_points_to_the_process_tool(rig):
    rig.run(bash("kill $PPID"))
    assert "with the process tool" in rig.texts[0]


def test_doctor_says_what_a_backend_lacks_and_checks_mounts(rig, data, each_set_up):
    with rig.yard(mounts=["data:/in"]) as yard:
        checks = {each.subject: each for each in yard.doctor().checks}
    assert checks["mount"].detail == f"{data}:/in"
    assert (checks["sandbox"].status == "problem") == (each_set_up == NO_NAMESPACES)
    if each_set_up == NO_NAMESPACES:
        with rig.yard() as yard:
            advice = [each for each in yard.doctor().checks if "LibreOffice" in each.detail]
        assert [each.subject for each in advice] == ["landlock", "warning"]
        assert advice[0].status == "advice" and advice[0].fix
