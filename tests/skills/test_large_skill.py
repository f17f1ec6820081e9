"""A skill of many files costs a small, fixed amount of work for each, and is stored safely."""

import os
from collections import Counter

import pytest

from skillyard.core.fs.safe_dir import SafeDir
from skillyard.skills import snapshot
from skillyard.storage import blobs
from skillyard.workspace.skill_copies import LinkedSkillFiles, SkillCopies
from tests.support.rig import bash, load


def test_a_load_opens_each_folder_and_searches_the_files_only_a_few_times(rig, monkeypatch):
    calls = Counter()

    def count(owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: calls.update([name]) or real(*a, **k))

    count(SafeDir, "_parent")
    count(snapshot, "skill_file")
    costs = []
    for name, number in (("small", 1), ("large", 101)):
        rig.skill(name, files={f"a/b/c/{n}.txt": f"{name} {n}\n" for n in range(number)})
        calls.clear()
        rig.run(load(name), bash("cat a/b/c/* $SKILL_DIR/a/b/c/* | wc -l"))
        assert rig.texts[-1].startswith(f"{2 * number}\n")
        costs.append(calls.copy())
    assert costs[1]["_parent"] - costs[0]["_parent"] < 10
    assert costs[1]["skill_file"] == costs[0]["skill_file"]


def test_a_batch_writes_all_then_syncs_all_and_only_then_names_them(tmp_path, monkeypatch):
    store, seen = blobs.Blobs(tmp_path / "blobs"), []

    def sync_path(path):
        seen.append((path.read_bytes(), len(list(path.parent.glob("partial-*")))))

    old = store.put(b"old").sha256
    monkeypatch.setattr(blobs, "sync_path", sync_path)
    with store.batch() as put:
        hashes = [put(data) for data in (b"a", b"b", b"a", b"old")]
    assert seen == [(b"a", 2), (b"b", 2)]
    assert [*map(store.get, hashes)] == [b"a", b"b", b"a", b"old"]
    assert hashes[-1] == old


def test_a_batch_that_fails_leaves_nothing(tmp_path):
    def fail():
        with blobs.Blobs(tmp_path / "blobs").batch() as put:
            put(b"a")
            put((tmp_path / "gone").read_bytes())

    with pytest.raises(FileNotFoundError):
        fail()
    assert os.listdir(tmp_path / "blobs") == []


def test_a_bulk_view_follows_no_link_even_one_swapped_in_meanwhile(tmp_path):
    inside, outside = tmp_path / "inside", tmp_path / "outside"
    inside.mkdir()
    outside.mkdir()
    with SafeDir(inside).in_bulk() as bulk:
        bulk.write("a/1", [b""])
        (inside / "a").rename(inside / "moved")
        (inside / "a").symlink_to(outside)
        bulk.write("a/2", [b""])
        bulk.write("b/1", [b""])
        for path in ("a/3", "b/..", "../outside/4"):
            with pytest.raises(OSError, match=r"Not a directory|Leads out|symbolic links"):
                bulk.write(path, [b""])
    assert os.listdir(outside) == []


@pytest.mark.parametrize("area", ["skills", "workspace"])
def test_a_copy_that_a_kill_cut_short_is_made_again(tmp_path, monkeypatch, area):
    store, create = blobs.Blobs(tmp_path / "blobs"), SafeDir.create
    for name in ("skills", "workspace"):
        (tmp_path / name).mkdir()

    def place():
        copies = SkillCopies(tmp_path / "skills", "writer", store)
        copies.add("one", {"data.txt": store.put(b"whole").sha256})
        moved = copies.restore()
        LinkedSkillFiles(tmp_path, SafeDir(tmp_path / "workspace")).link(copies, ["one"])
        return moved

    def killed(self, path, chunks, mode):
        if self.root.name != area:
            return create(self, path, chunks, mode)
        create(self, path, [b"wh"], mode)
        raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr(SafeDir, "create", killed)
        with pytest.raises(SystemExit):
            place()
    assert place() == {}
    assert [file.read_bytes() for file in tmp_path.rglob("data*")] == [b"whole"] * 2
