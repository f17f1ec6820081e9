"""A link that came with a repository gives it nothing more. The user's own links work."""

from pathlib import Path

import pytest

from skillyard import Skillyard
from tests.skills.install.origins import Repository
from tests.support.rig import write_files, write_skill

OUTSIDE = {
    ".agents/skills/x/SKILL.md": "../../../../private/x/SKILL.md",
    ".agents/skills/x": "../../../private/x",
    ".agents/skills": "../../private",
    ".agents": "../agents",
}


@pytest.fixture
def clone(tmp_path, monkeypatch):
    write_skill(tmp_path / "private", "x")
    write_skill(tmp_path / "agents/skills", "x")
    repository = Repository(tmp_path / "clone")
    monkeypatch.chdir(repository.folder)
    return repository


def link(path, target):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).symlink_to(target)


def found(**settings):
    """Whether the skill x is there, and the codes of the problems."""
    with Skillyard(**settings) as yard:
        listing = yard.skills.list()
    return "x" in [each.name for each in listing.skills], [each.code for each in listing.problems]


@pytest.mark.parametrize("path", OUTSIDE)
def test_a_link_that_git_tracks_does_not_lead_out(clone, path):
    link(path, OUTSIDE[path])
    clone.commit({})
    assert found() == found(skill_dirs=[".agents/skills"]) == (False, ["link_outside"])


@pytest.mark.parametrize("path", OUTSIDE)
def test_a_link_that_the_user_made_does(clone, path):
    link(path, OUTSIDE[path])
    assert found() == (True, [])


def test_a_link_makes_no_skill_of_the_project_or_of_an_untracked_file(clone):
    link(".claude/skills", "..")
    link(".agents/skills/x/SKILL.md", "../../../notes.md")
    clone.commit({"SKILL.md": "---\nname: x\n---\nAll of it."})
    write_files(".", {"notes.md": "Private."})
    assert found() == (False, ["link_outside"] * 2)


def test_links_within_a_repository_work(clone):
    link(".claude/skills/x", "../../skills/x")
    link("skills/x/SKILL.md", "../../README.md")
    clone.commit({"README.md": "Public."})
    assert found() == (True, [])


def test_links_among_the_users_dotfiles_work(clone, tmp_path):
    link("claude/skills/x", tmp_path / "private/x")
    clone.commit({})
    link(Path.home() / ".claude", clone.folder / "claude")
    assert found() == (True, [])


def test_outside_git_a_skill_md_does_not_link_to_another_file(tmp_path, monkeypatch):
    write_files(tmp_path, {"diary.md": "Private."})
    link(tmp_path / "unpacked/.agents/skills/x/SKILL.md", tmp_path / "diary.md")
    monkeypatch.chdir(tmp_path / "unpacked")
    assert found() == (False, ["link_outside"])
