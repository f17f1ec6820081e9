import asyncio
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from skillyard.core.errors import SkillyardError
from skillyard.packages.environments import PackageRequest, environment_for
from skillyard.packages.names import parse_package
from tests.packages.registry import serving
from tests.support.rig import write_files


def environment(*required, optional=()):
    wanted = [tuple(map(parse_package, names)) for names in (required, optional)]
    request = PackageRequest((wanted[0] + wanted[1])[0].ecosystem, *wanted)
    return asyncio.run(environment_for(request, lambda progress: None))


def failure(*required):
    with pytest.raises(SkillyardError) as raised:
        environment(*required)
    assert raised.value.code == "install_failed"
    return str(raised.value)


def test_recorded_versions_outlive_the_cache(registry, home):
    registry.wheel("alpha", requires=["beta"])
    registry.wheel("beta")
    registry.npm("gamma")
    first = [environment("alpha").versions, environment("npm:gamma").versions]
    assert first == [("alpha==1.0", "beta==1.0"), ("npm:gamma@1.0.0",)]
    registry.wheel("beta", "2.0")
    registry.npm("gamma", "2.0.0")
    shutil.rmtree(home / "cache")
    again = [environment("alpha"), environment("npm:gamma")]
    assert [(each.versions, each.cached) for each in again] == [(each, False) for each in first]
    assert not any("127.0.0.1" in record.read_text() for record in (home / "packages").iterdir())


def test_a_recorded_version_that_is_gone_is_replaced_with_a_warning(registry, home):
    registry.wheel("alpha")
    environment("alpha")
    registry.projects.clear()
    registry.wheel("alpha", "2.0")
    shutil.rmtree(home / "cache")
    again = environment("alpha")
    assert again.versions == ("alpha==2.0",)
    assert "no longer has the versions recorded for alpha" in again.warnings[0]


def test_nothing_of_a_package_runs_on_the_host(registry, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_COMPILE_BYTECODE", "1")
    mark = f"import os; os.mkdir('{tmp_path}/ran')\n"
    registry.sdist("source", mark)
    registry.wheel("hooked", files={"hook.pth": mark, "sitecustomize.py": mark})
    scripts = dict.fromkeys(("preinstall", "install", "postinstall"), f"mkdir {tmp_path}/ran")
    registry.npm("scripted", scripts=scripts)
    assert "no usable wheels" in failure("source")
    assert list(environment("hooked").folder.rglob("hooked.*.pyc"))
    assert environment("npm:scripted").versions == ("npm:scripted@1.0.0",)
    assert not (tmp_path / "ran").exists()


def test_a_dependency_on_a_url_is_refused(registry):
    with serving() as other:
        registry.wheel("alpha", requires=[f"beta @ {other.wheel('beta')}"])
        registry.npm("gamma", dependencies={"delta": other.npm("delta")})
        assert "URL dependenc" in failure("alpha")
        assert "Cannot install npm:gamma" in failure("npm:gamma")
        assert "/files/beta-1.0-py3-none-any.whl" not in other.requests


@pytest.mark.slow
def test_a_dependency_on_a_repository_is_refused(registry, tmp_path):
    prepare = f'"scripts": {{"prepare": "mkdir {tmp_path}/ran"}}'
    write_files(tmp_path, {"package.json": f'{{"name": "delta", "version": "1.0.0", {prepare}}}'})
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@localhost commit -qm a"
    subprocess.run(commit, shell=True, cwd=tmp_path, check=True)
    registry.npm("gamma", dependencies={"delta": f"git+file://{tmp_path}"})
    registry.npm("epsilon")
    assert environment(optional=["npm:gamma", "npm:epsilon"]).versions == ("npm:epsilon@1.0.0",)
    assert not (tmp_path / "ran").exists()


def test_a_package_for_another_platform_is_not_among_the_versions(registry):
    registry.npm("gamma", optionalDependencies={"delta": "1"})
    registry.npm("delta", os=["aix"])
    assert environment("npm:gamma").versions == ("npm:gamma@1.0.0",)


def test_a_project_around_the_cache_cannot_choose_the_index(registry, tmp_path, monkeypatch):
    registry.wheel("alpha")
    registry.npm("gamma")
    monkeypatch.delenv("npm_config_registry")
    write_files(Path.home(), {".npmrc": f"registry={registry.url}"})
    monkeypatch.setenv("SKILLYARD_HOME", str(tmp_path / "inside"))
    monkeypatch.chdir(tmp_path)
    with serving() as other:
        project = {
            "uv.toml": f"[[index]]\nurl = '{other.index}'",
            "pyproject.toml": "[project]\nname = 'p'\nversion = '1'\n"
            f"[tool.uv.workspace]\nmembers = ['**']\n[[tool.uv.index]]\nurl = '{other.index}'",
            ".npmrc": f"registry={other.url}",
            "package.json": '{"workspaces": ["inside/cache/packages/*"]}',
        }
        write_files(tmp_path, project)
        assert environment("alpha").versions == ("alpha==1.0",)
        assert environment("npm:gamma").versions == ("npm:gamma@1.0.0",)
        assert other.requests == []


@pytest.mark.parametrize("place", ["pip.conf", "PIP_INDEX_URL", "uv.toml"])
def test_the_index_is_uvs_or_else_pips(registry, monkeypatch, place):
    registry.wheel("alpha")
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    with serving() as overruled:
        in_file = registry if place == "pip.conf" else overruled
        write_files(Path.home(), {"pip.conf": f"[global]\nindex-url = {in_file.index}"})
        monkeypatch.setenv("PIP_CONFIG_FILE", str(Path.home() / "pip.conf"))
        monkeypatch.setenv("PIP_FIND_LINKS", str(Path.home() / "absent"))
        if place == "PIP_INDEX_URL":
            monkeypatch.setenv(place, registry.index)
        if place == "uv.toml":
            write_files(Path.home(), {".config/uv/uv.toml": f"index-url = '{registry.index}'"})
        assert environment("alpha").versions == ("alpha==1.0",)
        assert overruled.requests == []


def test_what_cannot_be_installed_is_left_out_and_not_asked_for_again(registry):
    for name, version in [("alpha", "1.0"), ("alpha", "2.0"), ("beta", "1.0")]:
        registry.wheel(name, version)
    optional = ["absent", "alpha>=2", "beta"]
    first = environment("alpha<2", optional=optional)
    assert first.versions == ("alpha==1.0", "beta==1.0")
    assert [text.split()[0] for text in first.warnings] == ["absent"]
    assert [(str(old), new.name) for old, new in first.replaced] == [("alpha>=2", "alpha")]
    registry.requests.clear()
    second = environment("alpha<2", optional=optional)
    assert (second.folder, second.warnings, registry.requests) == (first.folder, first.warnings, [])


@pytest.mark.slow
def test_two_ranges_for_one_node_package_both_hold(registry):
    for version in ("1.0.0", "2.0.0", "3.0.0"):
        registry.npm("gamma", version)
    ready = environment("npm:gamma@1 || 2", optional=["npm:gamma@>1", "npm:absent"])
    assert ready.versions == ("npm:gamma@2.0.0",)
    assert [text.split()[0] for text in ready.warnings] == ["npm:absent"]


def test_an_index_that_is_down_is_tried_again_and_its_address_is_not_shown(
    registry, home, monkeypatch
):
    with serving() as stopped:
        address = stopped.url.replace("//", "//me:hunter2@") + "/hunter3"
    for name in ("UV_HTTP_RETRIES", "npm_config_fetch_retries"):
        monkeypatch.setenv(name, "0")
    for name in ("UV_DEFAULT_INDEX", "npm_config_registry"):
        monkeypatch.setenv(name, address)
    said = failure("alpha") + failure("npm:gamma") + environment(optional=["alpha"]).warnings[0]
    assert said.count("Check the network") == 3
    assert not any(secret in said for secret in ("hunter", str(home), os.environ["HOME"]))
    monkeypatch.setenv("UV_DEFAULT_INDEX", registry.index)
    registry.wheel("alpha")
    assert environment(optional=["alpha"]).versions == ("alpha==1.0",)
