import asyncio
from pathlib import Path

import pytest

from skillyard.packages import python
from skillyard.packages.index import certificate_settings
from skillyard.packages.installer import InstallFailed
from skillyard.packages.interpreters import python_for, python_package
from skillyard.packages.names import parse_package
from tests.packages.registry import serving
from tests.support.rig import write_files


def resolve(name):
    return asyncio.run(python.current().resolve([parse_package(name)]))


def failure(name):
    with pytest.raises(InstallFailed) as raised:
        resolve(name)
    return raised.value


def set_uv(settings):
    write_files(Path.home(), {".config/uv/uv.toml": settings})


def test_the_users_settings_for_uvs_output_lose_no_package(registry):
    registry.wheel("alpha", requires=["beta; os_name == 'posix'"])
    registry.wheel("beta")
    flags = (
        "no-strip-extras",
        "no-strip-markers",
        "generate-hashes",
        "emit-index-url",
        "universal",
    )
    set_uv("[pip]\n" + "".join(f"{flag} = true\n" for flag in flags))
    assert resolve("alpha[more]") == "alpha==1.0\nbeta==1.0\n"
    set_uv("[pip]\nno-emit-package = ['beta']")
    assert "not a name and a version" in failure("alpha").message


def test_a_refused_login_is_not_blamed_on_the_package(registry):
    registry.needs_login = True
    error = failure("alpha")
    assert error.message == "The index refused the login (401 Unauthorized)."
    assert not error.unsatisfiable


def test_a_package_with_only_source_is_called_that(registry):
    registry.sdist("alpha", "")
    assert "published only as source" in failure("alpha").fix


def test_a_later_index_is_used_with_pips_settings_and_explained_with_uvs(registry, monkeypatch):
    registry.wheel("alpha", "2.0")
    with serving() as first:
        first.wheel("alpha", "1.0")
        monkeypatch.setenv("UV_INDEX", first.index)
        assert "only from the first index" in failure("alpha==2.0").fix
        for name in ("UV_INDEX", "UV_DEFAULT_INDEX"):
            monkeypatch.delenv(name)
        monkeypatch.setenv("PIP_INDEX_URL", registry.index)
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", first.index)
        assert (resolve("alpha==2.0"), resolve("alpha")) == ("alpha==2.0\n", "alpha==1.0\n")


def test_the_systems_certificates_are_trusted_unless_the_user_has_chosen(registry):
    assert certificate_settings()["UV_SYSTEM_CERTS"] == "true"
    set_uv("native-tls = false")
    assert certificate_settings() == {}


def test_an_environment_for_a_downloaded_python_is_built_without_running_it(registry, tmp_path):
    registry.wheel("alpha", requires=["beta; python_version == '3.9'"])
    registry.wheel("beta")
    other = python.Python(tmp_path / "absent/python", "3.9.1", tmp_path / "absent")
    lock = asyncio.run(other.resolve([parse_package("alpha")]))
    asyncio.run(other.install(lock, tmp_path))
    modules = tmp_path.glob("lib/python3.9/site-packages/*.py")
    assert sorted(module.name for module in modules) == ["alpha.py", "beta.py"]
    assert (tmp_path / "bin/python").readlink() == other.executable


@pytest.mark.parametrize(
    ("specifier", "package"),
    [
        (">=3.9", "None"),
        (">=3.25,<4", "conda:python=3.25"),
        ("<3.11", "conda:python=3.10"),
        (">=3.9.2,<3.9.6,!=3.9.4", "conda:python>=3.9.2,<=3.9.5,!=3.9.4"),
    ],
)
def test_the_python_nearest_to_ours_is_chosen(specifier, package):
    assert str(python_package(specifier)) == package


@pytest.mark.parametrize("specifier", ["<3", "three", ">=3.25"])
def test_a_python_that_cannot_be_had_is_refused_by_its_specifier(specifier):
    async def install(package):
        raise InstallFailed("There is none.")

    with pytest.raises(InstallFailed, match=f"Python {specifier} is required, and this is 3"):
        asyncio.run(python_for(specifier, install))


def test_only_a_lock_for_any_machine_has_another_platforms_packages(registry):
    registry.wheel("alpha", requires=["beta; os_name == 'nt'"])
    registry.wheel("beta")
    assert resolve("alpha") == "alpha==1.0\n"
    lock = asyncio.run(python.for_any_machine().resolve([parse_package("alpha")]))
    assert lock == "alpha==1.0\nbeta==1.0\n"
