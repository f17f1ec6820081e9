"""What an install must not take along, lose, give away or wait for."""

import json
import os
import socket
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from skillyard import Skillyard
from skillyard.api.installer import Installer
from skillyard.core.fs.tree import is_dotenv
from skillyard.core.limits import Limits
from skillyard.core.settings import Settings
from skillyard.skills.snapshot import Snapshot, sha256_of
from tests.skills.install.origins import contents, locked, refusal, skill_md, zipped
from tests.support.rig import write_files

PDF = skill_md("pdf")
WITH_KEYS = {"SKILL.md": PDF, ".env": b"KEY", "a/prod.env": b"KEY", ".env.example": b""}


@pytest.fixture
def source(tmp_path):
    return write_files(tmp_path / "pdf", {"SKILL.md": PDF, "scripts/x.py": "1"})


def test_which_names_are_env_files():
    secret = [".env", ".ENV", ".env.local", ".env-prod", ".envrc", "prod.env", "db.env.bak"]
    plain = [".env.example", ".env.local.sample", "example.env", "env", "vite.env.ts", ".envoy"]
    assert list(filter(is_dotenv, [*secret, *plain])) == secret


@pytest.mark.parametrize("kind", ["folder", "zip", "git"])
def test_add_leaves_env_files_out(kind, installer, repository, skills, tmp_path):
    (repository.folder / "notes.txt").symlink_to(".env")
    repository.commit(WITH_KEYS)
    (tmp_path / "a.zip").write_bytes(zipped(WITH_KEYS))
    sources = {"folder": repository.folder, "zip": tmp_path / "a.zip", "git": repository.url}
    assert "'.env' is left out" in str(installer.add(sources[kind]).warnings)
    assert contents(skills / "pdf") == {"SKILL.md": PDF, ".env.example": b""}


def test_pack_leaves_env_files_out(source):
    packed = Skillyard().skills.pack(write_files(source, WITH_KEYS))
    assert packed.files == [".env.example", "SKILL.md", "scripts/x.py"]


def test_a_lock_that_lists_an_env_file_still_verifies(installer, source, skills):
    installer.add(source)
    write_files(skills / "pdf", {".env": b"KEY"})
    entry = locked()["pdf"]
    entry["files"][".env"] = sha256_of(b"KEY")
    entry["digest"] = Snapshot(entry["files"]).digest
    Path("skillyard.lock").write_text(json.dumps({"version": 1, "skills": {"pdf": entry}}))
    assert installer.sync().skills[0].action == "unchanged"
    shown = Skillyard().skills.show("pdf")
    assert shown.files == ["SKILL.md", "scripts/x.py"] and "differs" not in str(shown.warnings)


@pytest.mark.parametrize("mine", [".env", "scripts/.git/HEAD", "node_modules/a.js", "v/pyvenv.cfg"])
def test_what_the_user_keeps_in_a_skill_outlasts_every_command(mine, installer, source, skills):
    installer.add(source)
    write_files(skills / "pdf", {mine: "MINE", "scripts/__pycache__/x.pyc": ""})
    write_files(source, {"scripts/x.py": "2"})
    assert installer.update().skills[0].action == "updated"
    write_files(skills / "pdf", {"scripts/x.py": "3"})
    installer.sync(force=True)
    assert mine.split("/")[0] in refusal(installer.remove, "pdf").message
    assert contents(skills / "pdf") == {"SKILL.md": PDF, "scripts/x.py": b"2", mine: b"MINE"}
    installer.remove("pdf", force=True)
    assert contents(skills) == {}


def test_an_update_does_not_replace_the_users_link(installer, source, skills, tmp_path):
    installer.add(source)
    (skills / "pdf/data").symlink_to(tmp_path)
    write_files(source, {"data/a.txt": ""})
    assert "data" in refusal(installer.update).message
    assert (skills / "pdf/data").is_symlink()


def test_pack_replaces_only_its_own_zip(source):
    pack = Skillyard().skills.pack
    assert pack(source) == pack(source)
    with zipfile.ZipFile("pdf.zip", "a") as archive:
        archive.writestr("pdf/photo.txt", "the only copy")
    assert refusal(pack, source).code == "out_exists"
    assert "pdf/photo.txt" in zipfile.ZipFile("pdf.zip").namelist()


def test_installs_side_by_side_lose_nothing(installer, tmp_path):
    names = [f"s{number}" for number in range(8)]
    sources = [write_files(tmp_path / name, {"SKILL.md": skill_md(name)}) for name in names]

    def add(source):
        installer.add(source)
        return source.name in [each.name for each in Skillyard().skills.list().skills]

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(add, sources))
    assert list(locked()) == names


@pytest.fixture
def trickle():
    """A server that never finishes its first header."""
    done = threading.Event()

    def serve():
        with suppress(OSError), server.accept()[0] as client:
            client.sendall(b"HTTP/1.1 200 OK\r\nX: ")
            while not done.wait(0.05):
                client.sendall(b"x")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{server.getsockname()[1]}"
        done.set()


@pytest.mark.parametrize("path", ["/a.zip", "/a/b.git", ""])
def test_run_seconds_bounds_a_download(path, trickle):
    installer = Installer(Settings(limits=Limits(run_seconds=0.5)))
    assert refusal(installer.add, trickle + path).details == {"reason": "run_seconds"}


def test_clone_bytes_bounds_a_repository(repository):
    repository.commit({"pdf/SKILL.md": PDF, "other.bin": os.urandom(200_000)})
    installer = Installer(Settings(limits=Limits(clone_bytes=100_000)))
    assert refusal(installer.add, repository.url).details == {"reason": "clone_bytes"}


def test_git_sends_a_header_only_to_the_url_that_it_is_set_for(installer, site):
    site.token, config = "unknown", Path.home() / ".gitconfig"
    config.write_text("[http]\nextraHeader = Authorization: Bearer any\n")
    refusal(installer.add, f"{site.url}/a/b.git")
    assert set(site.seen) == {None}
    config.write_text(f'[http "{site.url}"]\nextraHeader = Authorization: Bearer own\n')
    refusal(installer.add, f"{site.url}/a/b.git")
    assert site.seen[-1] == "Bearer own"
