import os
import stat
import tarfile
from pathlib import Path

import pytest

from skillyard.api.installer import Installer
from skillyard.core.limits import Limits
from skillyard.core.settings import Settings
from skillyard.skills.install.fetch import Fetcher
from skillyard.skills.install.sources import parse
from tests.skills.install.origins import contents, locked, refusal, skill_md, tarred, zipped
from tests.support.rig import write_files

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


def test_a_special_file_is_refused():
    assert refusal(add, tarred({"x": b""}, kind=tarfile.FIFOTYPE)).code == "source_unsafe"
    assert refusal(add, zipped(PDF | {"x": b"y"}, {"x": stat.S_IFIFO})).code == "source_unsafe"


@pytest.mark.parametrize("name", ["main.zip", "main.tar.gz"])
def test_links_are_treated_as_git_treats_them(name, installer, repository, skills, tmp_path):
    write_files(tmp_path, {"private": b"mine"})
    write_files(repository.folder, {"pdf/SKILL.md": PDF["SKILL.md"], "common/a": b"a"})
    links = {"AGENTS.md": "common/a", "pdf/lib": "../common", "pdf/out": tmp_path / "private"}
    for link, target in (links | {"pdf/same": "SKILL.md"}).items():
        (repository.folder / link).symlink_to(target)
    repository.commit({})
    repository.git("archive", "--prefix=tools-main/", "-o", tmp_path / name, "HEAD")
    assert "pdf/out' is left out" in installer.add(tmp_path / name).warnings[0]
    assert contents(skills / "pdf") == PDF | {"lib/a": b"a", "same": PDF["SKILL.md"]}
    assert installer.add(repository.url).skills[0].action == "unchanged"
    for source in (tmp_path / name, repository.folder):
        [skill] = Fetcher(tmp_path, Limits(), []).requested(parse(str(source)), [])
        assert skill.links_out == ("lib", "out")


def test_a_hard_link_in_a_tar_becomes_a_copy(installer, skills, tmp_path):
    folder = write_files(tmp_path / "pdf", PDF | {"a/one": b"1"})
    (folder / "a/two").hardlink_to(folder / "a/one")
    with tarfile.open("pdf.tar", "w") as archive:
        archive.add(folder, "./pdf")
    installer.add("pdf.tar")
    assert contents(skills / "pdf") == contents(folder)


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
