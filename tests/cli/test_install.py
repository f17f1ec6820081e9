import shutil

import pytest

from tests.cli.screen import Screen
from tests.support.rig import write_files, write_skill


@pytest.fixture
def pdf(rig):
    return rig.skill("pdf", files={"scripts/fill.py": "print(1)"}, description="Fills forms.")


def test_add_shows_the_skill_and_with_no_terminal_installs_it(rig, pdf):
    done = rig.cli("add", pdf)
    assert done.stderr == "pdf\n  Fills forms.\n  2 files, scripts: scripts/fill.py\n"
    assert done.stdout == "installed pdf (.agents/skills/pdf, from ./skills/pdf)\n"


@pytest.mark.parametrize(("flags", "installs"), [([], False), (["-y"], True)])
def test_on_a_terminal_add_asks_first(rig, pdf, flags, installs):
    with Screen(rig.command("add", pdf, *flags)) as screen:
        if not flags:
            screen.expect("[Y/n]")
            screen.press("n\n")
        screen.finish()
    assert (rig.folder / ".agents/skills/pdf").exists() == installs


@pytest.mark.slow
def test_one_answer_installs_and_trusts(rig):
    crm = rig.skill("crm", files={"get.sh": "curl https://api.acme.io/v1"})
    with Screen(rig.command("add", crm)) as screen:
        screen.expect("crm: api.acme.io")
        screen.expect("Install 1 skill, and give this trust? [y/N]")
        screen.press("y\n")
        screen.expect("trusted with api.acme.io")
        screen.finish()


@pytest.mark.slow
def test_a_skill_is_added_updated_restored_and_removed(rig, pdf):
    def actions(*arguments):
        return [(skill["name"], skill["action"]) for skill in rig.json(*arguments)["skills"]]

    rig.skill("csv")
    assert actions("add", rig.skills, "--skill", "pdf") == [("pdf", "installed")]
    write_skill(rig.skills, "pdf", "Newer.", {"notes.md": "n"})
    assert rig.cli("update").stdout.splitlines()[1:] == ["  ~ SKILL.md", "  + notes.md"]
    shutil.rmtree(rig.folder / ".agents")
    assert rig.json("sync", "--check", status=1)["differences"][0]["code"] == "skill_missing"
    assert actions("sync") == [("pdf", "restored")]
    assert rig.json("remove", "pdf", "-g", status=2)["error"]["code"] == "skill_not_installed"
    assert actions("remove", "pdf") == [("pdf", "removed")]


@pytest.mark.slow
def test_an_edited_skill_runs_only_once_it_is_accepted(rig, pdf):
    rig.json("add", pdf)
    installed = write_files(rig.folder / ".agents/skills/pdf", {"scripts/fill.py": "print(2)"})
    rig.settings["skill_dirs"] = [installed]
    flags = [*rig.flags[:-1], installed]
    refused = rig.cli("run", "Fill it.", "--skill", "pdf", *flags)
    assert refused.returncode != 0 and "changed: scripts/fill.py" in refused.stderr
    rig.json("update", "pdf", "--accept")
    assert rig.run(skills=["pdf"]).status == "completed"
