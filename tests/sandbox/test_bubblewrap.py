"""The arguments that bubblewrap is given, and its private /tmp."""

import tempfile
from pathlib import Path

import pytest

from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits
from skillyard.sandbox.backends.bubblewrap import Bubblewrap, compile_arguments
from skillyard.sandbox.policy import Policy
from skillyard.sandbox.readable import System
from tests.support.boxes import Box, printed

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


@pytest.fixture
def box():
    """One whose folders lie in the host's /tmp, wherever pytest keeps its own."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        try:
            box = Box("bubblewrap", Path(name))
        except SkillyardError as error:
            pytest.skip(error.message)
        yield box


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
        --unshare-all --new-session --die-with-parent --cap-drop ALL --as-pid-1
        --symlink /usr/bin /bin
        --dev /dev
        --ro-bind /etc /etc  --tmpfs /etc/keys  --ro-bind /dev/null /etc/shadow
        --proc /proc
        --bind /var/t /tmp  --tmpfs /tmp/a  --ro-bind-try /tmp/a/skill /tmp/a/skill
        --ro-bind /usr /usr
        --bind /var/t /var/t
        --bind /w /w  --bind /w/.git /w/.git  --ro-bind /w/.git/hooks /w/.git/hooks
        --remount-ro /  --remount-ro /proc  --remount-ro /etc/keys  --remount-ro /tmp/a
    """
    assert compile_arguments(POLICY, system) == expected.split()


@pytest.mark.parametrize(("version", "warned"), [((0, 11, 2), True), ((0, 12, 0), False)])
def test_warns_of_a_version_that_follows_planted_links(tmp_path, version, warned):
    policy = Box("none", tmp_path).policy()
    enforcement = Bubblewrap("bwrap", version, "x86_64").enforcement(policy)
    assert (enforcement.unsupported, bool(enforcement.warnings)) == ((), warned)


def test_says_so_when_a_protected_path_is_missing(box):
    protected = (box.work / ".git/hooks",)
    enforcement = box.sandbox.enforcement(box.policy(protected=protected))
    assert enforcement.unsupported == ("protected",)
    assert ".git/hooks" in enforcement.warnings[0]
    printed(box.run("true", protected=protected))


def test_a_fixed_path_in_tmp_is_the_sessions_own(box):
    printed(box.bash("echo x > /tmp/fixed"))
    assert (box.tmp / "fixed").read_text() == "x\n"


def test_a_link_planted_on_a_mount_point_is_not_followed(box):
    (box.tmp / box.root.name).symlink_to(f"/oldroot{box.outside}")
    assert printed(box.bash('cat "$GIVEN/file"')) == "given"
    assert [path.name for path in box.outside.iterdir()] == ["canary"]
