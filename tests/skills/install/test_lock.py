import json
import shutil
from pathlib import Path

import pytest

from skillyard.core.limits import Limits
from skillyard.skills.lock import verify
from skillyard.skills.snapshot import hash_files
from tests.skills.install.origins import contents, locked, refusal, skill_md
from tests.support.rig import write_files, write_skill


def check(folder):
    verify(folder, hash_files(folder, Limits(), []))


@pytest.fixture
def source(project):
    files = {"a.txt": "a", "part/SKILL.md": skill_md("part"), "env/pyvenv.cfg": ""}
    return write_skill(project / "vendor", "pdf", files=files)


@pytest.fixture
def pdf(installer, source, skills):
    installer.add(source)
    return skills / "pdf"


def test_the_lock_has_the_digest_that_a_run_records(pdf):
    assert locked()["pdf"]["digest"] == hash_files(pdf, Limits(), []).digest
    check(pdf)
    check(pdf / "part")


def test_a_changed_skill_is_refused_with_its_files_and_the_way_out(pdf, project):
    write_files(pdf, {"SKILL.md": skill_md("pdf"), "b.txt": "b"})
    (pdf / "a.txt").unlink()
    (project / "link").symlink_to(pdf)
    error = refusal(check, project / "link")
    assert error.code == "skill_modified" and str(project) not in str(error)
    assert "(changed: SKILL.md; added: b.txt; missing: a.txt)" in error.message
    assert "`skillyard update pdf --accept`" in error.fix


def test_a_skill_within_a_locked_skill_is_checked_too(pdf):
    write_files(pdf, {"part/b.txt": "b"})
    assert "added: part/b.txt" in refusal(check, pdf / "part").message


def test_a_global_skill_has_the_users_lock(installer, source, project):
    report = installer.add(source, globally=True)
    assert report.lock == str(Path.home() / ".agents/skillyard.lock")
    folder = write_files(Path.home() / ".agents/skills/pdf", {"b.txt": "b"})
    assert "--accept -g`" in refusal(check, folder).fix


def test_edits_are_lost_only_by_force(installer, pdf, source):
    write_files(pdf, {"a.txt": "mine"})
    before = contents(".")
    for action in ([installer.add, source], [installer.remove, "pdf"], [installer.update]):
        assert refusal(*action).code == "skill_modified"
    assert refusal(installer.sync).code == "skill_modified"
    assert contents(".") == before
    installer.sync(force=True)
    assert (pdf / "a.txt").read_text() == "a"


def test_accepted_edits_run_and_are_still_protected(installer, pdf):
    write_files(pdf, {"a.txt": "mine"})
    installer.update("pdf", accept=True)
    check(pdf)
    installer.update()
    assert refusal(installer.update, "pdf").code == "skill_modified"
    assert (pdf / "a.txt").read_text() == "mine"


def test_a_folder_of_the_users_is_left_alone(installer, source, skills):
    mine = write_skill(skills, "pdf", "Mine.")
    assert refusal(installer.add, source).code == "skill_exists"
    assert refusal(installer.remove, "pdf", force=True).code == "skill_not_installed"
    assert "Mine." in (mine / "SKILL.md").read_text()
    check(mine)


def test_remove_takes_the_folder_and_the_entry(installer, pdf):
    installer.remove("pdf")
    assert not pdf.exists() and locked() == {}


def test_saying_no_installs_nothing(installer, source, skills):
    assert installer.add(source, confirm=lambda _: False).skills == []
    assert not skills.exists()


def test_a_copy_of_the_project_syncs_from_any_of_its_folders(installer, pdf, project, monkeypatch):
    before = contents(pdf)
    shutil.rmtree(pdf)
    moved = project.rename(project.with_name("moved"))
    monkeypatch.chdir(moved / "vendor")
    installer.sync()
    assert contents(moved / ".agents/skills/pdf") == before


@pytest.mark.parametrize("name", ["../../vendor", "a/b", "..", ""])
def test_a_name_in_a_lock_is_never_a_path(name, installer, pdf):
    Path("skillyard.lock").write_text(json.dumps({"version": 1, "skills": {name: locked()["pdf"]}}))
    assert refusal(installer.remove, name, force=True).code == "lock_invalid"


@pytest.mark.parametrize("text", ['{"version": 2}', "<<<<<<< HEAD", "[]"])
def test_a_lock_that_cannot_be_read_vouches_for_nothing(text, pdf):
    Path("skillyard.lock").write_text(text)
    assert refusal(check, pdf).code == "lock_invalid"


def test_a_project_cannot_send_installs_elsewhere(installer, source, project, tmp_path):
    (project / ".agents").symlink_to(tmp_path)
    assert refusal(installer.add, source).code == "skills_dir_linked"


def test_the_path_of_a_skill_md_means_its_folder(installer, source, skills):
    installer.add(source / "SKILL.md")
    assert (skills / "pdf/a.txt").read_text() == "a"


@pytest.mark.parametrize("added", [["."], ["pdf", "csv"]])
def test_update_keeps_a_skill_that_is_gone_and_updates_the_rest(added, installer, source, skills):
    csv = write_skill(source.parent, "csv")
    for folder in added:
        installer.add(source.parent / folder)
    shutil.rmtree(csv)
    write_files(source, {"a.txt": "new"})
    report = installer.update()
    assert [(c.name, c.action) for c in report.skills] == [("csv", "unchanged"), ("pdf", "updated")]
    assert "./vendor" in report.warnings[-1] and "`skillyard remove csv`" in report.warnings[-1]
    assert (skills / "csv/SKILL.md").exists() and "csv" in locked()
    assert refusal(installer.update, "csv").code.endswith("_not_found")
