"""The skills that a bot keeps in its own workspace."""

import io
import json
import shutil

import pytest

from skillyard import Scope, SkillyardError
from skillyard.agent.prompt import OWN_SKILLS
from tests.support.model_server import call
from tests.support.rig import bash, load


def write(folder, body="Brew for three minutes.", name=None):
    text = f"---\nname: {name or folder}\ndescription: Makes {folder}.\n---\n{body}\n"
    return call("write_file", path=f"skills/{folder}/SKILL.md", text=text)


def listed(rig, **settings):
    with rig.yard(**settings) as yard:
        listing = yard.skills.list(bot="ada")
    return {each.name: each.own for each in listing.skills}, [p.code for p in listing.problems]


def test_a_skill_that_a_bot_writes_is_pinned_and_used_from_its_next_turn(rig):
    rig.skill("tidy")
    rig.bot()
    script = call("write_file", path="skills/tea/brew.sh", text="echo brewed")
    session = rig.run(write("tea"), script, bot="ada").session_id
    assert OWN_SKILLS in rig.sent()
    assert listed(rig) == ({"tea": True, "tidy": False}, [])
    with rig.yard() as yard:
        shown = yard.skills.show("tea", bot="ada")
    assert (shown.files, shown.instructions) == (["SKILL.md", "brew.sh"], "Brew for three minutes.")

    edit = bash("echo 'echo changed' > skills/tea/brew.sh; sh $SKILL_DIR/brew.sh")
    search = call("skill_catalog", query="making teas")
    result = rig.run(search, load("tea"), edit, session=session)
    assert "Makes tea." in rig.texts[0] and "three minutes" in rig.texts[1]
    assert rig.texts[2].startswith("brewed") and result.skills[0].digest == shown.digest

    rig.run(bash("sh $SKILL_DIR/brew.sh"), session=session, skills=["tea"])
    assert rig.facts("skill.reset") and rig.texts[-1].startswith("changed")
    for options in (
        {},
        {"bot": "default"},
        {"bot": "default", "settings": {"scope": Scope(user="eve")}},
    ):
        rig.run(load("tea"), **options)
        assert "no skill 'tea'" in rig.texts[0]


def test_it_follows_no_link_and_shadows_no_skill_of_the_hosts(rig):
    outside = rig.skill("tidy", "The host's.")
    rig.skill("folder").joinpath("SKILL.md").write_text("---\nname: named\n---\nHost's.")
    rig.bot()
    links = f"""
        cd skills; ln -s {outside} linked; mkdir half; ln -s {outside}/SKILL.md half/SKILL.md
        ln -s {outside}/SKILL.md tea/other.md; echo A=1 > tea/.env
    """
    rig.run(write("tidy"), write("folder"), write("tea"), bash(links), bot="ada")
    skills, problems = listed(rig)
    assert skills == {"named": False, "tea": True, "tidy": False}
    assert sorted(problems) == ["shadowed", "shadowed", "unreadable"]

    result = rig.run(load("tidy"), load("tea"), bot="ada")
    assert "The host's." in rig.texts[0] and rig.facts("skill.verified")[1].files == 1
    assert any("'other.md' is left out" in each for each in result.warnings)

    rig.run(bash(f"mv skills old; ln -s {rig.skills} skills"), bot="ada")
    assert listed(rig, skill_dirs=[]) == ({}, [])


def test_a_manifest_and_only_skills_bind_it(rig):
    rig.skill("tidy")
    rig.bot()
    rig.run(write("tea"), write("toast"), bot="ada")
    rig.run(load("tea"), load("toast"), bot="ada", settings={"only_skills": ["toast"]})
    assert [each.is_error for each in rig.results] == [True, False]

    with rig.yard() as yard:
        assert yard.bots.add(b"version: 1\nname: ada\nskills: [tea]").warnings == ()
    assert listed(rig) == ({"tea": True}, [])
    rig.run(load("tea"), load("toast"), bot="ada")
    assert [each.is_error for each in rig.results] == [False, True]
    assert OWN_SKILLS not in json.dumps(rig.server.requests[-1])
    with pytest.raises(SkillyardError, match="does not have the skill 'toast'"):
        rig.run(bot="ada", skills=["toast"])


def test_even_a_copy_of_a_trusted_skill_gets_no_trust(rig, monkeypatch):
    monkeypatch.setenv("TEA_KEY", "hunter2-hunter2")
    folder, show = rig.skill("tea"), bash('echo "key of ${#TEA_KEY}"')
    rig.bot()
    with rig.yard() as yard:
        yard.trust.grant("tea", secrets=["TEA_KEY"])
    copy = call("write_file", path="skills/tea/SKILL.md", text=(folder / "SKILL.md").read_text())
    hosts = rig.run(copy, load("tea"), show, bot="ada")
    assert "key of 15" in rig.texts[2]

    shutil.rmtree(folder)
    own = rig.run(load("tea"), show, session=hosts.session_id)
    assert own.skills[0].digest == hosts.skills[0].digest and "key of 0" in rig.texts[1]


def test_its_manifests_install_only_what_the_model_could_install_unasked(rig):
    rig.bot()
    wants = call("write_file", path="skills/tea/requirements.txt", text="no-such-tea\n")
    script = call("write_file", path="skills/tea/brew.py", text="import no_such_tea")
    rig.run(write("tea"), wants, script, bot="ada")
    steps = load("tea"), bash("python $SKILL_DIR/brew.py")
    assert not any("no-such-tea" in each for each in rig.run(*steps, bot="ada").warnings)
    assert "install_packages" in rig.texts[1] and "skillyard trust" not in rig.texts[1]
    allowed = rig.run(*steps, bot="ada", settings={"allow_install": ["no-such-*"]})
    assert any("no-such-tea" in each for each in allowed.warnings)  # tried, with no index to ask


def test_it_is_limited_like_any_skill(rig):
    rig.bot()
    rig.run(write("tea"), bash("head -c 5000 /dev/zero > skills/tea/big"), bot="ada")
    rig.run(load("tea"), bot="ada", settings={"limits": {"skill_bytes": 4000}})
    assert "skill_bytes" in rig.texts[0]
    assert listed(rig, limits={"skill_md_bytes": 10}) == ({}, ["limit"])


def test_it_moves_with_its_bot_but_never_with_a_secret(rig, monkeypatch):
    rig.bot()
    rig.run(write("tea", "Use hunter2-hunter2."), bot="ada", out=False)
    session = rig.run(load("tea"), bot="ada").session_id
    with rig.yard() as yard:
        yard.gc()
        yard.bots.export("ada", file := io.BytesIO())
        yard.bots.remove("ada", delete_data=True)
        yard.bots.import_(io.BytesIO(file.getvalue()))
    rig.run(call("skill_read_resource", skill_id="tea", resource_ref="SKILL.md"), session=session)
    assert "Use hunter2" in rig.texts[0] and not rig.facts("skill.reset")

    monkeypatch.setenv("TEA_KEY", "hunter2-hunter2")
    with rig.yard(secrets=["TEA_KEY"]) as yard:
        yard.sessions.delete(yard.sessions.list()[1].session_id)
        with pytest.raises(SkillyardError, match=r"SKILL\.md in the skill tea .* TEA_KEY"):
            yard.bots.export("ada", io.BytesIO())
