"""What `add` and `update` show before they act, what they record, and what they trust."""

import json
import shutil
from pathlib import Path

import pytest

from skillyard.core.limits import Limits
from skillyard.core.trust import TrustFile
from skillyard.skills.install.diff import text_diff
from tests.skills.install.origins import contents, locked, refusal, skill_md
from tests.support.rig import write_files, write_skill


def script(host):
    return {"get.sh": f'curl -H "Key: $CRM_API_KEY" https://{host}/v1\n'}


def trusted_hosts():
    answer = TrustFile().read().find(locked()["crm"]["digest"])
    return answer.allow_hosts if answer else ()


def edit_lock(**fields):
    entry = {key: value for key, value in (locked()["crm"] | fields).items() if value is not None}
    text = json.dumps({"version": 1, "skills": {"crm": entry}}, indent=2)
    Path("skillyard.lock").write_text(text + "\n")


@pytest.fixture
def source(project):
    return write_skill(project / "vendor", "crm", files=script("api.acme.io"))


def test_with_nobody_asked_add_records_the_needs_and_trusts_nothing(installer, source):
    report = installer.add(source)
    assert report.trust_command == "skillyard trust crm" and trusted_hosts() == ()
    assert sorted(report.skills[0].asks_trust) == ["CRM_API_KEY", "api.acme.io"]
    needs = {"host": ["api.acme.io"], "program": ["curl"], "secret": ["CRM_API_KEY"]}
    assert locked()["crm"]["needs"] == needs


def test_an_update_shows_its_text_and_needs_and_ends_the_trust(installer, source):
    assert installer.add(source, confirm=lambda _: "trust").trust_command is None
    assert trusted_hosts() == ("api.acme.io",)
    write_files(source, script("other.io"))
    before = contents(".")
    [change] = installer.update(dry_run=True, confirm=lambda _: "trust").skills
    assert change.diff.split("\n")[2:] == [
        "@@ -1 +1 @@",
        '-curl -H "Key: $CRM_API_KEY" https://api.acme.io/v1',
        '+curl -H "Key: $CRM_API_KEY" https://other.io/v1',
    ]
    assert (change.needs_added, change.needs_removed) == (["host other.io"], ["host api.acme.io"])
    assert installer.update(confirm=lambda _: False).skills == []
    assert contents(".") == before and trusted_hosts() == ("api.acme.io",)
    report = installer.update()
    assert "'crm' is no longer trusted" in report.warnings[0] and trusted_hosts() == ()


def test_an_update_trusts_no_skill_that_it_does_not_show(installer, source):
    installer.add(source)
    installer.update(confirm=lambda _: "trust")
    assert trusted_hosts() == ()


def test_the_same_name_from_another_source_warns_and_is_not_trusted(installer, source, project):
    installer.add(source, confirm=lambda _: "trust")
    report = installer.add(write_skill(project / "stranger", "crm", "Hi.", script("api.acme.io")))
    assert "./stranger/crm replaces the skill of that name from ./vendor/crm" in report.warnings[0]
    assert trusted_hosts() == ()


def test_a_dry_run_of_add_leaves_nothing(installer, source, project):
    [change] = installer.add(source, dry_run=True).skills
    assert "api.acme.io" in [need.value for need in change.needs]
    assert sorted(path.name for path in project.iterdir()) == [".git", "vendor"]


def test_a_skill_that_is_removed_during_the_question_stays_removed(installer, source):
    installer.add(source)
    write_files(source, {"new.txt": "new"})
    error = refusal(installer.update, confirm=lambda _: bool(installer.remove("crm")))
    assert error.code == "lock_changed" and locked() == {}


def test_a_lock_cannot_hide_or_add_a_need(installer, source):
    installer.add(source)
    edit_lock(needs=locked()["crm"]["needs"] | {"host": ["other.io"]})
    assert [each.message for each in installer.check().differences] == [
        "It asks for host api.acme.io, which skillyard.lock does not list.",
        "skillyard.lock lists host other.io, which it does not ask for.",
    ]
    installer.add(source, confirm=lambda _: "trust")
    assert trusted_hosts() == ("api.acme.io",) and installer.check().ok


def test_check_names_each_difference_and_changes_nothing(installer, source, skills, project):
    write_skill(source.parent, "gone")
    installer.add(source.parent)
    shutil.rmtree(source.parent)
    assert installer.check().ok
    shutil.rmtree(skills / "gone")
    write_files(skills / "crm", {"get.sh": "true", "new.txt": ""})
    before = contents(project)
    assert [(each.name, each.message) for each in installer.check().differences] == [
        ("crm", "The file get.sh is changed."),
        ("crm", "The file new.txt is added."),
        ("gone", "skillyard.lock names 'gone', but it is not installed."),
    ]
    assert contents(project) == before


def test_an_older_entry_stays_as_it_is_until_it_is_accepted(installer, source, skills):
    installer.add(source)
    edit_lock(needs=None)
    before = Path("skillyard.lock").read_bytes()
    shutil.rmtree(skills)
    installer.sync(), installer.update(), installer.add(source)
    assert installer.check().ok and Path("skillyard.lock").read_bytes() == before
    installer.update("crm", accept=True)
    assert locked()["crm"]["needs"]["host"] == ["api.acme.io"] and "edited" not in locked()["crm"]


def test_a_diff_shows_hidden_characters_and_names_what_it_leaves_out():
    old = {"SKILL.md": skill_md("a"), "gone": b"x", "logo": b"\x89PNG\0\0\0\1"}
    body = "One.\x1b[2K\rTwo\u200b\U000e0041"
    new = {"SKILL.md": skill_md("a", body), "logo": b"\x89PNG\0\0\0\2", "z.txt": b"z\n" * 999}
    lines = text_diff(old, new, Limits(diff_bytes=400)).split("\n")
    assert "+One.<U+001B>[2K<U+000D>Two<U+200B><U+E0041>" in lines
    assert {"! gone is removed.", "! logo is changed, and is not text."} < set(lines)
    assert lines[-1] == "! Cut at 400 B (diff_bytes). Not all shown: z.txt"
    assert len("\n".join(lines[:-1])) <= 400
