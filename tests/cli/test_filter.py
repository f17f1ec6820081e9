"""`exec` in a pipe, and the same through the library."""

import errno
import io
import json
import os
import random
import select
import signal
import subprocess
from contextlib import contextmanager
from subprocess import PIPE

import pytest

from tests.cli.screen import Screen
from tests.support.backends import LINUX_BACKENDS
from tests.support.waiting import eventually


@pytest.fixture
def tool(rig):
    rig.skill("tool")
    return ["exec", "tool", "--skills-dir", rig.skills]


@contextmanager
def started(command, **streams):
    pipes = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE} | streams
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("backend", LINUX_BACKENDS)
def test_noise_passes_through_unchanged(rig, tool, backend):
    noise = random.Random(0).randbytes(20 << 20)
    line = r"cat; printf '\377\033[0m\r' >&2"
    command = rig.command(*tool, "--sandbox", backend, "--shell", line)
    done = subprocess.run(command, input=noise, capture_output=True, timeout=120)
    assert (done.returncode, done.stdout == noise) == (0, True)
    assert done.stderr.endswith(b"\xff\x1b[0m\r")
    with rig.yard() as yard:
        stored = yard.runs.result(yard.runs.list()[0].run_id).stdout
        assert len(stored.encode()) <= yard.settings.limits.shown_bytes


def test_each_line_is_answered_at_once_with_no_secret_in_it(rig, tool, monkeypatch):
    monkeypatch.setenv("TOKEN", "c4nary-0123456789")
    with started(rig.command(*tool, "--secret", "TOKEN", "--", "cat")) as process:
        process.stdin.write(b"one\nc4nary-01")
        assert process.stdout.readline() == b"one\n"
        assert process.communicate(b"23456789 c4n", 60)[0] == b"[redacted TOKEN] c4n"


def test_input_that_stays_open_does_not_hold_up_the_end(rig, tool):
    with started(rig.command(*tool, "--shell", "echo hi; exit 7")) as process:
        assert (process.wait(60), process.stdout.read()) == (7, b"hi\n")


def test_a_reader_that_leaves_ends_it_quietly(rig, tool):
    with open("/dev/zero") as endless, started(rig.command(*tool, "--", "yes"), stdin=endless) as p:
        assert p.stdout.readline() == b"y\n"
        p.stdout.close()
        assert p.wait(60) == 141
        assert b"error" not in p.stderr.read()
    with rig.yard() as yard:
        assert yard.runs.result(yard.runs.list()[0].run_id).error.code == "output_closed"


def test_ctrl_c_works_while_the_reader_stalls_and_no_retry_goes_without_the_input(rig, tool):
    reader, writer = os.pipe()
    with started(rig.command(*tool, "--", "yes"), stdout=writer, stderr=writer) as process:
        eventually(lambda: not select.select([], [writer], [], 0)[1])
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    os.close(reader)
    os.close(writer)
    with rig.yard() as yard:
        run_id = yard.runs.list()[0].run_id
        advice = rig.cli("runs", "resume", run_id).stderr
        assert "input was not stored" in advice and "--retry" not in advice
        assert yard.runs.resolve(run_id, "retry").error.code == "stdin_not_stored"


def test_json_takes_input_too_unless_told_not_to(rig, tool):
    for flags, expected in (([], "data"), (["--no-stdin"], "")):
        done = rig.cli(*tool, "--json", *flags, "--", "cat", stdin="data")
        assert json.loads(done.stdout)["stdout"] == expected


def test_a_terminal_is_neither_read_nor_driven(rig, tool):
    with Screen(rig.command(*tool, "--shell", r"cat; printf 'a\033[2Jb\n'")) as screen:
        assert screen.finish() == 0
    assert "ab\r\n" in screen.raw


def test_the_library_takes_and_gives_bytes(rig, tool):
    out, err = io.BytesIO(), io.BytesIO()
    with rig.yard() as yard:
        assert yard.exec("tool", ["sort"], stdin="é\n").stdout == "é\n"
        result = yard.exec(
            "tool", "cat; echo no >&2; exit 3", stdin=b"\xff", stdout=out, stderr=err
        )
        assert (result.exit_code, out.getvalue(), err.getvalue()) == (3, b"\xff", b"no\n")
        with pytest.raises(TypeError, match="stdout must be a binary file"):
            yard.exec("tool", ["true"], stdout=io.StringIO())


class Faulty(io.RawIOBase):
    def read(self, _):
        raise OSError(errno.EIO, "Bad disk")

    write = read


@pytest.mark.parametrize(("name", "code"), [("stdin", "input_failed"), ("stdout", "output_failed")])
def test_a_file_that_fails_stops_the_command(rig, tool, name, code):
    with rig.yard() as yard:
        result = yard.exec("tool", "echo a; cat; sleep 60; touch late", **{name: Faulty()})
    assert (result.error.code, result.artifacts) == (code, [])
    assert "Bad disk" in result.error.message
