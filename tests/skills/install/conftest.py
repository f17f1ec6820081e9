import pytest

from skillyard.api.installer import Installer
from skillyard.core.settings import Settings
from tests.skills.install.origins import Repository, WebServer


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project" / ".git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "project"


@pytest.fixture
def skills(project):
    return project / ".agents" / "skills"


@pytest.fixture
def installer():
    return Installer(Settings())


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "hub" / "acme" / "tools.git")


@pytest.fixture
def site():
    with WebServer() as server:
        yield server
