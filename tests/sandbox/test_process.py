"""What the host does about a command that cannot be run, or a supervisor that goes quiet."""

import asyncio
import os
import select
import signal
import subprocess
from functools import partial

import pytest

from skillyard.core.errors import SkillyardError
from skillyard.sandbox import process
from skillyard.sandbox.launch import Launch
from skillyard.sandbox.policy import Live
from skillyard.sandbox.supervisor import descendants
from tests.support.boxes import Box, printed, wait_until


@pytest.mark.parametrize(
    ("argv", "environment"),
    [((), {}), (("echo", "a\0b"), {}), (("echo", "\ud800"), {}), (("true",), {"A=B": ""})],
)
def test_a_command_that_no_process_could_have_is_bad_input(tmp_path, argv, environment):
    with pytest.raises(SkillyardError) as raised:
        Box("none", tmp_path).run(*argv, environment=environment)
    assert (raised.value.code, raised.value.bad_input) == ("command_invalid", True)


def test_a_command_too_long_for_the_kernel_fails_as_in_a_shell(tmp_path):
    outcome = Box("none", tmp_path).run("echo", "x" * (4 << 20))
    assert (outcome.exit_code, outcome.stderr.head) == (126, b"echo: Argument list too long\n")


@pytest.mark.parametrize("line", ["true", "printf ! >&0"], ids=["at once", "once set up"])
def test_a_silent_supervisor_is_given_up_on(tmp_path, monkeypatch, line):
    monkeypatch.setattr(process, "PATIENCE_S", 0.01)
    monkeypatch.setattr(
        Launch, "server_argv", lambda _: ["/bin/sh", "-c", f"{line}; exec sleep 50"]
    )
    with pytest.raises(SkillyardError, match="stopped answering"):
        Box("none", tmp_path).run("true", timeout_s=0.01)


def test_an_idle_supervisor_that_was_killed_is_replaced(tmp_path):
    box = Box("none", tmp_path)

    async def main():
        async with box.sandbox.open(policy := box.policy()) as sandbox:
            ask = partial(sandbox.run, ["sh", "-c", "echo $PPID"], policy, Live())
            os.kill(first := int(printed(await ask())), signal.SIGKILL)
            wait_until(lambda: select.select([*sandbox._idle.values()], [], [], 0)[0])
            assert int(printed(await ask())) != first

    asyncio.run(main())


def test_a_command_leaves_no_descriptor_open(tmp_path):
    box = Box("none", tmp_path)
    before = set(os.listdir("/proc/self/fd"))
    printed(box.run("true"))
    assert set(os.listdir("/proc/self/fd")) <= before


@pytest.mark.parametrize("listed", [descendants.KERNEL_LISTS_CHILDREN, False])
def test_children_are_found_whether_or_not_the_kernel_lists_them(monkeypatch, listed):
    monkeypatch.setattr(descendants, "KERNEL_LISTS_CHILDREN", listed)
    argv = ["sh", "-c", "exec 8<&0; cat <&8 & echo $!; wait"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        child = int(shell.stdout.readline())
        assert descendants.children(shell.pid) == [child]
