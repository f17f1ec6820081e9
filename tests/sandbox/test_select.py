"""Choosing a backend."""

import asyncio
import os
import shutil
import time

import pytest

from skillyard.core.errors import SkillyardError
from skillyard.sandbox import launch, select
from skillyard.sandbox.intercept.notifier import SystemCall
from skillyard.sandbox.supervisor import restrict
from tests.support.backends import LINUX_BACKENDS

BWRAP = shutil.which("bwrap")


@pytest.fixture(autouse=True)
def new_process(monkeypatch):
    monkeypatch.setattr(select, "_verdicts", {})


@pytest.fixture
def no_landlock(monkeypatch):
    def refuse():
        raise OSError(38, "Function not implemented")

    monkeypatch.setattr(restrict, "landlock_abi", refuse)


@pytest.fixture
def no_namespaces(monkeypatch):
    """The server's `unshare` fails, as it does under Docker's default profile."""
    refused = "from supervisor import namespaces; namespaces.NEWUSER = -1; from supervisor.main"
    monkeypatch.setattr(launch, "_START", launch._START.replace("from supervisor.main", refused))


@pytest.fixture
def fake_bwrap(tmp_path, monkeypatch):
    def install(script):
        program = tmp_path / "bwrap"
        program.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo 0.12.0 && exit\n{script}\n')
        program.chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    return install


def choose(name):
    return asyncio.run(select.select_sandbox(name))


def refusal(name):
    with pytest.raises(SkillyardError) as raised:
        choose(name)
    return raised.value


@pytest.mark.parametrize("name", LINUX_BACKENDS)
def test_a_backend_is_checked_once(name):
    assert choose(name).name == name
    assert choose(name) is choose(name)


@pytest.mark.parametrize("name", LINUX_BACKENDS[:1])
def test_auto_prefers_bubblewrap(name):
    assert choose("auto").name == name


@pytest.mark.parametrize("name", LINUX_BACKENDS[1:])
def test_auto_falls_back_to_landlock(name, fake_bwrap):
    fake_bwrap("exit 1")
    assert choose("auto").name == name


@pytest.mark.usefixtures("no_landlock", "fake_bwrap")
def test_auto_never_picks_none_and_says_why_each_failed():
    error = refusal("auto")
    assert error.code == "sandbox_unavailable"
    assert error.message == (
        "Commands cannot be sandboxed here (bubblewrap: bwrap is not installed; "
        "landlock: the kernel does not offer it: Function not implemented)."
    )
    assert "apt install bubblewrap" in error.fix
    assert "--sandbox none" in error.fix


def test_a_bubblewrap_that_cannot_start_is_quoted(fake_bwrap):
    fake_bwrap("echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    assert "bubblewrap: bwrap: setting up uid map: Permission" in refusal("bubblewrap").message


def test_a_backend_that_runs_commands_without_confining_them_is_refused(fake_bwrap):
    fake_bwrap('until [ "$1" = -- ]; do shift; done; shift; exec "$@"')
    assert "reached a file that it was not given" in refusal("bubblewrap").message


def test_seatbelt_is_refused_on_linux():
    assert str(refusal("seatbelt")) == (
        "The sandbox 'seatbelt' does not exist on Linux. Choose one of: auto, bubblewrap, landlock."
    )


@pytest.mark.usefixtures("no_landlock", "fake_bwrap")
def test_a_diagnosis_gives_each_backend_its_own_fix():
    bubblewrap, landlock = asyncio.run(select.diagnose())
    assert (bubblewrap.backend, bubblewrap.works) == ("bubblewrap", False)
    assert "sudo apt install bubblewrap" in bubblewrap.fix
    assert (landlock.backend, landlock.works) == ("landlock", False)
    assert "Linux 5.13" in landlock.fix


@pytest.mark.parametrize("name", LINUX_BACKENDS)
def test_a_backend_that_works_needs_no_fix(name):
    found = {each.backend: (each.works, each.fix) for each in asyncio.run(select.diagnose())}
    assert found[name] == (True, "")


@pytest.mark.parametrize("name", LINUX_BACKENDS[1:])
def test_landlock_does_without_namespaces_where_they_are_refused_and_says_so(name, no_namespaces):
    assert not choose(name).namespaces
    found = asyncio.run(select.diagnose())[1]
    assert found.works and "LibreOffice do not work" in found.detail and found.fix


@pytest.mark.parametrize("name", LINUX_BACKENDS[1:])
@pytest.mark.usefixtures("no_namespaces")
def test_landlock_does_without_confining_modes_where_it_cannot_read_a_call(name, monkeypatch):
    monkeypatch.setattr(SystemCall, "read", lambda *_: b"")
    assert not choose(name).confines_modes


def test_a_misspelled_name_is_bad_input():
    error = refusal("landlok")
    assert (error.code, error.bad_input) == ("sandbox_not_found", True)
    assert error.fix.startswith("Did you mean 'landlock'?")


@pytest.mark.parametrize("name", LINUX_BACKENDS)
def test_a_pass_spares_later_processes_the_check_for_an_hour_but_not_the_doctor(
    name, home, monkeypatch
):
    async def leaks(sandbox):
        return "it leaks"

    choose(name)
    monkeypatch.setattr(select, "_canary_fault", leaks)
    select._verdicts.clear()
    assert choose(name).name == name

    select._verdicts.clear()
    os.utime(record := home / f"cache/{name}.passed", (0, time.time() - 3601))
    assert "it leaks" in refusal(name).message

    select._verdicts.clear()
    record.touch()
    assert not any(each.works for each in asyncio.run(select.diagnose()))
    select._verdicts.clear()
    assert "it leaks" in refusal(name).message


def test_a_bubblewrap_that_is_replaced_is_checked_again(fake_bwrap):
    fake_bwrap(f'exec {BWRAP} "$@"')
    assert choose("bubblewrap").name == "bubblewrap"
    select._verdicts.clear()
    fake_bwrap("echo broken >&2; exit 1")
    assert "broken" in refusal("bubblewrap").message
