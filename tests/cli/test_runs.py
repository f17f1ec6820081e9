"""`skillyard runs`, on runs that have ended."""

import pytest

from tests.support.rig import bash


@pytest.mark.slow
def test_download_copies_stored_files_and_harms_none_of_the_users(rig):
    run = rig.run(bash("mkdir sub; echo made | tee a.txt >sub/b.txt"), out=False)
    assert f"runs download {run.run_id}" in rig.cli("runs", "show", run.run_id).stdout
    default = rig.folder / "skillyard-out" / run.run_id
    assert rig.json("runs", "download", run.run_id)["out_dir"] == str(default)
    assert (default / "sub/b.txt").read_text() == "made\n"

    (default / "a.txt").write_text("mine")
    done = rig.cli("runs", "download", run.run_id, "--out", default)
    assert done.returncode == 0 and "a.txt was there already" in done.stderr
    assert sorted(file.read_text() for file in default.glob("a*")) == ["made\n", "mine"]


def test_download_makes_no_folder_for_a_run_without_files(rig):
    assert "has no files" in rig.cli("runs", "download", rig.run().run_id).stderr
    assert not (rig.folder / "skillyard-out").exists()
