import json
import shutil
from pathlib import Path
from urllib.parse import quote

import pytest

from skillyard.api.installer import Installer
from skillyard.core.limits import Limits
from skillyard.core.settings import Settings
from tests.skills.install.origins import (
    INDEX,
    WebServer,
    contents,
    refusal,
    skill_md,
    tarred,
    zipped,
)

PDF, CSV = skill_md("pdf"), skill_md("csv")


@pytest.fixture
def private(site, monkeypatch):
    monkeypatch.setenv("SKILLYARD_TOKEN", "hunter2")
    monkeypatch.setenv("SKILLYARD_TOKEN_ORIGIN", site.url)
    site.token, site.pages["/pdf"] = "hunter2", PDF
    site.publish(("pdf", "skill-md", "/pdf", PDF))
    return site


def test_a_site_gives_single_files_and_archives(installer, site, skills):
    archive = tarred({"SKILL.md": CSV, "a.py": b"1"})
    site.pages = {"/.well-known/agent-skills/pdf/SKILL.md": PDF, "/csv": archive}
    site.publish(
        ("pdf", "skill-md", "pdf/SKILL.md", PDF),
        ("csv", "archive", "/csv", archive),
        ("odd", "future", "/odd", b""),
    )
    assert "'odd' is left out" in installer.add(site.url).warnings[0]
    assert contents(skills) == {"pdf/SKILL.md": PDF, "csv/SKILL.md": CSV, "csv/a.py": b"1"}


def test_a_file_that_is_not_as_the_index_says_is_refused(installer, site):
    site.pages["/pdf"] = CSV
    site.publish(("pdf", "skill-md", "/pdf", PDF))
    assert refusal(installer.add, site.url).code == "digest_mismatch"
    assert contents(".") == {}


def test_a_url_without_a_digest_is_refused(installer, site):
    site.pages[INDEX] = b'{"skills": [{"name": "pdf", "type": "skill-md", "url": "/pdf"}]}'
    assert refusal(installer.add, site.url).code == "index_invalid"


def older_index(site, files):
    listed = [{"name": "pdf", "description": "PDFs.", "files": list(files)}]
    site.pages["/.well-known/skills/index.json"] = json.dumps({"skills": listed}).encode()
    site.pages |= {quote(f"/.well-known/skills/pdf/{path}"): files[path] for path in files}


@pytest.mark.parametrize("tail", ["", "/?utm_source=x#top", "/.well-known/skills/pdf/SKILL.md"])
def test_the_older_index_is_pinned_by_what_arrived(tail, installer, site, skills):
    site.pages[INDEX] = b"<html>This site answers every path.</html>"
    older_index(site, files := {"SKILL.md": PDF, "a b/c#.py": b"1"})
    installer.add(site.url.removeprefix("http://") + tail)
    shutil.rmtree(skills)
    installer.sync()
    assert contents(skills / "pdf") == files
    older_index(site, files | {"a b/c#.py": b"2"})
    shutil.rmtree(skills)
    assert refusal(installer.sync).code == "digest_mismatch"


@pytest.mark.parametrize("path", ["../x", "/x", "http://127.0.0.1/x"])
def test_the_older_index_names_no_file_outside_its_skill(path, installer, site):
    older_index(site, {"SKILL.md": PDF, path: b""})
    assert refusal(installer.add, site.url).code == "source_unsafe"


@pytest.mark.parametrize("path", ["/pdf/SKILL.md", "/pdf.md", "/a/b/-/raw/main/pdf/SKILL.md"])
def test_a_skill_md_by_itself_installs_with_a_warning(path, installer, site, skills):
    site.pages[path] = PDF
    assert "is one file" in installer.add(f"{site.url}{path}?plain=1").warnings[0]
    shutil.rmtree(skills)
    installer.sync()
    assert contents(skills) == {"pdf/SKILL.md": PDF}


def test_a_page_that_shows_a_skill_md_is_not_taken_for_it(installer, site):
    site.pages["/SKILL.md"] = b"<html>" + PDF
    assert "not of a page" in refusal(installer.add, f"{site.url}/SKILL.md").fix


def test_sync_fails_when_a_download_has_changed(installer, site, skills):
    site.pages["/a.zip"] = zipped({"SKILL.md": PDF})
    installer.add(site.url.replace("//", "//me:hunter2@") + "/a.zip?token=hunter2")
    assert "hunter2" not in Path("skillyard.lock").read_text()
    site.pages["/a.zip"] = zipped({"SKILL.md": PDF, "new.sh": b""})
    shutil.rmtree(skills)
    error = refusal(installer.sync, force=True)
    assert error.code == "digest_mismatch" and "added: new.sh" in error.message
    assert contents(skills) == {}


def test_a_download_stops_at_the_limit(site):
    site.pages["/a.zip"] = bytes(2000)
    installer = Installer(Settings(limits=Limits(archive_bytes=1000)))
    assert "archive_bytes" in refusal(installer.add, f"{site.url}/a.zip").fix


def test_a_redirect_loop_ends(installer, site):
    site.pages["/a.zip"] = "/a.zip"
    assert "too many" in refusal(installer.add, f"{site.url}/a.zip").message


def test_the_token_follows_nothing_to_another_origin(installer, private):
    with WebServer() as other:
        other.pages = {"/pdf": PDF, "/csv": CSV}
        private.pages["/pdf"] = f"{other.url}/pdf"
        private.publish(
            ("pdf", "skill-md", "/pdf", PDF), ("csv", "skill-md", f"{other.url}/csv", CSV)
        )
        installer.add(private.url)
    assert (private.seen, other.seen) == (["Bearer hunter2"] * 2, [None, None])
    assert "hunter2" not in Path("skillyard.lock").read_text()


def test_a_site_gets_the_token_only_once_named(installer, private, skills, monkeypatch):
    installer.add(private.url)
    shutil.rmtree(skills)
    private.seen.clear()
    monkeypatch.delenv("SKILLYARD_TOKEN_ORIGIN")
    assert f"SKILLYARD_TOKEN_ORIGIN={private.url}" in refusal(installer.sync).fix
    assert refusal(installer.add, private.url).code == "fetch_denied"
    assert set(private.seen) == {None}
    monkeypatch.setenv("SKILLYARD_TOKEN_ORIGIN", private.url)
    installer.sync()
    assert contents(skills) == {"pdf/SKILL.md": PDF}


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize("path", ["/download", "/download?id=7"])
def test_an_archive_is_told_by_its_bytes(pack, path, installer, site, skills):
    site.pages["/download"] = pack({"SKILL.md": PDF})
    assert installer.add(site.url + path).skills[0].source.location == site.url + path
    shutil.rmtree(skills)
    installer.sync()
    assert contents(skills) == {"pdf/SKILL.md": PDF}


def test_a_url_with_no_skills_says_what_was_tried(installer, site):
    site.pages["/page"] = b"<html>"
    message = refusal(installer.add, f"{site.url}/page").message
    assert message.startswith(f"Found no skills at {site.url}/page. Tried as a site")
    assert "As an archive: It is not a zip or a tar. As a repository" in message


def test_update_goes_on_past_a_skill_that_a_site_dropped(installer, site, skills):
    site.pages = {"/pdf": PDF, "/csv": CSV, "/new": (new := skill_md("pdf", "Two."))}
    site.publish(("pdf", "skill-md", "/pdf", PDF), ("csv", "skill-md", "/csv", CSV))
    installer.add(site.url)
    site.publish(("pdf", "skill-md", "/new", new))
    assert "`skillyard remove csv`" in installer.update().warnings[0]
    assert contents(skills) == {"pdf/SKILL.md": new, "csv/SKILL.md": CSV}
