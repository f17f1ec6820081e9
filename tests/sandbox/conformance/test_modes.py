"""A command changes the modes of its own files. As root, it changes no others."""

import os
import stat

import pytest

from tests.support.boxes import printed

# user::rw-, group::r--, other::r--, as the kernel stores an access control list.
PUBLIC_ACL = bytes.fromhex("02000000 01000600ffffffff 04000400ffffffff 20000400ffffffff")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(
    "probe",
    [
        "os.chmod('../given/file', 0o644)",
        "os.chmod('link', 0o644)",
        "os.chmod('given/file', 0o644, dir_fd=os.open('..', os.O_PATH))",
        "os.chmod(os.open('link', os.O_RDONLY), 0o644)",
        "os.chmod('/proc/self/fd/%d' % os.open('link', os.O_PATH), 0o644)",
        "os.chown('link', -1, os.getgid())",
        f"os.setxattr('link', 'system.posix_acl_access', {PUBLIC_ACL})",
    ],
    ids=["path", "link", "folder", "descriptor", "proc", "chown", "acl"],
)
def test_root_cannot_change_the_mode_or_owner_of_a_file_outside(box, unconfined, probe):
    file = box.given / "file"
    file.chmod(0o600)
    (box.work / "link").symlink_to(file)
    holds = box.has_namespaces or os.geteuid() == 0
    assert (box.python(f"import os; {probe}").exit_code != 0) == holds
    assert not holds or mode(file) == 0o600
    printed(unconfined.python(f"import os; {probe}"))


def test_modes_can_be_set_and_copied_in_the_writable_folders(box):
    line = """set -e
        mkdir in out; echo x > in/a; ln -s a in/link; chmod 751 in/link; chown -hR "$(id -u)" in
        cp -a in copy; tar c in | tar x -C out; install -m 705 in/a "$TMPDIR/b"; sed -i s/x/y/ in/a
    """
    assert box.bash(line).stderr.head == b""
    printed(box.python("import shutil; shutil.copy2('in/a', 'c')"))
    assert {mode(box.work / name) for name in ("in/a", "copy/a", "out/in/a", "c")} == {0o751}
    assert mode(box.tmp / "b") == 0o705


def test_a_file_cannot_be_given_away(box):
    assert box.bash("touch a; chown 12345 a").exit_code == 1
    assert (box.work / "a").stat().st_uid == os.geteuid()
