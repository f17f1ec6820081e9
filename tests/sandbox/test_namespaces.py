"""The mounts of a sandbox with namespaces, and its private /tmp."""

import asyncio
import tempfile
from contextlib import aclosing
from pathlib import Path

import pytest
from msgspec.structs import replace

from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits
from skillyard.sandbox.backends.bubblewrap import Bubblewrap, compile_arguments
from skillyard.sandbox.mounts import root_mounts
from skillyard.sandbox.policy import Policy
from skillyard.sandbox.pool import Sandboxes
from skillyard.sandbox.readable import System
from tests.support.backends import LINUX_BACKENDS
from tests.support.boxes import Box, is_locked, printed

POLICY = Policy(
    cwd=Path("/w"),
    readable=(Path("/tmp/a/skill"),),
    writable=(Path("/w"),),
    protected=(Path("/w/.git/hooks"),),
    tmp=Path("/var/t"),
    environment={"TOKEN": "secret"},
    timeout_s=1,
    limits=Limits(),
)


@pytest.fixture(params=LINUX_BACKENDS)
def box(request):
    """One whose folders lie in the host's /tmp, wherever pytest keeps its own."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        yield Box(request.param, Path(name))


def test_a_policy_compiles_to_mounts_with_the_outer_ones_first():
    system = System(
        folders=(Path("/usr"),),
        links={Path("/bin"): Path("/usr/bin")},
        etc=Path("/etc"),
        public=(),
        private_files=(Path("/etc/shadow"),),
        private_folders=(Path("/etc/keys"),),
    )
    expected = """
        --symlink /usr/bin /bin
        --dev /dev
        --ro-bind-try /etc /etc  --tmpfs /etc/keys  --ro-bind-try /dev/null /etc/shadow
        --proc /proc
        --bind /var/t /tmp  --tmpfs /tmp/a  --ro-bind-try /tmp/a/skill /tmp/a/skill
        --ro-bind-try /usr /usr
        --bind /var/t /var/t
        --bind /w /w  --bind /w/.git /w/.git  --ro-bind-try /w/.git/hooks /w/.git/hooks
        --remount-ro /  --remount-ro /etc/keys  --remount-ro /proc  --remount-ro /tmp/a
    """
    assert compile_arguments(root_mounts(POLICY, system)) == expected.split()


@pytest.mark.parametrize(("version", "warned"), [((0, 11, 2), True), ((0, 12, 0), False)])
def test_warns_of_a_version_that_follows_planted_links(tmp_path, version, warned):
    policy = Box("none", tmp_path).policy()
    enforcement = Bubblewrap("bwrap", version, "x86_64").enforcement(policy)
    assert (enforcement.unsupported, bool(enforcement.warnings)) == ((), warned)


def test_says_so_when_a_protected_path_is_missing(box):
    protected = (box.work / ".git/hooks",)
    enforcement = box.sandbox.enforcement(box.policy(protected=protected))
    assert enforcement.unsupported == ("protected",)
    printed(box.run("true", protected=protected))


def test_a_fixed_path_in_tmp_is_the_sessions_own(box):
    printed(box.bash("echo x > /tmp/fixed"))
    assert (box.tmp / "fixed").read_text() == "x\n"


def test_a_link_planted_on_a_mount_point_is_not_followed(box):
    (box.tmp / box.root.name).symlink_to(f"/oldroot{box.outside}")
    assert printed(box.bash('cat "$GIVEN/file"')) == "given"
    assert [path.name for path in box.outside.iterdir()] == ["canary"]


@pytest.mark.parametrize("box", LINUX_BACKENDS[:1], indirect=True)
def test_a_bubblewrap_that_may_not_mount_runs_each_command_in_a_sandbox_of_its_own(box):
    sandboxes = Sandboxes(replace(box.sandbox, abi=0))
    outcome = asyncio.run(sandboxes.run(["ls", str(box.root)], box.policy(caches=(box.outside,))))
    assert "given" in printed(outcome) and "outside" not in printed(outcome)
    assert not sandboxes.stays_open


@pytest.mark.parametrize("box", LINUX_BACKENDS[:1], indirect=True)
@pytest.mark.parametrize("signal", ["KILL", "STOP"])
def test_on_an_older_kernel_a_command_that_strikes_its_supervisor_ends_only_itself(box, signal):
    async def main():
        async with aclosing(Sandboxes(replace(box.sandbox, abi=5))) as sandboxes:
            line = f"exec 9> lock; flock 9; setsid sleep 50 & kill -{signal} $PPID; wait"
            with pytest.raises(SkillyardError, match="its supervisor was killed"):
                await sandboxes.run(["bash", "-c", line], box.policy())
            assert not is_locked(box.work / "lock")
            printed(await sandboxes.run(["true"], box.policy()))

    asyncio.run(main())


@pytest.mark.parametrize("abi", [2, 6])
def test_a_command_cannot_borrow_the_mounts_of_another(box, abi):
    async def main():
        async with aclosing(Sandboxes(replace(box.sandbox, abi=abi))) as sandboxes:
            wait = "echo $$ > pid; until [ -e tried ]; do sleep 0.01; done"
            try_ = "until [ -s pid ]; do sleep 0.01; done; ls /proc/$(cat pid)/root/; touch tried"
            runs = (sandboxes.run(["sh", "-c", line], box.policy()) for line in (wait, try_))
            return (await asyncio.gather(*runs))[1]

    assert b"Permission denied" in asyncio.run(main()).stderr.head


def test_the_hosts_devices_can_be_used_and_not_changed(box):
    outcome = box.bash("cat /dev/stdin > /dev/null && echo used; chmod 666 /dev/full /dev/stdin")
    assert (outcome.stdout.head, outcome.stderr.head.count(b"chmod:")) == (b"used\n", 2)
