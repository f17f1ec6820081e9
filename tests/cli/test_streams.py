"""Standard streams that are closed, full, broken or endless."""

import os
import shlex
import subprocess

import pytest

from tests.support.model_server import call, say


def shell(rig, line, *arguments, **streams):
    """Run `line`, in which `{}` stands for the command."""
    line = line.format(shlex.join(rig.command(*arguments)))
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE} | streams
    return subprocess.run(["bash", "-c", line], stderr=subprocess.PIPE, text=True, **streams)


@pytest.mark.parametrize(
    ("line", "reason"),
    [("{} >&-", "Bad file descriptor"), ("{} --json >/dev/full", "No space left on device")],
)
def test_output_that_is_lost_is_an_error(rig, line, reason):
    done = shell(rig, line, "config", "get")
    assert done.returncode == 1
    assert done.stderr.startswith(f"error: Cannot write to standard output: {reason}.\n")


def test_a_run_whose_reader_leaves_delivers_its_files_and_says_nothing(rig):
    rig.server.script(call("write_file", path="a.txt", text="hi"), say("Done."))
    reader, writer = os.pipe()
    os.close(reader)
    done = shell(rig, "{}", "run", "Go", "--jsonl", "--out", "out", *rig.flags, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")
    assert (rig.folder / "out/a.txt").read_text() == "hi"


@pytest.mark.parametrize("line", ["{} 2>&- <&-", "{} 2>/dev/full"])
def test_a_run_does_without_stderr(rig, line):
    rig.server.script(call("list_files"), say("Done."))
    done = shell(rig, line, "run", "Go", *rig.flags)
    assert (done.returncode, done.stdout) == (0, "Done.\n")


@pytest.mark.parametrize(
    ("command", "limit"),
    [("run", "input_bytes"), ("chat", "prompt_bytes"), ("memory set a -", "remembered_bytes")],
)
def test_endless_input_is_refused(rig, monkeypatch, command, limit):
    monkeypatch.setenv("SKILLYARD_LIMITS_INPUT_BYTES", "3000000")
    flags = () if "memory" in command else rig.flags
    done = shell(rig, "{} </dev/zero", *command.split(), *flags)
    assert done.returncode == 2 and f"({limit})" in done.stderr
