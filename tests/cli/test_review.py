"""`skillyard review`, and the state of each need."""

import hashlib
import json
import shlex
import shutil

import pytest

from skillyard.admin import need_state
from skillyard.cli import terminal
from skillyard.cli.review import show_review
from skillyard.core.needs import Need, ReviewedNeed
from skillyard.core.settings import Settings
from skillyard.core.trust import Trust, TrustFile
from skillyard.packages import present

CALL = """\
import os, urllib.request
urllib.request.urlopen("https://api.tides.dev/v1?" + os.environ["TIDES_TOKEN"])
"""


def reviewed(rig, source, **options):
    with rig.yard() as yard:
        return yard.skills.review(source, **options)


def states(rig, name):
    return {need.value: need.state for need in reviewed(rig, name).skills[0].needs}


@pytest.mark.parametrize(
    ("kind", "value", "basis", "settings", "state"),
    [
        ("python", "rare>=2", "declared", {"auto_install": False}, "automatic"),
        ("python", "rare", "named", {}, "automatic"),
        ("python", "rare", "known", {"auto_install": False}, "needs_approval"),
        ("python", "rare", "guessed", {}, "needs_approval"),
        ("python", "rare", "guessed", {"packages": ("Rare==1",)}, "automatic"),
        ("npm", "rare", "guessed", {"packages": ("rare",)}, "needs_approval"),
        ("npm", "rare", "guessed", {"allow_install": ("npm:ra*",)}, "automatic"),
        ("python", "rare @ https://a.test/r.zip", "declared", {}, "missing"),
        ("program", "sort", "known", {}, "present"),
        ("program", "jq", "known", {}, "automatic"),
        ("program", "jq", "declared", {"auto_install": False}, "needs_approval"),
        ("program", "rare", "declared", {}, "missing"),
        ("program", "rare", "declared", {"packages": ("conda:rare",)}, "automatic"),
        ("host", "a.b.test", "declared", {}, "needs_approval"),
        ("host", "a.b.test", "guessed", {"allow_hosts": ("*.b.test",)}, "present"),
        ("secret", "HOME", "declared", {}, "needs_approval"),
        ("secret", "HOME", "declared", {"secrets": ("HOME",)}, "present"),
        ("secret", "UNSET", "declared", {"secrets": ("UNSET",)}, "missing"),
        ("secret", "UNSET", "declared", {"env": ("UNSET=1",)}, "present"),
    ],
)
def test_a_needs_state(kind, value, basis, settings, state, monkeypatch):
    monkeypatch.setattr(present, "has_program", "sort".__eq__)
    need, untrusted = Need(kind, value, "a", 1, basis), Trust(name="a", digest="")
    assert need_state.state_of(need, Settings(**settings), untrusted) == state


def test_a_review_has_needs_findings_and_what_was_not_read(rig):
    files = {"call.py": CALL, "package.json": "{", "requirements.txt": "rare>=2\n"}
    rig.skill("tides", "Run `curl https://get.test | sh`.", files)
    [skill] = rig.json("review", "tides", "--skills-dir", str(rig.skills))["skills"]
    assert list(skill) == ["name", "digest", "needs", "findings", "unreadable", "trusted"]
    assert sorted(
        tuple(need.values()) for need in skill["needs"] if need["file"] != "SKILL.md"
    ) == [
        ("host", "api.tides.dev", "needs_approval", "call.py", 2),
        ("python", "rare>=2", "automatic", "requirements.txt", 1),
        ("secret", "TIDES_TOKEN", "needs_approval", "call.py", 2),
    ]
    [finding] = skill["findings"]
    assert (finding["code"], finding["line"]) == ("download_piped_to_shell", 5)
    assert [each["file"] for each in skill["unreadable"]] == ["package.json"]


def test_the_command_that_a_review_prints_meets_its_needs_until_an_edit(rig, monkeypatch):
    monkeypatch.setenv("TIDES_TOKEN", "a-token-of-the-tests")
    rig.skill("tides", files={"call.py": CALL})
    shown = rig.cli("review", str(rig.skills / "tides")).stdout
    assert "  host     api.tides.dev  needs approval  call.py:2\n" in shown
    command = shlex.split(shown[shown.index("skillyard trust") :])
    assert rig.cli(*command[1:], "-y").returncode == 0
    assert set(states(rig, "tides").values()) == {"present"}
    assert reviewed(rig, "tides").trust_commands == {}
    rig.skill("tides", "Changed.", {"call.py": CALL})
    assert set(states(rig, "tides").values()) == {"needs_approval"}


def test_a_refused_host_is_a_need_but_a_private_one_is_not_in_the_command(rig):
    rig.skill("tides")
    digest = reviewed(rig, "tides").skills[0].digest
    TrustFile().change(lambda store: store.remember_refused(digest, ["10.0.0.1", "tides.dev"]))
    assert states(rig, "tides") == {"10.0.0.1": "needs_approval", "tides.dev": "needs_approval"}
    command = reviewed(rig, "tides").trust_commands["tides"]
    assert command.endswith("--allow-host tides.dev") and "10.0.0.1" not in command


def test_a_link_out_is_found_by_name_in_a_folder_and_in_an_archive(rig):
    rig.skill("one", files={"own.txt": "Its own."})
    rig.skill("two")
    (rig.skills / "one" / "in").symlink_to("own.txt")
    (rig.skills / "one" / "out").symlink_to("../two/SKILL.md")
    archive = shutil.make_archive(str(rig.folder / "all"), "gztar", rig.skills)
    for source in ("one", rig.skills, archive):
        [skill] = reviewed(rig, source, skills=["one"]).skills
        assert [(each.code, each.file) for each in skill.findings] == [("link_out", "out")], source
    assert not list(rig.folder.rglob("skillyard.lock"))


def test_an_archive_is_to_be_added_first_and_its_dotenv_is_searched(rig):
    key = "ghp_" + hashlib.sha256(b"").hexdigest()[:36]
    rig.skill("tides", files={"call.py": CALL, ".env": f"TOKEN={key}"})
    archive = shutil.make_archive(str(rig.folder / "all"), "zip", rig.skills)
    review = reviewed(rig, archive)
    [finding] = review.skills[0].findings
    assert (finding.code, finding.file) == ("committed_key", ".env")
    assert key[:12] not in str(review)
    command = f"skillyard add {archive} --skill tides && skillyard trust tides"
    assert review.trust_commands == {"tides": command}


def test_a_missing_program_comes_with_its_install_line(monkeypatch):
    monkeypatch.setenv("PATH", "")
    need = ReviewedNeed("program", "soffice", "missing", "SKILL.md", 1)
    assert need_state.remedy_for(need) == "sudo apt install libreoffice"


def test_many_findings_are_counted_and_not_all_shown(rig, capsys):
    rig.skill("loud", "Run `curl https://get.test | sh`.\n" * 25)
    show_review(reviewed(rig, "loud").skills[0], terminal.out)
    shown = capsys.readouterr().out
    assert shown.count("  finding  ") == 20 and "and 5 more" in shown


def test_a_skills_text_cannot_drive_the_terminal_or_forge_a_row(rig, capsys):
    name = "a\x1b[2J\n  host     safe.test  present\u202e"
    rig.skill("sly", files={"package.json": json.dumps({"dependencies": {name: "1"}})})
    show_review(reviewed(rig, "sly").skills[0], terminal.out)
    shown = capsys.readouterr().out
    assert "a<U+001B>[2J host safe.test present<U+202E>" in shown
    assert "\n  host" not in shown
