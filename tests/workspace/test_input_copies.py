"""An idle session keeps no copy of its unchanged inputs. Its next run finds them as they were."""

import pytest

from skillyard import Skillyard
from skillyard.core.fs.safe_dir import SafeDir
from skillyard.testing import ScriptedModel
from skillyard.workspace import input_copies
from tests.support.rig import bash, delivered

FILES = {"same.txt": b"same\n", "data/edited.txt": b"first\n", "gone.txt": b"gone\n"}


def copies(home):
    return sorted(path.name for path in home.glob("**/sessions/*/workspace/**/*.txt"))


def test_a_session_goes_on_with_its_files_as_it_left_them(rig, home):
    show = "stat -c '%a %y' same.txt; cat same.txt data/edited.txt; ls"
    edit = "echo FIRST 1<>data/edited.txt; rm gone.txt; chmod 751 same.txt; mkdir node_modules"
    first = rig.run(bash(edit), bash(show), files=FILES)
    as_left = rig.texts[1]
    assert copies(home) == ["edited.txt"]
    second = rig.run(bash(show), bash("echo SAME 1<>same.txt"), session=first.session_id)
    assert rig.texts[0] == as_left and delivered(second) == {"same.txt": "SAME\n"}
    rig.run(bash("cat same.txt data/edited.txt"), files=FILES)
    assert "same\nfirst" in rig.texts[0]


@pytest.mark.embedded
def test_a_copy_stays_if_its_blob_is_lost_or_it_has_a_second_name(rig, home):
    def lose_a_blob(_):
        next(path for path in home.glob("blobs/*/*") if path.read_bytes() == b"gone\n").unlink()
        return bash("ln same.txt twin")

    rig.run(lose_a_blob, files=FILES)
    assert copies(home) == ["gone.txt", "same.txt"]


def test_a_run_that_dies_after_dropping_them_does_not_deliver_its_inputs(rig, monkeypatch):
    def die(workspace, drop=input_copies.drop):
        drop(workspace)
        raise RuntimeError

    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(input_copies, "drop", die)
        rig.run(bash("echo made > made"), files=FILES)
    with rig.yard() as yard:
        assert delivered(yard.runs.resume(yard.runs.list()[0].run_id)) == {"made": "made\n"}


def test_a_run_that_dies_while_restoring_them_finds_their_modes(rig, monkeypatch):
    first = rig.run(bash("chmod 751 same.txt"), files={"same.txt": b"same\n"})
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(SafeDir, "chmod", lambda *_: 1 / 0)
        rig.run(bash("stat -c %a same.txt > mode"), session=first.session_id)
    with rig.yard() as yard:
        resumed = yard.runs.resume(yard.runs.list()[0].run_id)
    assert delivered(resumed) == {"mode": "751\n"}


def test_of_many_inputs_only_the_large_ones_are_dropped(rig, home, monkeypatch):
    monkeypatch.setattr(input_copies, "MANY_FILES", 1)
    rig.run(files={"small.txt": b"small\n", "large.txt": b"large\n" * 50_000})
    assert copies(home) == ["small.txt"]


def test_an_open_session_keeps_them_until_it_is_closed(rig, home):
    with Skillyard(ScriptedModel("Done.")) as yard:
        chat = yard.with_open_session()
        chat.run("Hello.", files=FILES)
        assert len(copies(home)) == len(FILES)
    assert copies(home) == []
