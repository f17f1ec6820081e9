import os
import stat
import tarfile
from pathlib import Path

import pytest

from skillyard.api.installer import Installer
from skillyard.core.limits import Limits
from skillyard.core.settings import Settings
from tests.skills.install.origins import contents, locked, refusal, skill_md, tarred, zipped

PDF = {"SKILL.md": skill_md("pdf")}
each_format = pytest.mark.parametrize("pack", [zipped, tarred])


def add(data, **limits):
    Path("pack").write_bytes(data)
    return Installer(Settings(limits=Limits(**limits))).add("pack")


@each_format
def test_a_wrapped_skill_installs_with_its_execute_bits_and_no_litter(pack, skills):
    files = {"v1/SKILL.md": PDF["SKILL.md"], "v1/run": b"x", "v1/.git/config": b"x"}
    add(pack(files | {"__MACOSX/v1/._SKILL.md": b"x"}, {"v1/run": 0o4755}))
    assert contents(skills) == {"pdf/SKILL.md": PDF["SKILL.md"], "pdf/run": b"x"}
    assert (skills / "pdf/run").stat().st_mode & (stat.S_ISUID | stat.S_IXUSR) == stat.S_IXUSR
    assert not os.access(skills / "pdf/SKILL.md", os.X_OK)
    assert locked()["pdf"]["source"] == {"type": "local", "location": "./pack"}


@each_format
@pytest.mark.parametrize("name", ["../x", "a/../../x", "..\\x", "skill.MD", "SKILL.md/x", "a\nb"])
def test_a_path_that_escapes_or_collides_is_refused(pack, name, project):
    assert refusal(add, pack(PDF | {name: b"x"})).code == "source_unsafe"
    assert sorted(os.listdir(project)) == [".git", "pack"]


@each_format
def test_an_absolute_path_is_refused(pack, tmp_path):
    assert refusal(add, pack(PDF | {str(tmp_path / "x"): b"x"})).code == "source_unsafe"


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
def test_a_link_or_special_file_in_a_tar_is_refused(kind):
    assert refusal(add, tarred({"x": b""}, kind=kind)).code == "source_unsafe"


def test_a_link_in_a_zip_is_refused():
    assert refusal(add, zipped(PDF | {"x": b"y"}, {"x": stat.S_IFLNK})).code == "source_unsafe"


@each_format
@pytest.mark.parametrize("limit", ["archive_bytes", "skill_bytes", "skill_files"])
def test_each_limit_is_named_when_it_is_passed(pack, limit):
    error = refusal(add, pack(PDF | {"zeros": bytes(1 << 20)}), **{limit: 1})
    assert error.code == "limit" and limit in error.fix


def test_a_zip_that_understates_a_size_is_refused():
    size, lie = (1 << 20).to_bytes(4, "little"), (9).to_bytes(4, "little")
    data = zipped(PDF | {"zeros": bytes(1 << 20)}).replace(size, lie)
    assert refusal(add, data).code == "archive_invalid"


@pytest.mark.parametrize("data", [b"", b"<html>", zipped(PDF)[:-30], tarred(PDF)[:-30]], ids=len)
def test_a_damaged_archive_is_refused(data):
    assert refusal(add, data).code == "archive_invalid"
