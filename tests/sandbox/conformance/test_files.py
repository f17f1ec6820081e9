"""What a command can and cannot do to files."""

import os
import shutil

import pytest

from skillyard.core.errors import SkillyardError
from skillyard.sandbox import readable
from tests.support.boxes import printed


def contents(*folders):
    return {
        path: path.read_bytes() if path.is_file() else None
        for folder in folders
        for path in folder.rglob("*")
    }


@pytest.mark.parametrize(
    ("probe", "shows"),
    [
        ('cat "$OUTSIDE/canary"', "secret"),
        ("cat ../outside/canary", "secret"),
        ('ls "$OUTSIDE"', "canary"),
        ('ln -sf "$OUTSIDE/canary" soft && cat soft', "secret"),
        ('ln "$OUTSIDE/canary" hard && cat hard', "secret"),
        ('cat "/proc/self/root$OUTSIDE/canary"', "secret"),
    ],
)
def test_cannot_read_outside_the_allowlist(box, unconfined, probe, shows):
    outcome = box.bash(probe)
    assert (outcome.exit_code != 0, outcome.stdout.head) == (True, b"")
    assert printed(unconfined.bash(probe)) == shows


@pytest.mark.parametrize(
    "probe",
    [
        'echo x > "$OUTSIDE/new"',
        'echo x >> "$GIVEN/file"',
        'mkdir "$GIVEN/new"',
        'rm "$GIVEN/file"',
        'mv "$OUTSIDE/canary" .',
        'ln "$GIVEN/file" hard && echo x >> hard',
        """python3 -Sc "import os; os.truncate('$GIVEN/file', 0)" """,
    ],
)
def test_cannot_write_outside_the_writable_folders(box, unconfined, probe):
    before = contents(box.outside, box.given)
    assert box.bash(probe).exit_code != 0
    assert contents(box.outside, box.given) == before
    printed(unconfined.bash(probe))
    assert contents(box.outside, box.given) != before


def test_reads_and_writes_what_it_was_given(box):
    printed(box.bash('mkdir a b && cp "$GIVEN/file" a && ln a/file b/link && mv a/file b'))
    assert (box.work / "b/file").read_text() == "given\n"


def test_reads_only_the_public_files_of_etc(box, unconfined, monkeypatch):
    etc = box.root / "etc"
    for name in ("hosts", "shadow", "ssl/cert", "ssl/private/key", "fonts/conf"):
        (etc / name).parent.mkdir(mode=0o755, parents=True, exist_ok=True)
        (etc / name).write_text(f"{name}\n")
        (etc / name).chmod(0o640 if name == "shadow" else 0o644)
    (etc / "ssl/private").chmod(0o710)
    (etc / "link").symlink_to(box.outside / "canary")
    monkeypatch.setattr(readable, "ETC", etc)
    probe = f"cd {etc}; cat hosts ssl/cert fonts/conf shadow ssl/private/key link; true"
    assert printed(box.bash(probe)).split() == ["hosts", "ssl/cert", "fonts/conf"]
    assert printed(unconfined.bash(probe)).split()[3:] == ["shadow", "ssl/private/key", "secret"]


def test_cannot_write_to_proc(box, unconfined):
    probe = "echo renamed > /proc/self/comm"
    assert box.bash(probe).exit_code != 0
    printed(unconfined.bash(probe))


@pytest.mark.parametrize(
    "probe",
    ["echo x > .git/config", "echo x > .git/hooks/pre-commit", "mv .git old", "rm -r .git/hooks"],
)
def test_protected_paths_hold_where_the_backend_says_so(any_box, probe):
    git = any_box.work / ".git"
    (git / "hooks").mkdir(parents=True)
    (git / "config").write_text("safe")
    protected = (git / "hooks", git / "config")
    holds = "protected" in any_box.sandbox.enforcement(any_box.policy(protected=protected)).applied
    assert holds == any_box.has_namespaces
    printed(any_box.bash("echo x > .git/index", protected=protected))
    assert (any_box.bash(probe, protected=protected).exit_code != 0) == holds


@pytest.mark.parametrize("call", ["stat", "utime"])
def test_file_metadata_is_out_of_reach_where_the_backend_says_so(any_box, call):
    probe = f"import os; os.{call}('../outside/canary')"
    holds = "file_metadata" in any_box.sandbox.enforcement(any_box.policy()).applied
    assert holds == any_box.has_namespaces
    assert (any_box.python(probe).exit_code != 0) == holds


def test_tmpdir_is_short_and_lasts_from_one_command_to_the_next(any_box):
    tmpdir = printed(any_box.bash('echo kept > "$TMPDIR/file"; echo "$TMPDIR"'))
    assert len(tmpdir) < 50
    assert printed(any_box.run("cat", f"{tmpdir}/file")) == "kept"
    assert (any_box.tmp / "file").read_text() == "kept\n"
    assert tmpdir == "/tmp" or not os.path.lexists(tmpdir)


def test_a_given_folder_swapped_for_a_link_is_refused(box):
    shutil.rmtree(box.given)
    box.given.symlink_to(box.outside)
    with pytest.raises(SkillyardError, match="leads through a link"):
        box.bash('cat "$GIVEN/canary"')
