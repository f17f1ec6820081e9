"""What a run changes in the user's own folder is listed, shown as a patch, and put back."""

import errno
import os
import shutil
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillyard import SkillyardError
from skillyard.workspace.guard import Guard
from skillyard.workspace.undo import contents, ignored, patterns, store
from tests.support.files import write_files
from tests.support.model_server import call, say
from tests.support.repository import files_in, git, repository, state_of
from tests.support.rig import bash

FILES = {
    ".gitignore": "*.log\n/build/\n",
    "src/app.py": "def double(n):\n    return n + n\n",
    "src/other.py": "other = 1\n",
    "test_app.py": "from src.app import double\nassert double(2) == 4\n",
}
ODD = ["a b.txt", "-dash", 'quo"te\\', "new\nline", "é.txt", os.fsdecode(b"\xff.txt"), "*"]


@pytest.fixture
def project(rig):
    """A repository with changed, staged, stashed, untracked and ignored files."""
    folder = repository("project", FILES)
    (folder / "src/other.py").write_text("stashed\n")
    git(folder, "stash")
    write_files(folder, {"staged.py": "staged\n"})
    git(folder, "add", "staged.py")
    write_files(folder, {"staged.py": "and changed\n", "notes/plan.md": "plan\n", "a.log": "log\n"})
    return folder


@pytest.fixture
def runs(rig):
    with rig.yard() as yard:
        yield yard.runs


def do(rig, folder, command, **options):
    result = rig.run(bash(f"set -e; {command}"), workspace=folder, **options)
    assert not rig.results[-1].is_error, rig.texts
    return result


def kinds(result):
    return {each.path: each.kind for each in result.changes}


def stored(home):
    return b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_a_destructive_run_is_undone_with_gits_own_state(rig, project, runs):
    (project / "src/other.py").chmod(0o600)
    git(project, "status")
    before = state_of(project)
    result = rig.run(
        call("edit_file", path="src/app.py", old="n + n", new="2 * n"),
        bash("python test_app.py && git commit -qam Double && git branch new && git stash drop"),
        bash("git reset --hard HEAD~ && git clean -fd && rm -rf src && git tag made"),
        bash("git reflog expire --expire=now --all && git gc -q --prune=now"),
        workspace=project,
    )
    assert not any(each.is_error for each in rig.results), rig.texts
    gone = ["notes/plan.md", "src/app.py", "src/other.py", "staged.py"]
    assert (kinds(result), result.artifacts) == (dict.fromkeys(gone, "deleted"), [])
    undone = runs.undo(result.run_id)
    assert state_of(project) == before and git(project, "fsck", "--no-dangling") == ""
    assert {*gone, ".git/index"} <= set(undone.restored) and undone.kept == []
    assert runs.undo(result.run_id).restored == []


def plain(project):
    shutil.rmtree(project / ".git")
    return project


def unborn(project):
    git(plain(project), "init")
    git(project, "add", "src")
    return project


def linked(project):
    git(project, "worktree", "add", "../linked")
    return write_files(project.with_name("linked"), {"mine.txt": "mine\n"})


def with_others_inside(project):
    git(project, "submodule", "add", repository("library", {"lib.py": "lib\n"}), "vendor")
    write_files(repository(project / "nested", {"a.log": "tracked\n"}), {"b.log": "not ignored\n"})
    return project


def in_a_merge(project):
    git(project, "commit", "-am", "Ours")
    git(project, "switch", "-c", "other", "HEAD~")
    write_files(project, {"staged.py": "theirs\n"})
    git(project, "add", "staged.py")
    git(project, "commit", "-m", "Theirs")
    git(project, "merge", "main", check=False)
    return project


def with_version_4(project):
    git(project, "update-index", "--index-version", "4", "--assume-unchanged", "src/app.py")
    return write_files(project, {"src/app.py": "git does not look\n"})


COMMIT = "echo x > x; git add -A .; git commit -qm X; git branch made; "
WIPE = "find . -mindepth 1 -maxdepth 1 ! -name .git ! -name a.log -exec rm -rf {} +"


@pytest.mark.parametrize(
    ("prepare", "command"),
    [
        (plain, WIPE),
        (unborn, COMMIT + WIPE),
        (linked, COMMIT + WIPE),
        (lambda project: project / "src", COMMIT + WIPE),
        (with_others_inside, "git -C vendor commit -qm X --allow-empty; rm -r vendor/* nested/*"),
        (in_a_merge, "git merge --abort"),
        (with_version_4, WIPE),
    ],
)
def test_any_kind_of_folder_is_undone(rig, project, runs, prepare, command):
    folder = prepare(project)
    before = state_of(folder), state_of(project)
    result = do(rig, folder, command)
    assert result.changes and runs.undo(result.run_id).kept == []
    assert (state_of(folder), state_of(project)) == before


@pytest.mark.parametrize("can_link", [True, False])
def test_a_removed_repository_comes_back(rig, project, runs, monkeypatch, can_link):
    git(project, "repack", "-d")
    if not can_link:  # as on another file system
        monkeypatch.setattr(os, "link", lambda *_, **__: os.stat("/nowhere"))
    before = state_of(project)
    options = {"settings": {"sandbox": "none", "expose": [".git"]}}
    runs.undo(do(rig, project, "rm -rf .git src", **options).run_id)
    assert state_of(project) == before


def test_a_file_that_git_converts_comes_back_byte_for_byte(rig, runs):
    folder = repository("project", {".gitattributes": "*.txt text\n*.md filter=upper\n"})
    git(folder, "config", "filter.upper.clean", f"touch {rig.folder}/ran; tr a-z A-Z")
    (folder / "mixed.txt").write_bytes(b"one\r\ntwo\n")
    (folder / "lower.md").write_text("lower\n")
    time.sleep(0.02)  # so that the index is newer
    git(folder, "add", ".")
    Path("ran").unlink()
    before = files_in(folder)
    runs.undo(do(rig, folder, "rm mixed.txt lower.md").run_id)
    assert files_in(folder) == before and not Path("ran").exists()


def test_the_patch_applies_and_names_what_it_leaves_out(rig, project, runs, monkeypatch):
    write_files(project, dict.fromkeys(ODD, "odd\r\nno end") | {"empty": "", "file": "f\n"})
    (project / "link").symlink_to("src")
    copy, before = shutil.copytree(project, "copy", symlinks=True), files_in(project)
    monkeypatch.setenv("TOKEN", "tok-0123456789")
    result = do(
        rig,
        project,
        "for f in ./*.txt ./-* quo* new* './*'; do echo more >> \"$f\"; done; chmod +x src/app.py;"
        " rm -r empty link file notes; touch made; echo > link; ln -s made file;"
        " printf '\\0' > data.bin; echo $TOKEN > token",
        settings={"secrets": ["TOKEN"]},
    )
    assert len(list(project.glob("?.txt"))) == 2  # Delivery made no copy with a well-formed name.
    patch = runs.diff(result.run_id)
    assert patch.startswith("! data.bin was added. It is binary.\n") and "tok-0123" not in patch
    git(copy, "apply", stdin=patch.encode())
    assert {path for path, _ in files_in(copy).items() ^ files_in(project).items()} == {
        "data.bin",
        "token",
    }
    with rig.yard(limits={"patch_bytes": 300}) as yard:
        assert "It is past the limit of 300 B (patch_bytes)" in yard.runs.diff(result.run_id)
    runs.undo(result.run_id)
    assert files_in(project) == before and runs.diff(result.run_id) == patch


def test_what_the_user_has_changed_since_is_kept_and_named(rig, project, runs):
    result = do(rig, project, "echo a | tee src/*.py made; git commit -qam A; git branch b")
    git(project, "status")  # which rewrites the index, and stages nothing
    git(project, "branch", "-f", "b", "main~")
    write_files(project, {"src/app.py": "mine\n", "made": "mine\n"})
    assert runs.undo(result.run_id).kept == [
        ".git/logs/refs/heads/b",
        ".git/refs/heads/b",
        "made",
        "src/app.py",
    ]
    assert git(project, "status", "-s") == " M src/app.py\nAM staged.py\n?? made\n?? notes/\n"
    rig.run(session=result.session_id)
    assert "undid" in rig.sent(-1) and "src/app.py" in rig.sent(-1)
    rig.run(session=result.session_id)
    assert "undid" not in rig.sent(-1)


def test_a_run_cannot_change_what_is_ignored(rig, project, runs):
    write_files(project, {"build/out": "built\n", "b.log": "mine\n"})
    result = do(
        rig,
        project,
        "echo made > .gitignore; echo | tee made new.log build/new; mv b.log moved;"
        " mkdir .pytest_cache; touch .pytest_cache/x",
    )
    assert kinds(result) == {".gitignore": "changed", "made": "added"}
    assert [each.path for each in result.artifacts] == [".gitignore", "made"]
    assert "The run deleted or moved b.log, which git ignores" in result.warnings[-1]
    runs.undo(result.run_id)
    assert {"a.log", "moved", "build/out"} <= files_in(project).keys()
    assert not {"made", ".pytest_cache"} & files_in(project).keys()


@pytest.mark.parametrize("can_link", [True, False])
def test_ignored_files_that_a_run_deletes_come_back(rig, project, runs, monkeypatch, can_link):
    many = {f"build/many/{number}": "" for number in range(10)}
    cache = {"cache.log/CACHEDIR.TAG": ""}
    write_files(project, {"build/data.csv": "mine\n", "z.log": "last\n", **many, **cache})
    (project / "z.log").chmod(0o750)
    (project / "build").chmod(0o700)
    monkeypatch.setattr(ignored, "MOST_FILES", 5)
    if not can_link:  # as on another file system
        monkeypatch.setattr(os, "link", lambda *_, **__: os.stat("/nowhere"))
    result = do(rig, project, "git clean -qfdX")
    assert "deleted or moved a.log, z.log, build/data.csv" in result.warnings[-3]
    assert result.warnings[-2].startswith("Only a part of build was kept")
    assert "cache.log. git ignores that, and undo cannot" in result.warnings[-1]
    assert {"a.log", "build/data.csv", "z.log"} < set(runs.undo(result.run_id).restored)
    assert (project / "build/data.csv").read_text() == "mine\n"
    assert (project / "z.log").stat().st_mode & 0o777 == 0o750
    assert (project / "build").stat().st_mode & 0o777 == 0o700
    do(rig, project, "gzip a.log; gunzip a.log.gz")
    assert (project / "build/data.csv").stat().st_nlink == 1


def test_an_ignored_file_that_is_deleted_twice_comes_back_as_it_first_was(tmp_path):
    guard, file = Guard(tmp_path), tmp_path / "a.log"
    for text in ("the user's", "the run's"):
        file.write_text(text)
        assert not ignored.keep(guard, [bytes(file)], tmp_path / "kept")
        file.unlink()
        ignored.rescue(tmp_path, tmp_path / "kept", "run_1")
    assert ignored.put_back(tmp_path, "run_1") == ["a.log"]
    assert file.read_text() == "the user's"


@pytest.mark.parametrize("can_link", [True, False])
def test_undo_destroys_no_only_copy(rig, project, runs, monkeypatch, can_link):
    write_files(project, {f"build/{name}": f"only {name}" for name in ("a", "b", "c", "d/e")})
    result = do(
        rig,
        project,
        "mv build/a made; mv build/b src/app.py; cp -r build/d copied; rm -r build/d;"
        " mkdir node_modules; mv build/c node_modules; ln -s made link",
    )
    if not can_link:  # as on another file system
        monkeypatch.setattr(os, "link", lambda *_, **__: os.stat("/nowhere"))
    aside = Path(runs.undo(result.run_id).set_aside)
    places = ("made", "src/app.py", "node_modules/c", "copied/e", "link")
    assert [(aside / each).read_text()[5:] for each in places] == ["a", "b", "c", "d/e", "a"]
    assert (aside / "link").is_symlink() and not (project / "made").exists()


def test_gc_clears_what_was_set_aside_long_ago_and_notes_on_folders_that_are_gone(rig, runs, home):
    stays, goes = (write_files(rig.folder / name, {".env": "KEY=1"}) for name in ("stays", "goes"))
    write = call("write_file", path="made", text="12345")
    results = [rig.run(write, workspace=folder) for folder in (stays, goes)]
    old, new = (Path(runs.undo(each.run_id).set_aside) for each in results)
    shutil.rmtree(goes)
    with rig.yard() as yard:
        assert yard.gc().workspaces == 0
        for folder in (old, *home.glob("guarded/*")):
            os.utime(folder, (0, time.time() - 31 * 24 * 3600))
        assert yard.gc().workspaces > 5
    assert list(home.glob("set-aside/*")) == [new]
    [notes] = home.glob("guarded/*")
    assert b"stays" in stored(notes)


def test_a_new_file_that_cannot_be_read_is_named_and_the_run_ends(rig, project, monkeypatch):
    def open_unless_closed(path, *rest, real=os.open, **options):  # A mode would not stop root.
        if path == "closed":
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(path, *rest, **options)

    monkeypatch.setattr(os, "open", open_unless_closed)
    result = do(rig, project, "echo a > closed; echo b > open")
    assert (result.status, kinds(result)) == ("completed", {"closed": "added", "open": "added"})
    assert [each.path for each in result.artifacts] == ["open"]
    assert "Could not be read, so not delivered: closed." in result.warnings


def test_a_file_saved_between_the_start_and_the_first_write_is_the_users(rig, project, monkeypatch):
    monkeypatch.setattr("skillyard.workspace.guard.hidden.SETTLED_NS", 0)
    time.sleep(0.02)

    def save(event):
        if event.type == "effect.settled" and not (project / "src/mine").exists():
            (project / "src/mine").touch()

    rig.server.script(bash("rm notes/plan.md"), say("Done."))
    with rig.yard() as yard:
        result = yard.run("Go.", workspace=project, on_event=save)
    assert kinds(result) == {"notes/plan.md": "deleted"} and (project / "src/mine").exists()


def test_a_virtual_environment_outside_a_repository_is_left_alone(rig, runs):
    folder = write_files(rig.folder / "plain", {"env/pyvenv.cfg": "", "env/lib/a.py": ""})
    result = do(rig, folder, "touch env/new made")
    assert runs.undo(result.run_id).restored == ["made"] and (folder / "env/lib/a.py").exists()


@pytest.mark.parametrize("in_linked", [False, True])
def test_a_commit_in_another_work_tree_meanwhile_stays(rig, project, in_linked):
    ours, theirs = (project, linked(project))[:: -1 if in_linked else 1]

    def commit() -> str:
        """Commit elsewhere."""
        return git(theirs, "commit", "--allow-empty", "-m", "Meanwhile")

    rig.server.script(bash("git commit -qm Run --allow-empty"), call("commit"), say("Done."))
    with rig.yard(tools=[commit]) as yard:
        yard.runs.undo(yard.run("Go.", workspace=ours).run_id)
    assert [git(each, "log", "-1", "--format=%s") for each in (ours, theirs)] == [
        "Begin\n",
        "Meanwhile\n",
    ]


def test_a_planted_link_is_never_followed(rig, project, runs):
    outside = write_files(rig.folder / "outside", {"app.py": "theirs\n"})
    result = do(rig, project, f"rm -r src notes/plan.md; ln -s {outside} src")
    (project / "notes").rmdir()
    (project / "notes").symlink_to(outside)
    assert runs.undo(result.run_id).kept == ["notes/plan.md"]
    assert (project / "src/app.py").read_text() == FILES["src/app.py"]
    assert {path: each[1] for path, each in files_in(outside).items()} == {"app.py": b"theirs\n"}


def test_a_waiting_run_lists_its_changes_and_not_the_users(rig, project, runs):
    write = call("write_file", path="first", text="1")
    options = {"workspace": project, "settings": {"ask": ["bash"]}}
    result = rig.run(write, bash("echo run >> src/app.py"), **options)
    assert kinds(result) == {"first": "added"} and [*result.waiting[0].changes] == result.changes
    write_files(project, {"src/app.py": "meanwhile\n", "mine": ""})
    assert kinds(runs.approve(result.run_id)) == {"first": "added", "src/app.py": "changed"}
    assert runs.undo(result.run_id).restored == ["first", "src/app.py"]
    assert (project / "src/app.py").read_text() == "meanwhile\n"


def test_a_live_run_is_refused_and_a_failed_one_is_listed(rig, project, runs):
    def undo_now(run_id: str) -> str:
        """Try to undo."""
        with pytest.raises(SkillyardError, match="still running"):
            runs.undo(run_id)
        (project / "by-a-tool").touch()
        return "refused"

    def script(event):
        if event.type == "run.started":
            rig.server.script(call("undo_now", run_id=event.run_id), bash("true"), say("Done."))

    with rig.yard(tools=[undo_now], limits={"rounds": 1}) as yard:
        result = yard.run("Go.", workspace=project, on_event=script)
    assert (result.status, kinds(result)) == ("failed", {"by-a-tool": "added"})


def test_too_much_to_copy_is_refused_unless_undo_is_off(rig, project, runs):
    small = {"limits": {"undo_bytes": 100_000}}
    for name in ("large", "src/app.py"):  # A tracked file is found only at the first write.
        (project / name).write_bytes(bytes(200_000))
        result = rig.run(bash("rm -r notes"), workspace=project, settings=small)
        assert result.error.reason == "undo_bytes" and "--no-undo" in result.error.fix
        assert (project / "notes").exists() and bool(rig.server.requests) == (name != "large")
        (project / "large").unlink(missing_ok=True)
    result = do(rig, project, "rm -r notes", settings=small | {"undo": False})
    assert kinds(result) == {"notes/plan.md": "deleted"}
    with pytest.raises(SkillyardError, match="--no-undo"):
        runs.undo(result.run_id)


def test_only_what_is_needed_is_read_and_kept(rig, project, runs, home, monkeypatch):
    write_files(project, {".env": "KEY=hidden-value\n", "unchanged": "left-alone-text\n"})
    result = rig.run(call("read_file", path="src/app.py"), workspace=project)
    assert not list(home.glob("sessions/*/undo")) and runs.diff(result.run_id) == ""
    time.sleep(0.02)
    git(project, "add", "-u")  # so that the index is newer than the files
    git(project, "update-index", "--force-write-index")
    opened, copied, reading = [], [], contents.reading
    monkeypatch.setattr(
        "skillyard.workspace.undo.identify.reading",
        lambda area, path, mode: opened.append(path) or reading(area, path, mode),
    )
    rig.server.script(bash("echo > made"), say("Done."))
    with rig.yard() as yard:
        yard.run("Go.", workspace=project, on_event=lambda event: copied.append(stored(home)))
    assert "unchanged" in opened and not FILES.keys() & opened
    assert any(b"left-alone-text" in each for each in copied) and b"left-alone" not in copied[-1]
    assert not any(b"hidden-value" in each for each in copied)


def test_a_toolbox_keeps_its_last_records(rig, project, runs, home, monkeypatch):
    monkeypatch.setattr(store, "MOST_RECORDS", 2)
    with rig.yard() as yard:
        toolbox = yard.toolbox(workspace=project)
        for number in range(4):
            toolbox.call("write_file", {"path": "notes/plan.md", "text": f"version {number}"})
    last, before_it, dropped, _ = (each.run_id for each in runs.list())
    assert b"version 0" not in b"".join(map(stored, home.glob("sessions/*/undo")))
    with pytest.raises(SkillyardError, match="has no record"):
        runs.undo(dropped)
    assert [runs.undo(each).kept for each in (last, before_it)] == [[], []]
    assert (project / "notes/plan.md").read_text() == "version 1"


PARTS = st.sampled_from(["a", "b", "*", "**", "?b", "[ab]", "[^a]", "a*", "\\a", "b ", "#"])
LINES = st.tuples(
    st.sampled_from(["", "!", "/", "!/"]),
    st.lists(PARTS, min_size=1, max_size=3).map("/".join),
    st.sampled_from(["", "/", "\r"]),
).map("".join)


@settings(max_examples=60)
@given(st.lists(LINES, max_size=5).map("\n".join))
def test_patterns_ignore_what_git_does(tmp_path_factory, text):
    paths = ["b", "ab", "a/a", "a/b/a", "a/b/b/ab", "bb/a/b", "bb/b"]
    if not (folder := tmp_path_factory.getbasetemp() / "patterns").exists():
        git(write_files(folder, dict.fromkeys(paths, "")), "init")
    (folder / ".git/info/exclude").write_text(text)
    rules = patterns.parse(text.encode(), 1)
    assert set(git(folder, "ls-files", "-o", "--exclude-standard").split()) == {
        path
        for path in paths
        if not any(
            patterns.matches(rules, f"/{each}", is_folder=str(each) != path)
            for each in (Path(path), *Path(path).parents[:-1])
        )
    }
