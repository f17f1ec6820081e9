"""A skill's zip holds the files of its digest, and the same bytes every time."""

import os
import zipfile
from pathlib import Path

import pytest

from skillyard.core.errors import SkillyardError
from tests.support.rig import write_skill

FILES = {"scripts/run.sh": "#!/bin/sh\n", "é.txt": "a" * 500, "empty": ""}
SHA256 = "a68a8fe6a5d272f39262fd439cc5bd81f3998e9608de86ab5ccaf3a68a32f8b5"


@pytest.fixture
def skills(rig):
    with rig.yard() as yard:
        yield yard.skills


def test_the_zip_holds_the_files_of_the_digest_in_one_folder(rig, skills):
    rig.skill("demo", files=FILES | {".git/HEAD": "", "__pycache__/a.pyc": ""})
    packed = skills.pack("demo")
    with zipfile.ZipFile(rig.folder / "demo.zip") as archive:
        assert {e.filename: e.external_attr >> 16 & 0o777 for e in archive.infolist()} == {
            "demo/SKILL.md": 0o644,
            "demo/empty": 0o644,
            "demo/scripts/run.sh": 0o755,
            "demo/é.txt": 0o644,
        }
        archive.extractall("unpacked")
    assert packed.digest == skills.show("demo").digest == skills.pack("unpacked/demo").digest


def test_times_modes_and_order_do_not_change_the_bytes(rig, skills):
    rig.skill("demo", files=FILES)
    other = write_skill(rig.folder / "other", "demo", files=dict(reversed(FILES.items())))
    for path in other.rglob("*"):
        os.utime(path, (1, 1))
        path.chmod(0o700)
    assert skills.pack("demo").sha256 == skills.pack(other).sha256 == SHA256


def test_a_zip_written_inside_the_skill_is_never_packed(rig, skills):
    folder = rig.skill("demo")
    first, second = skills.pack("demo", folder), skills.pack("demo", folder)
    assert (second.files, second.sha256) == (["SKILL.md"], first.sha256)


def test_from_inside_the_skill_the_zip_goes_beside_it(rig, skills, monkeypatch):
    monkeypatch.chdir(rig.skill("demo"))
    assert Path(skills.pack(".").path) == rig.skills / "demo.zip"


def test_a_file_that_is_no_zip_is_not_overwritten(rig, skills):
    main = rig.skill("demo") / "SKILL.md"
    with pytest.raises(SkillyardError, match="is not an earlier pack"):
        skills.pack("demo", main)
    assert main.read_text().startswith("---")
