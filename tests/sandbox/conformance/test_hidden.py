"""The user's own folders, when they lie inside one that commands may read."""

import pytest
from msgspec.structs import replace

from skillyard.sandbox import readable
from skillyard.sandbox.readable import host_programs
from tests.support.boxes import printed
from tests.support.files import write_files


@pytest.fixture
def prefix(box, monkeypatch):
    """The box's read-only folder, as if it were where Python is installed."""
    real = host_programs()
    programs = replace(
        real, readable=(*real.readable, box.given), installs=(*real.installs, box.given)
    )
    monkeypatch.setattr(readable, "host_programs", lambda: programs)
    return write_files(box.given, {"bin/tool": "tool\n"})


def run(box, line, *more):
    policy = readable.with_hidden_folders(box.policy(), readable.exposed_folders(map(str, more)))
    return printed(box.bash(line, readable=policy.readable, hidden=policy.hidden))


def test_cannot_read_a_hidden_folder_inside_a_readable_one(box, prefix, monkeypatch):
    names = ("src/app", "home", "yard", "skills")
    write_files(prefix, {f"{name}/private": "private\n" for name in names} | {"src/x": "x\n"})
    (prefix / "src/link").symlink_to("app")
    line = "cd $GIVEN; cat file src/x */private src/{app,link}/private home/private; ls home; true"
    assert "private" in printed(box.bash(line))
    monkeypatch.chdir(prefix / "src/app")
    monkeypatch.setenv("HOME", str(prefix / "home"))
    monkeypatch.setenv("SKILLYARD_HOME", str(prefix / "yard"))
    line += "; cat {yard,skills}/private; true"
    assert run(box, line, prefix / "skills") == "given\nx"


def test_a_project_that_is_a_prefix_shows_only_its_programs(box, prefix):
    assert run(box, "cat $GIVEN/file $GIVEN/bin/tool; true", prefix) == "tool"


def test_a_workspace_inside_a_hidden_folder_is_still_given(box, prefix):
    box.work = write_files(prefix / "app/work", {"a": "a\n", "../private": "private\n"})
    assert run(box, "echo b > b; cat a b ../private; true", prefix / "app") == "a\nb"


def test_a_project_in_etc_is_neither_read_nor_listed(box, monkeypatch):
    etc = write_files(box.root / "etc", {"hosts": "hosts\n", "app/a": "a\n", "app/key": "key\n"})
    (etc / "app/key").chmod(0o600)
    monkeypatch.setattr(readable, "ETC", etc)
    monkeypatch.setattr(readable, "ETC", etc)
    assert run(box, f"cat {etc}/hosts {etc}/app/a; ls {etc}/app; true", etc / "app") == "hosts"


def test_the_systems_own_folders_are_never_hidden(box):
    assert run(box, "env true && echo ran", "/", "/usr", "/usr/bin", "/usr/lib", "/etc") == "ran"
