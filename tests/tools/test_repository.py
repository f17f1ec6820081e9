"""git in a workspace whose repository lies outside it."""

import subprocess

import pytest

from tests.support.files import write_files
from tests.support.rig import bash


def git(folder, *words):
    user = ["-c", "user.name=A", "-c", "user.email=a@localhost", "-c", "protocol.file.allow=always"]
    subprocess.run(["git", *user, *words], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def main(rig):
    """A repository with a password in its config, and a linked work tree beside it."""
    files = {"sub/a": "a\n", "other/b": "b\n", ".gitignore": "*.log\n"}
    folder = write_files(rig.folder / "main", files)
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "First")
    git(folder, "remote", "add", "origin", "https://a:PASSWORD@localhost/a")
    git(folder, "worktree", "add", "../tree")
    return write_files(folder, {"other/untracked": "PRIVATE\n"})


@pytest.mark.parametrize(("where", "sub"), [("tree", "sub/"), ("main/sub", "")])
def test_git_reads_the_history_and_nothing_private(where, sub, rig, main, each_set_up):
    workspace = rig.folder / where
    write_files(workspace / sub, dict.fromkeys(["a", "n", "x.log"], "x\n"))
    rig.run(
        bash("git status --short && git log --format=%s && git diff --relative --name-only"),
        bash(f"git config --list; cat {main}/.git/config {main}/other/untracked; true"),
        bash("git init -q $TMPDIR/new && git -C $TMPDIR/new rev-list --all --count"),
        bash("git commit -am Second"),
        workspace=workspace,
    )
    read, private, another, written = rig.texts
    assert read == f" M {sub}a\n?? {sub}n\nFirst\n{sub}a\n[exit code 0]"
    assert "PASSWORD" not in private and "PRIVATE" not in private
    assert another == "0\n[exit code 0]"
    assert "the sandbox lets git only read it" in written


def test_a_commit_between_two_turns_is_seen(rig, main):
    first = rig.run(bash("git log --format=%s"), workspace=main / "sub")
    git(main, "checkout", "-b", "next")
    git(main, "commit", "--allow-empty", "-m", "Second")
    rig.run(bash("git log --format=%s"), session=first.session_id)
    assert rig.texts == ["Second\nFirst\n[exit code 0]"]


def test_a_submodule_has_its_history(rig, main):
    git(rig.folder, "init", "outer")
    git(rig.folder / "outer", "submodule", "add", main, "part")
    rig.run(bash("git status --short && git log --format=%s"), workspace=rig.folder / "outer/part")
    assert rig.texts == ["First\n[exit code 0]"]


@pytest.mark.parametrize(
    "planting",
    [
        "echo gitdir: {}/.git > .git",
        "echo gitdir: {}/.git/worktrees/tree > .git",
        "ln -s {}/.git .git",
        "true",  # a folder in the repository that it does not track
    ],
)
def test_a_workspace_gets_no_repository_that_it_does_not_belong_to(planting, rig, main):
    (workspace := main / "scratch").mkdir()
    reading = f"git log || ls {main}/.git/objects"
    rig.run(bash(planting.format(main)), bash(reading), workspace=workspace)
    assert rig.results[1].is_error and "First" not in rig.texts[1]
    assert "The sandbox gives git only" in rig.texts[1]


def test_a_mounted_repository_takes_commits(rig, main):
    committing = bash("git commit -q --allow-empty -m Second && git log --format=%s")
    rig.run(committing, workspace=rig.folder / "tree", settings={"mounts": ["main:rw"]})
    assert rig.texts == ["Second\nFirst\n[exit code 0]"]
