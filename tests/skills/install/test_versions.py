"""The versions that the lock file records, against an index on loopback."""

import shutil
import socket
from pathlib import Path

import pytest

from skillyard.api.installer import Installer
from skillyard.core.limits import Limits
from skillyard.core.settings import Settings
from tests.packages.registry import configured
from tests.skills.install.origins import locked
from tests.support.rig import write_files, write_skill


@pytest.fixture
def registry(monkeypatch):
    with configured(monkeypatch) as served:
        served.wheel("alpha", requires=["beta"])
        served.wheel("beta")
        yield served


@pytest.fixture
def source(project):
    files = {"requirements.txt": "alpha\n", "a.py": "import only_a_guess\n"}
    return write_skill(project / "vendor", "pdf", files=files)


def test_versions_are_kept_until_the_skill_asks_for_other_packages(installer, registry, source):
    assert installer.add(source).warnings == []
    assert locked()["pdf"]["versions"] == ["alpha==1.0", "beta==1.0"]
    assert "127.0.0.1" not in Path("skillyard.lock").read_text()
    assert not any("guess" in path for path in registry.requests)
    registry.wheel("beta", "2.0")
    registry.requests.clear()
    write_files(source, {"notes.md": "new"})
    installer.update()
    assert locked()["pdf"]["versions"] == ["alpha==1.0", "beta==1.0"] and not registry.requests
    write_files(source, {"requirements.txt": "alpha\nabsent\n"})
    [warning] = installer.update().warnings
    assert "no version of absent for 'pdf'" in warning
    assert locked()["pdf"]["versions"] == ["alpha==1.0", "beta==2.0"]


def test_an_index_that_does_not_answer_costs_only_the_versions(registry, source, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent, monkeypatch.context() as patch:
        patch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{silent.getsockname()[1]}/simple")
        report = Installer(Settings(limits=Limits(resolve_seconds=0.1))).add(source)
    assert report.skills[0].action == "installed" and "resolve_seconds" in report.warnings[0]
    assert "versions" not in locked()["pdf"]
    Installer(Settings()).update()
    assert locked()["pdf"]["versions"] == ["alpha==1.0", "beta==1.0"]


def test_after_sync_a_command_gets_the_locked_versions(rig, installer, registry):
    installer.add(rig.skill("pdf", files={"requirements.txt": "alpha\n"}))
    registry.wheel("beta", "2.0")
    shutil.rmtree(".agents")
    installer.sync()
    rig.settings["skill_dirs"] = [rig.folder / ".agents/skills"]
    with rig.yard() as yard:
        done = yard.exec("pdf", "python -c 'import beta; print(beta.VERSION)'")
    assert done.stdout == "1.0\n"
