"""The Seatbelt profile as text, and the supervisor's way on macOS as far as Linux can show it."""

import asyncio
import sys
from pathlib import Path

import pytest

from skillyard.core.errors import SkillyardError
from skillyard.sandbox import select
from skillyard.sandbox.backends import seatbelt
from skillyard.sandbox.backends.seatbelt import Seatbelt, compile_profile
from skillyard.sandbox.readable import System, is_within
from tests.sandbox.conformance.test_allowed_hosts import web  # noqa: F401 (a fixture)
from tests.support.boxes import Box, is_locked, printed, wait_until

SYSTEM = System((Path("/usr"),), {}, Path("/etc"), (Path("/etc/hosts"),), (), ())


@pytest.fixture
def box(tmp_path):
    """Its sandbox-exec saves the profile and confines nothing."""
    program = tmp_path / "sandbox-exec"
    save = f'echo "$2" > {tmp_path}/profile'
    program.write_text(f'#!/bin/sh\n{save}\nuntil [ "$1" = /bin/sh ]; do shift; done; exec "$@"\n')
    program.chmod(0o755)
    return Box(Seatbelt(str(program)), tmp_path)


def rules_for(profile, path):
    names = [f'"{name}"' for name, value in profile.parameters.items() if value == path]
    lines = (line for line in profile.text.splitlines() if any(name in line for name in names))
    return [line[1:].partition(" (")[0] for line in lines]


def test_each_path_gets_its_rights_and_denials_come_last(box):
    hooks = box.work / ".git/hooks"
    profile = compile_profile(box.policy(protected=(hooks,)), SYSTEM)
    read = "allow file-read* file-map-executable"
    assert profile.text.startswith("(version 1)\n(deny default)\n")
    assert rules_for(profile, box.given) == rules_for(profile, Path("/private/etc/hosts")) == [read]
    assert rules_for(profile, box.work)[:2] == [read, "allow file-write*"]
    assert rules_for(profile, hooks) == ["deny file-write*"]
    assert rules_for(profile, hooks.parent) == ["deny file-write-unlink"]
    assert rules_for(profile, box.outside) == []
    assert profile.text.rindex("(allow") < profile.text.index("(deny file")


def test_the_only_network_is_unix_sockets_in_the_writable_folders(box):
    lines = compile_profile(box.policy(), SYSTEM).text.splitlines()
    assert ["unix-socket (subpath" in line for line in lines if "network" in line] == [True] * 4


def test_a_path_is_a_parameter_and_never_text(box):
    odd = Path('/a")) (allow default) ;')
    profile = compile_profile(box.policy(readable=(odd,)), SYSTEM)
    assert "allow default" not in profile.text
    assert sum(word.endswith(f"={odd}") for word in profile.arguments()) == 1


def test_allowed_hosts_are_reached_through_the_one_port_that_the_profile_opens(box, web):  # noqa: F811
    line = f"curl -fsS {web.where}/canary; curl -fs 127.0.0.1:1; echo $http_proxy"
    outcome = box.bash(line, hosts=(web.where,))
    page, proxy = printed(outcome).split()
    assert (page, [each.allowed for each in outcome.connections]) == ("secret", [True, False])
    rules = [line for line in (box.root / "profile").read_text().splitlines() if " ip " in line]
    assert rules == [f'(allow network-outbound (remote ip "localhost:{proxy.split(":")[2]}"))']


@pytest.mark.parametrize(
    ("path", "is_readable"),
    [
        ("/Applications/LibreOffice.app/Contents/MacOS/soffice", True),
        ("/Library/Fonts/Arial Unicode.ttf", True),
        ("/opt/homebrew/bin/pdftoppm", True),
        ("/opt/homebrew/etc/openssl@3/openssl.cnf", True),
        ("/opt/homebrew/etc/openssl@3/private/key.pem", False),
        ("/opt/homebrew/etc/redis.conf", False),
    ],
)
def test_programs_are_readable_but_not_their_servers_settings(box, path, is_readable):
    given = compile_profile(box.policy(), SYSTEM).parameters.values()
    assert is_within(Path(path), given) == is_readable


def test_it_says_what_the_supervisor_cannot_do(box):
    enforcement = box.sandbox.enforcement(box.policy())
    assert {"descendants", "processes", "memory_bytes"} <= set(enforcement.unsupported)
    assert "untested" in enforcement.warnings[0]


@pytest.mark.parametrize(
    ("ending", "timeout_s", "expected"),
    [("exit 3", 60, (3, None)), ("wait", 0.5, (137, "command_seconds"))],
)
def test_a_command_ends_with_its_process_group(box, ending, timeout_s, expected):
    (box.work / "lock").touch()
    outcome = box.bash(f"exec 9<lock; flock 9; sleep 50 & {ending}", timeout_s=timeout_s)
    assert (outcome.exit_code, outcome.limit) == expected
    wait_until(lambda: not is_locked(box.work / "lock"))


def test_a_seatbelt_that_does_not_confine_fails_the_canary_check(box, monkeypatch):
    monkeypatch.setattr(select, "_verdicts", {})
    monkeypatch.setattr(seatbelt, "PROGRAM", box.sandbox.program)
    monkeypatch.setitem(select.BACKENDS, sys.platform, select.BACKENDS["darwin"])
    with pytest.raises(SkillyardError, match="seatbelt: a test command reached a file"):
        asyncio.run(select.select_sandbox("auto"))
