import hashlib
import json
from pathlib import Path

import pytest

from skillyard.skills.install.npx import folder_hash
from tests.skills.install.origins import contents, locked, refusal, skill_md
from tests.support.rig import write_files

PDF = skill_md("pdf")


@pytest.fixture
def commit(repository):
    entry = {
        "source": repository.url,
        "sourceType": "git",
        "computedHash": hashlib.sha256(b"SKILL.md" + PDF).hexdigest(),
    }
    skills = {"pdf": entry, "other": {"source": "other", "sourceType": "node_modules"}}
    Path("skills-lock.json").write_text(json.dumps({"version": 1, "skills": skills}))
    return repository.commit({"skills/pdf/SKILL.md": PDF, "skills/csv/SKILL.md": skill_md("csv")})


def test_the_hash_orders_files_as_javascript_does():
    names = [
        "SKILL.md",
        "LICENSE.txt",
        "agents/a.yaml",
        "a_b",
        "a-b",
        "a.b",
        "a/b",
        "a b",
        "a1",
        "a10",
        "a2",
        "Ab",
        "_x",
        ".x",
        "é",
        "e",
        "f",
        "scripts/__init__.py",
        "scripts/a.py",
    ]
    by_node = "0526a64e61198388b674011ff2e437314a9968d258439d9d2056583245abd474"
    assert folder_hash(dict.fromkeys(names, b"x")) == by_node


def test_sync_starts_from_the_lock_of_npx_skills(installer, commit, skills):
    assert "'other'" in installer.sync().warnings[0]
    assert contents(skills) == {"pdf/SKILL.md": PDF}
    assert locked()["pdf"]["source"]["commit"] == commit


def test_a_source_that_has_moved_on_is_taken_only_by_force(installer, commit, repository, skills):
    repository.commit({"skills/pdf/new.txt": "new"})
    assert refusal(installer.sync).code == "digest_mismatch"
    assert not skills.exists()
    installer.sync(force=True)
    assert list(locked()["pdf"]["files"]) == ["SKILL.md", "new.txt"]


@pytest.mark.parametrize("kind", ["git", "local"])
def test_the_hash_covers_files_that_are_not_installed(kind, installer, repository, skills):
    files = {"SKILL.md": PDF, ".DS_Store": b"a", "__pycache__/a.pyc": b"b", ".env": b"c"}
    write_files(repository.folder / "pdf", files | {"node_modules/a.js": b"d"})
    (repository.folder / "pdf/link").symlink_to("SKILL.md")
    repository.commit({})
    source = repository.url if kind == "git" else str(repository.folder)
    entry = {"source": source, "sourceType": kind, "computedHash": folder_hash(files)}
    Path("skills-lock.json").write_text(json.dumps({"version": 1, "skills": {"pdf": entry}}))
    installer.sync()
    assert contents(skills / "pdf") == {"SKILL.md": PDF, "link": PDF}


def test_sync_with_no_lock_says_how_to_start_one(installer):
    assert "skillyard add" in refusal(installer.sync).fix


@pytest.mark.parametrize(("copy", "is_taken"), [(PDF, True), (skill_md("pdf", "Mine."), False)])
def test_a_folder_of_npx_skills_may_lack_metadata_json(copy, is_taken, installer, skills):
    files = {"SKILL.md": PDF, "metadata.json": b"{}"}
    write_files("vendor", files)
    write_files(skills / "pdf", {"SKILL.md": copy})
    entry = {"source": "./vendor", "sourceType": "local", "computedHash": folder_hash(files)}
    Path("skills-lock.json").write_text(json.dumps({"version": 1, "skills": {"pdf": entry}}))
    if is_taken:
        installer.sync()
    else:
        assert refusal(installer.sync).code == "skill_exists"
    assert contents(skills / "pdf") == (files if is_taken else {"SKILL.md": copy})
