"""Keeps every test away from the user's own files, settings and keys."""

import gc
import os
import signal
from contextlib import closing

import pytest
from hypothesis import settings

from skillyard.core.paths import cache_dir
from skillyard.sandbox import select
from skillyard.sandbox.backends import landlock
from tests.support.backends import LINUX_BACKENDS, NO_NAMESPACES, SET_UPS
from tests.support.model_server import ModelServer
from tests.support.rig import Rig
from tests.support.served import Served

REAL_MODELS = cache_dir() / "models"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would each program that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    text = "Give every test an empty cluster in place of SQLite and a blob folder."
    parser.addoption("--cluster", action="store_true", help=text)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Many tests wait for a process, which leaves a core to another."""
    return os.cpu_count() + 2


def pytest_collection_modifyitems(config, items):
    if config.getoption("cluster"):
        items[:] = [item for item in items if not item.get_closest_marker("embedded")]


def pytest_collection_finish():
    """Keep the collector from searching every module and test, again and again."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


@pytest.fixture(scope="session")
def servers():
    from tests.support.cluster import Servers

    with Servers() as running:
        yield running


@pytest.fixture(autouse=True)
def home(request, tmp_path_factory, monkeypatch):
    """An empty SKILLYARD_HOME, beside an empty home folder."""
    for name in os.environ:
        if name.startswith(("SKILLYARD_", "XDG_", "AWS_", "TEMPORAL_", "PG")) or name.endswith(
            ("_API_KEY", "_BASE_URL")
        ):
            monkeypatch.delenv(name)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # it doubles each command's start
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("SKILLYARD_HOME", str(folder))
    if not request.node.get_closest_marker("packaging"):  # pip's settings are in the real one
        monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("user")))
        for name in ("UV_OFFLINE", "npm_config_offline"):  # a command's imports may cause installs
            monkeypatch.setenv(name, "true")
    if request.node.get_closest_marker("real_model"):
        REAL_MODELS.mkdir(parents=True, exist_ok=True)
        (folder / "cache").mkdir()
        (folder / "cache" / "models").symlink_to(REAL_MODELS)
    if (is_marked := request.node.get_closest_marker("cluster")) or request.config.option.cluster:
        for name, value in request.getfixturevalue("servers").new_cluster().items():
            if is_marked or name != "SKILLYARD_TEMPORAL":
                monkeypatch.setenv(name, value)
    return folder


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ModelServer() as server:
        yield Rig(tmp_path, server)


@pytest.fixture
def served(rig):
    """A server, to `start` once the test has its skills. It must log no bug."""
    with closing(Served(rig)) as server:
        yield server
    assert "Traceback" not in server.log, server.log


@pytest.fixture(params=LINUX_BACKENDS)
def each_backend(request, rig):
    """Runs a test's rig under each sandbox."""
    rig.settings["sandbox"] = request.param
    return request.param


@pytest.fixture(params=SET_UPS)
def each_set_up(request, rig, monkeypatch):
    """The same, and in this process also under Landlock with no namespaces."""
    rig.settings["sandbox"] = request.param
    if request.param == NO_NAMESPACES:
        rig.settings["sandbox"] = "landlock"
        monkeypatch.setattr(select, "_verdicts", {})
        monkeypatch.setitem(select.BACKENDS["linux"], "landlock", lambda: landlock.find()[1:])
    return request.param


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs all that the tests need, so a skip there is a hole in the checks."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"Skipped in CI: {report.longrepr}"
    return report
