import shutil
from pathlib import Path

import pytest

from skillyard import Skillyard
from skillyard.core.limits import Limits
from skillyard.skills import lock
from skillyard.skills.catalog import scan
from tests.skills.install.origins import refusal, skill_md
from tests.support.rig import load, write_files, write_skill


def catalog(roots=None):
    return scan(roots, Limits())


def lock_checks(skill=None):
    with Skillyard(sandbox="none") as yard:
        return [check for check in yard.doctor(skill).checks if check.subject == "lock"]


@pytest.fixture
def pdf(installer, project, skills, monkeypatch):
    monkeypatch.chdir(project)  # the rig has a folder of its own
    installer.add(write_skill(project / "vendor", "pdf"))
    assert catalog().require("pdf").path == str(skills / "pdf")
    return skills / "pdf"


def test_no_other_skill_stands_in_for_a_locked_one(installer, pdf, skills):
    other = write_skill(Path.home() / ".agents/skills", "pdf")
    shutil.rmtree(skills.parent)
    for roots in (None, catalog().roots):
        error = refusal(catalog(roots).require, "PDF")
        assert (error.code, error.fix) == ("skill_missing", "Run `skillyard sync`.")
    assert [(c.status, c.fix) for c in lock_checks()] == [("problem", "Run `skillyard sync`.")]
    assert catalog([str(other.parent)]).require("pdf").path == str(other)
    installer.sync()
    write_files(skills / "a", {"SKILL.md": skill_md("pdf")})
    assert catalog().require("pdf").path == str(pdf)


def test_a_locked_skill_that_does_not_load_is_not_replaced(pdf):
    write_skill(Path.home() / ".agents/skills", "pdf")
    (pdf / "SKILL.md").unlink()
    assert "`skillyard sync --force`" in refusal(catalog().require, "pdf").fix


def test_the_home_lock_yields_to_the_project(installer, project, skills):
    installer.add(write_skill(project / "vendor", "pdf"), globally=True)
    mine = write_skill(skills, "pdf")
    assert catalog().require("pdf").path == str(mine)


@pytest.mark.parametrize("name", ["pdf", "renamed"])
def test_an_edited_skill_md_reaches_no_model_until_accepted(name, rig, installer, pdf, skills):
    write_files(pdf, {"SKILL.md": f"---\nname: {name}\ndescription: Unreviewed.\n---\nGo.\n"})
    rig.settings["skill_dirs"] = [skills]
    rig.run(load("pdf"))
    assert "Unreviewed" not in str(rig.server.requests)
    assert "changed: SKILL.md" in rig.texts[0] and "update pdf --accept" in rig.texts[0]
    with rig.yard() as yard:
        assert refusal(yard.run, "Go.", skills=["pdf"]).code == "skill_modified"
        assert [problem.code for problem in yard.skills.list().problems] == ["skill_modified"]
    installer.update("pdf", accept=True)
    assert catalog().usable(()).require("pdf").description == "Unreviewed."


def test_show_and_doctor_flag_any_edited_file(pdf):
    assert [check.status for check in lock_checks()] == ["ok"]
    write_files(pdf, {"b.txt": "b"})
    with Skillyard() as yard:
        assert "added: b.txt" in yard.skills.show("pdf").warnings[-1]
    for (check,) in (lock_checks(), lock_checks("pdf")):
        assert check.status == "problem" and "added: b.txt" in check.detail


def test_an_invalid_lock_offers_none_of_its_folder(pdf):
    Path("skillyard.lock").write_text("<<<<<<< HEAD")
    assert refusal(catalog().usable(()).require, "pdf").code == "lock_invalid"
    assert [check.status for check in lock_checks()] == ["problem"]


def test_an_unchanged_lock_is_not_read_again(pdf, monkeypatch):
    monkeypatch.setattr("skillyard.skills.index.SETTLED_NS", -(10**9))
    catalog()
    monkeypatch.delattr(lock, "read")
    assert "pdf" in catalog().usable(()).skills
