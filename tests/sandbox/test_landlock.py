"""Landlock's rules, and what becomes of them on older kernels."""

import os
import platform
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import msgspec
import pytest

from skillyard.core.errors import SkillyardError
from skillyard.sandbox.backends.landlock import Landlock
from skillyard.sandbox.readable import System
from skillyard.sandbox.ruleset import Rule, compile_ruleset
from tests.support.boxes import Box, printed

SYSTEM = System((Path("/usr"),), {}, Path("/etc"), (Path("/etc/hosts"),), (), ())


@pytest.fixture
def older(tmp_path):
    """A kernel enforces just the rights that it is asked to, so it can play an older one."""
    try:
        newest = Box("landlock", tmp_path).sandbox
    except SkillyardError as error:
        pytest.skip(error.message)

    def box(abi, namespaces=False):
        played = msgspec.structs.replace(newest, abi=min(abi, newest.abi), namespaces=namespaces)
        return Box(played, tmp_path)

    return box


@pytest.mark.parametrize(
    ("abi", "handled", "scoped"),
    [
        (1, 0x1FFF, 0),
        (2, 0x3FFF, 0),
        (4, 0x7FFF, 0),
        (5, 0xFFFF, 0),
        (8, 0xFFFF, 3),
        (9, 0x1FFFF, 3),
    ],
)
def test_asks_for_every_right_that_the_kernel_knows_and_no_other(tmp_path, abi, handled, scoped):
    ruleset = compile_ruleset(Box("none", tmp_path).policy(), SYSTEM, abi)
    assert (ruleset.handled, ruleset.scoped) == (handled, scoped)
    assert all(rule.if_folder & ~handled == 0 for rule in ruleset.rules)
    assert Rule(Path("/etc/hosts"), 0b1101, 0b0101) in ruleset.rules
    assert Rule(Path("/etc"), 0b1000, 0) in ruleset.rules


def test_says_what_it_cannot_enforce(tmp_path):
    policy = Box("none", tmp_path).policy(protected=(tmp_path / ".git/hooks",))
    new, old = (Landlock(abi, "x86_64").enforcement(policy) for abi in (6, 5))
    assert new.unsupported == ("file_metadata", "process_list", "shared_memory", "protected")
    assert "LibreOffice do not work" in new.warnings[0]
    assert new.warnings[1:] == ()
    assert old.unsupported == (*new.unsupported, "signals")
    assert "outlive" in old.warnings[1]


@pytest.mark.parametrize("abi", [1, 2, 3, 5, 6, 9])
@pytest.mark.parametrize("namespaces", [False, True])
def test_every_version_confines_files(older, abi, namespaces):
    box = older(abi, namespaces)
    outcome = box.python("""
        import errno, os
        open("mine", "w").close()
        for attempt in (
            lambda: open("../outside/canary"),
            lambda: open("../given/file", "a"),
            lambda: os.truncate("../outside/canary", 0),
            lambda: os.open("../given/file", os.O_RDONLY | os.O_TRUNC),
            lambda: os.open("../outside/canary", os.O_ACCMODE | os.O_TRUNC),
        ):
            try:
                attempt()
            except OSError as error:
                print(errno.errorcode[error.errno])
    """)
    refusals = {"EACCES", "EPERM", *(["ENOENT", "EROFS"] if namespaces else [])}
    assert [each in refusals for each in printed(outcome).split()] == [True] * 5
    assert (box.outside / "canary").read_text() == "secret\n"
    assert (box.given / "file").read_text() == "given\n"


@pytest.mark.parametrize("abi", [8, 9])
@pytest.mark.parametrize("made", ["socket(AF_UNIX, SOCK_DGRAM)", "socketpair(type=SOCK_DGRAM)[0]"])
@pytest.mark.parametrize("namespaces", [False, True])
def test_every_version_confines_unix_sockets(older, tmp_path, monkeypatch, abi, made, namespaces):
    box = older(abi, namespaces)
    monkeypatch.chdir(box.outside)
    probe = f"from socket import *; socketpair(); print(1); {made}.sendto(b'x', '../outside/s')"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("s")
        outcome = box.python(probe)
        assert (outcome.stdout.head, outcome.exit_code) == (b"1\n", 1)
        printed(Box("none", tmp_path).python(probe))


@pytest.mark.parametrize(("abi", "works"), [(1, False), (2, True)])
def test_renaming_across_folders_needs_version_2(older, abi, works):
    box = older(abi)
    outcome = box.python("import os; os.makedirs('a/b'); os.rename('a/b', 'b')")
    warned = any("rename" in each for each in box.sandbox.enforcement(box.policy()).warnings)
    assert (outcome.exit_code == 0, warned) == (works, not works)


def test_a_killed_supervisor_is_an_error_and_not_a_success(older):
    with pytest.raises(SkillyardError, match="its supervisor was killed"):
        older(5).bash("kill -KILL $PPID")


def test_a_fixed_path_in_tmp_earns_the_hint(older):
    outcome = older(99).bash(f"echo x > /tmp/skillyard.test.{os.getpid()}")
    assert "no namespaces" in outcome.hint


if platform.machine() == "x86_64":

    @pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
    def test_a_32_bit_system_call_ends_the_command(older):
        box = older(99)
        getpid = 'int main(void) { int n = 20; __asm__ volatile("int $0x80" : "+a"(n)); }'
        subprocess.run(
            ["gcc", "-xc", "-o", box.work / "old", "-"], input=getpid.encode(), check=True
        )
        # A kernel built without these calls answers with SIGSEGV, in a sandbox or not.
        bare = subprocess.run([box.work / "old"]).returncode
        assert box.run("./old").exit_code == 128 + (-bare or signal.SIGSYS)
