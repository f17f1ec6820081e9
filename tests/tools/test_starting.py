"""Whatever fails or waits before a command starts leaves no doubt about it."""

import errno
import os
import shutil
import signal
import socket
import subprocess

import pytest

from skillyard import SkillyardError
from skillyard.sandbox.launch import Launch
from tests.packages.registry import configured
from tests.support.model_server import say
from tests.support.rig import bash, delivered


@pytest.fixture
def silent_index(monkeypatch):
    """A package index that never answers."""
    with configured(monkeypatch), socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{listener.getsockname()[1]}/")
        yield listener


def test_run_seconds_bounds_an_install_with_no_model(rig, silent_index):
    rig.skill("tool")
    with rig.yard(packages=["slow"], limits={"run_seconds": 0.3}) as yard:
        result = yard.exec("tool", "true")
    assert (result.error.code, result.error.reason) == ("limit", "run_seconds")
    assert not any("unknown" in warning for warning in result.warnings)


def test_ctrl_c_ends_an_install_and_the_command_has_not_begun(rig, silent_index):
    rig.server.script(bash("true"))
    command = rig.command("run", "Go.", *rig.flags, "--with", "slow")
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process, silent_index.accept()[0]:
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    with rig.yard() as yard:
        events = yard.runs.events(yard.runs.list()[0].run_id)
    assert [e.data.key for e in events if e.type == "effect.prepared"] == ["1"]


@pytest.mark.parametrize("writer", [(shutil, "copyfile"), (os, "symlink")])
def test_a_full_disk_before_a_command_loses_nothing(rig, monkeypatch, tmp_path, writer):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def fill_the_disk(_request):
        filling.setattr(*writer, full)
        return bash("echo ran > a")

    with monkeypatch.context() as filling, pytest.raises(SkillyardError) as raised:
        rig.run(fill_the_disk)
    assert raised.value.code == "disk_full"
    rig.server.script(say("Done."))
    with rig.yard() as yard:
        result = yard.runs.resume(yard.runs.list()[0].run_id)
    assert delivered(result) == {"a": "ran\n"}


def test_a_sandbox_that_cannot_be_set_up_leaves_no_doubt(rig, monkeypatch):
    rig.skill("tool")
    with rig.yard() as yard:
        yard.exec("tool", "true")
        monkeypatch.setattr(Launch, "server_argv", lambda _: ["/bin/false"])
        result = yard.exec("tool", "true")
    assert result.error.code == "sandbox_failed"
    assert not any("unknown" in warning for warning in result.warnings)
