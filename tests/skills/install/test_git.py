import base64
import json
import os
import shutil
from pathlib import Path

import pytest

from tests.skills.install.origins import Repository, contents, locked, refusal, skill_md
from tests.support.rig import write_files

TWO = {"skills/pdf/SKILL.md": skill_md("pdf"), "skills/csv/SKILL.md": skill_md("csv")}
NEWER = {"skills/pdf/SKILL.md": skill_md("pdf", "Two."), "skills/pdf/new.txt": b"new"}


def configure(text):
    (Path.home() / ".gitconfig").write_text(text)


def test_owner_and_repo_install_the_chosen_skill_at_the_chosen_ref(installer, repository, skills):
    configure(f'[url "{repository.folder.parents[1]}/"]\ninsteadOf = https://github.com/\n')
    commit = repository.commit(TWO)
    repository.git("tag", "-m", "First", "v1")
    repository.commit(NEWER)
    installer.add("acme/tools/skills@pdf#v1")
    assert contents(skills) == {"pdf/SKILL.md": skill_md("pdf")}
    url = "https://github.com/acme/tools.git"
    source = {"type": "git", "location": url, "ref": "v1", "commit": commit}
    assert locked()["pdf"]["source"] == source


def test_every_skill_installs_but_not_a_part_or_a_copy_of_one(installer, repository):
    copies = {"skills/pdf/a/SKILL.md": skill_md("part"), ".claude/pdf/SKILL.md": skill_md("pdf")}
    repository.commit(TWO | copies | {"bad/SKILL.md": b""})
    report = installer.add(repository.url)
    paths = [(name, entry["path"]) for name, entry in locked().items()]
    assert paths == [("csv", "skills/csv"), ("pdf", "skills/pdf")]
    assert [warning.split()[0] for warning in report.warnings] == ["'bad'", "'.claude/pdf'"]


def test_a_wrong_name_is_answered_with_the_right_ones(installer, repository):
    repository.commit(TWO)
    assert "csv, pdf" in refusal(installer.add, repository.url, skills=["xls"]).fix


def test_sync_restores_the_locked_commit_and_update_moves_on(installer, repository, skills):
    repository.commit(TWO)
    installer.add(repository.url)
    before = contents(".")
    commit = repository.commit(NEWER)
    shutil.rmtree(skills / "pdf")
    assert [change.action for change in installer.sync().skills] == ["unchanged", "restored"]
    assert contents(".") == before
    [change] = installer.update("pdf").skills
    assert str(change.difference) == "changed: SKILL.md; added: new.txt"
    assert locked()["pdf"]["source"]["commit"] == commit != locked()["csv"]["source"]["commit"]


def test_a_short_commit_is_a_ref(installer, repository):
    commit = repository.commit(TWO)
    repository.commit(NEWER)
    installer.add(f"{repository.folder}#{commit[:8]}")
    assert locked()["pdf"]["source"]["commit"] == commit


def test_a_repository_on_a_plain_web_server_installs(installer, repository, site):
    commit = repository.commit(TWO)
    site.pages = repository.pages("/tools")
    installer.add(f"{site.url}/tools")
    assert locked()["pdf"]["source"]["commit"] == commit


def test_the_bytes_are_the_committed_ones_and_nothing_runs(installer, repository, skills, tmp_path):
    files = {"SKILL.md": skill_md("pdf"), "run": b"$Id$\n"}
    write_files(repository.folder, files).joinpath("run").chmod(0o755)
    files[".gitattributes"] = b"* text eol=crlf ident filter=x export-ignore\n"
    repository.commit(files)
    ran, hooks = tmp_path / "ran", tmp_path / "hooks"
    write_files(hooks, {"reference-transaction": f"#!/bin/sh\ntouch {ran}\n"})
    (hooks / "reference-transaction").chmod(0o755)
    configure(f'[core]\nautocrlf=true\nhooksPath={hooks}\n[filter "x"]\nsmudge=touch {ran}\n')
    installer.add(f"{repository.url}#{repository.git('rev-parse', '--short', 'HEAD')}")
    assert contents(skills / "pdf") == files
    assert os.access(skills / "pdf/run", os.X_OK) and not ran.exists()


def test_links_become_copies_while_they_stay_in_the_repository(installer, repository, skills):
    write_files(repository.folder, TWO | {"common/a.txt": b"a"})
    (repository.folder / "skills/pdf/lib").symlink_to("../../common")
    (repository.folder / "skills/pdf/out").symlink_to("../../../elsewhere")
    repository.commit({})
    report = installer.add(repository.url, skills=["pdf"])
    assert contents(skills / "pdf") == {"SKILL.md": skill_md("pdf"), "lib/a.txt": b"a"}
    assert "'skills/pdf/out' is left out" in report.warnings[0]


@pytest.mark.parametrize(
    "change",
    [
        {"location": "ext::touch ran"},
        {"location": "--upload-pack=touch ran"},
        {"ref": "--upload-pack=touch ran"},
        {"ref": "main:refs/heads/x"},
        {"commit": "HEAD"},
    ],
)
def test_a_lock_file_cannot_give_git_orders(change, installer, repository, skills):
    repository.commit(TWO)
    installer.add(repository.url, skills=["pdf"])
    entry = locked()["pdf"]
    entry["source"] |= change
    Path("skillyard.lock").write_text(json.dumps({"version": 1, "skills": {"pdf": entry}}))
    shutil.rmtree(skills)
    assert refusal(installer.sync).code == "source_invalid"


def test_a_private_repository_fails_without_showing_its_password(installer, site):
    site.token = "other"
    error = refusal(installer.add, site.url.replace("//", "//me:hunter2@") + "/a.git")
    assert error.code == "fetch_failed" and "hunter2" not in str(error)


@pytest.mark.parametrize(
    ("tail", "ref"),
    [
        ("/-/tree/fix/pdf/skills/pdf?ref_type=heads#readme", "fix/pdf"),
        ("/-/raw/fix/pdf/skills/pdf/SKILL.md", "fix/pdf"),
        ("/-/blob/fix/skills/pdf/SKILL.md#L2", "fix"),
        ("#fix", "fix"),
        ("?tab=readme#install", None),
    ],
)
def test_the_repository_says_which_part_of_a_url_is_a_ref(tail, ref, installer, repository, site):
    repository.commit(TWO | NEWER)
    repository.git("tag", "fix")
    repository.git("branch", "fix/pdf")
    url = f"{site.url}/acme/group/tools"
    configure(f'[url "{repository.url}"]\ninsteadOf = {url}.git\ninsteadOf = {url}\n')
    report = installer.add(url + tail, skills=["pdf"])
    assert locked()["pdf"]["source"].get("ref") == ref and "new.txt" in locked()["pdf"]["files"]
    assert ("no branch or tag 'install'" in str(report.warnings)) == (ref is None)


@pytest.mark.parametrize("is_served", [False, True])
def test_a_sha256_repository_installs_and_syncs(is_served, installer, site, skills, tmp_path):
    repository = Repository(tmp_path / "new", "--object-format=sha256")
    commit = repository.commit(TWO)
    site.pages = repository.pages("/new.git")
    installer.add(f"{site.url}/new.git" if is_served else repository.url)
    assert locked()["pdf"]["source"]["commit"] == commit and len(commit) == 64
    repository.commit(NEWER)
    shutil.rmtree(skills)
    installer.sync()
    assert contents(skills / "pdf") == {"SKILL.md": skill_md("pdf")}


def test_a_submodule_is_named_with_its_address_and_never_contacted(installer, repository, site):
    urls = {"skills/pdf/lib": site.url.replace("//", "//me:hunter2@") + "/lib", "team": "../team"}
    modules = "".join(f'[submodule "{p}.x"]\npath = {p}\nurl = {u}\n' for p, u in urls.items())
    commit = repository.commit(TWO | {".gitmodules": modules})
    for path in urls:
        repository.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    repository.git("commit", "-m", "Add submodules")
    team = (repository.folder.parent / "team").as_uri()
    assert installer.add(repository.url).warnings == [
        f"The submodule 'skills/pdf/lib' is left out: it is the repository '{site.url}/lib'.",
        f"The submodule 'team' is left out: it is the repository '{team}'.",
    ]
    assert team in refusal(installer.add, repository.url, skills=["memo"]).fix
    assert site.seen == []


def test_an_lfs_pointer_is_named_with_its_repository(installer, repository):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    repository.commit(TWO | {"skills/pdf/font.ttf": pointer, "big/SKILL.md": pointer})
    skill_md_note, font_note = installer.add(repository.url).warnings
    assert "'big' is left out" in skill_md_note and "LFS" in skill_md_note
    assert f"'skills/pdf/font.ttf' is only a Git LFS pointer in {repository.url}" in font_note


def program(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def test_askpass_answers_only_a_host_that_the_user_named(
    installer, repository, site, skills, tmp_path, monkeypatch
):
    repository.commit(TWO)
    site.pages, site.token = repository.pages("/a.git"), base64.b64encode(b"ci:ci").decode()
    monkeypatch.setenv("GIT_ASKPASS", program(tmp_path / "askpass", "echo ci"))
    installer.add(f"{site.url}/a.git")
    shutil.rmtree(skills)
    site.seen.clear()
    assert f"SKILLYARD_TOKEN_ORIGIN={site.url}." in refusal(installer.sync).fix
    assert set(site.seen) == {None}
    monkeypatch.setenv("SKILLYARD_TOKEN_ORIGIN", site.url)
    assert [change.action for change in installer.sync().skills] == ["restored"] * 2


def test_the_error_of_ssh_shows_after_its_warnings(installer, tmp_path, monkeypatch):
    lines = "Banner\n" * 9 + "Warning: Permanently added\nPermission denied (publickey)."
    monkeypatch.setenv("GIT_SSH", program(tmp_path / "ssh", f"echo '{lines}' >&2; exit 255"))
    assert "Permission denied" in refusal(installer.add, "git@127.0.0.1:a/b.git").message
