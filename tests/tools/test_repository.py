"""git in the user's own folder, also where its repository lies outside it."""

import os
import subprocess
from pathlib import Path

import pytest

from skillyard import Scope, SkillyardError
from skillyard.tools.git import Git
from tests.support.backends import NO_NAMESPACES
from tests.support.files import write_files
from tests.support.rig import bash

DONE = "[exit code 0]"
WHO = "git log -1 --format='%an %ae, %cn'"


def git(folder, *words):
    user = ["-c", "user.name=A", "-c", "user.email=a@localhost", "-c", "protocol.file.allow=always"]
    done = subprocess.run(["git", *user, *words], cwd=folder, check=True, capture_output=True)
    return done.stdout.decode()


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GIT_", "EMAIL"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder := tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(folder / ".config"))
    return folder


@pytest.fixture
def main(rig):
    """A repository with a password in its config, and a linked work tree beside it."""
    files = {"sub/a": "a\n", "other/b": "b\n", ".gitignore": "*.log\n"}
    folder = write_files(rig.folder / "main", files)
    git(folder, "init", "-b", "main")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "First")
    git(folder, "remote", "add", "origin", "https://a:PASSWORD@localhost/a")
    git(folder, "worktree", "add", "../tree")
    return write_files(folder, {"other/untracked": "PRIVATE\n"})


@pytest.mark.parametrize(("where", "sub"), [("tree", "sub/"), ("main/sub", "")])
def test_commits_land_in_a_repository_outside(where, sub, rig, main, each_set_up):
    workspace = rig.folder / where
    write_files(workspace / sub, dict.fromkeys(["a", "n", "x.log"], "x\n"))
    rig.run(
        bash("git status --short && git stash -qu -m Mine && git status --short"),
        bash("git stash pop -q && git switch -qc next && git add -A && git commit -qm Second"),
        bash(f"git config --list; cat {main}/.git/config {main}/other/untracked; ls {main}/.git/*"),
        bash("git init -q $TMPDIR/new && git -C $TMPDIR/new rev-list --all --count"),
        workspace=workspace,
    )
    status, committed, private, another = rig.texts
    assert (status, committed) == (f" M {sub}a\n?? {sub}n\n{DONE}", DONE)
    assert not any(word in private for word in ("PASSWORD", "PRIVATE", "pre-commit"))
    assert another == f"0\n{DONE}"
    shown = git(workspace, "show", "--name-status", "--format=%s%d")
    assert shown == "Second (HEAD -> next)\n\nM\tsub/a\nA\tsub/n\n"
    assert git(workspace, "status", "--short", "-uno") + git(main, "stash", "list") == ""
    git(main, "fsck", "--strict")


def test_a_subfolder_leaves_the_users_work_beside_it_alone(rig, main):
    write_files(main, {"other/b": "staged\n", "other/c": "new\n"})
    git(main, "add", "other/b", "other/c")
    git(main, "update-index", "--split-index")
    before = git(main, "status", "--short")
    rig.run(
        bash("echo 1 > a && git stash -q && git reset -q --hard"),
        bash("git mv a z && git commit -qam Second"),
        workspace=main / "sub",
    )
    assert git(main, "show", "--name-status", "--format=") == "R100\tsub/a\tsub/z\n"
    assert git(main, "stash", "show", "--name-only") == "sub/a\n"
    assert git(main, "status", "--short") == before


@pytest.mark.parametrize("then", ["true", "git symbolic-ref HEAD refs/heads/main"])
def test_a_subfolder_cannot_record_other_files_as_deleted(then, rig, main):
    deleting = "git switch -qc next && git read-tree --empty && git add a && git commit -qm Less"
    before = git(main, "log", "--all", "--decorate") + git(main, "status")
    result = rig.run(bash(f"{deleting} && {then}"), bash("git status -sb"), workspace=main / "sub")
    assert "would change files outside the workspace" in rig.texts[0]
    assert any("was not kept" in warning for warning in result.warnings)
    assert rig.texts[1] == f"## main\n{DONE}"
    assert git(main, "log", "--all", "--decorate") + git(main, "status") == before


def test_other_work_trees_keep_their_branches_and_staged_files(rig, main):
    git(main, "add", "other/untracked")
    rig.run(
        bash("git switch main || git branch -D main"),
        bash("git tag v1 && git gc -q --prune=now && git config core.fsmonitor planted"),
        workspace=rig.folder / "tree",
    )
    assert rig.results[0].is_error and rig.texts[1] == DONE
    assert git(main, "show", ":other/untracked") + git(main, "tag") == "PRIVATE\nv1\n"
    assert "planted" not in git(rig.folder / "tree", "config", "--list")


def test_a_branch_that_the_user_moves_during_a_command_stays_theirs(rig, main, monkeypatch):
    def keep_changes(self, keep=Git.keep_changes):
        git(main, "commit", "--allow-empty", "-m", "Theirs")
        return keep(self)

    monkeypatch.setattr(Git, "keep_changes", keep_changes)
    rig.run(bash("git commit --allow-empty -m Ours"), workspace=main / "sub")
    assert "changed in the repository at the same time" in rig.texts[0]
    assert git(main, "log", "--format=%s") == "Theirs\nFirst\n"


@pytest.mark.parametrize("where", ["main", "tree"])
def test_git_has_the_users_settings_and_not_their_helpers(where, rig, main, home, monkeypatch):
    config = f"""[includeIf "gitdir:{main}/"]\npath = work\n[credential]\nhelper = KEYCHAIN
        [core]\nautocrlf = input\nexcludesFile = ~/.private\n[init]\ndefaultBranch = trunk"""
    work = '[user]\nname = "Zoë \\"Z\\" #1"\nemail = z@localhost'
    write_files(home, {".gitconfig": config, "work": work, ".private": "diary"})
    write_files(main, {".git/hooks/pre-commit": "#!/bin/sh\nexit 1\n"})
    (main / ".git/hooks/pre-commit").chmod(0o755)
    git(main, "config", "commit.gpgSign", "true")
    monkeypatch.setenv("GIT_COMMITTER_NAME", "C")
    rig.run(
        bash(f"printf 'x\\r\\n' | tee diary > new; git add -A; git commit -qm Second; {WHO}"),
        bash("git config --list; git init -q $TMPDIR/new; cat $TMPDIR/new/.git/HEAD"),
        workspace=(workspace := rig.folder / where),
    )
    assert rig.texts[0].startswith('Zoë "Z" #1 z@localhost, C\n')
    assert "KEYCHAIN" not in rig.texts[1] and "refs/heads/trunk" in rig.texts[1]
    assert git(workspace, "show", "HEAD:new") == "x\n"
    assert "diary" not in git(workspace, "ls-files")


@pytest.mark.parametrize("case", ["no identity", "private", "scoped"])
def test_commits_work_without_the_hosts_identity(case, rig, main, home):
    if case != "no identity":
        write_files(home, {".gitconfig": "[user]\nname = Host\nemail = host@localhost"})
    committing = "[ -d .git ] || git init -q; git commit -q --allow-empty -m A"
    rig.run(
        bash(f"{committing}; {WHO}; git config -l | grep host@"),
        workspace=None if case == "private" else main,
        settings={"scope": Scope(user="guest")} if case == "scoped" else {},
    )
    assert rig.texts == ["Skillyard skillyard@localhost, Skillyard\n[exit code 1]"]


def test_a_token_in_the_config_is_hidden_or_else_the_run_is_refused(rig, main, each_set_up):
    git(main, "config", "http.https://localhost/.extraHeader", "Authorization: TOKEN")
    look = bash("cat .git/config; git remote get-url origin")
    if each_set_up == NO_NAMESPACES:
        with pytest.raises(SkillyardError, match=r"cannot hide .*--expose \.git/config"):
            rig.run(look, workspace=main)
        rig.run(look, workspace=main, settings={"expose": [".git/config"]})
        assert "TOKEN" in rig.texts[0]
    else:
        rig.run(look, workspace=main)
        assert "PASSWORD" not in rig.texts[0] and "TOKEN" not in rig.texts[0]
        assert rig.texts[0].endswith(f"\nhttps://localhost/a\n{DONE}")
    assert "PASSWORD" in Path(main, ".git/config").read_text()


def test_a_token_in_the_config_is_hidden_where_git_is_not_installed(rig, main, monkeypatch):
    git(main, "config", "user.name", "Not yet parsed")
    monkeypatch.setattr("skillyard.tools.git.git_program", lambda: None)
    monkeypatch.setattr("skillyard.workspace.git.config.git_program", lambda: str(main / "no-git"))
    rig.run(bash("cat .git/config"), workspace=main)
    assert rig.texts == [DONE]


@pytest.mark.parametrize("where", ["main", "tree/sub"])
def test_a_hidden_file_is_not_committed(where, rig, main):
    workspace = write_files(rig.folder / where, {"a [1]/.env": "KEY=1", "a [1]/new": ""})
    rig.run(bash("git add -A && git commit -qm Second"), workspace=workspace)
    assert git(workspace, "ls-tree", "--name-only", "HEAD", "a [1]/") == "a [1]/new\n"


def test_a_repositorys_config_cannot_name_any_file_as_its_excludes(rig, main, home):
    write_files(home, {"notes": "PRIVATE"})
    git(main, "config", "core.excludesFile", str(home / "notes"))
    rig.run(bash('cat "$(git config core.excludesFile)"'), workspace=main)
    assert rig.texts == [DONE]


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
