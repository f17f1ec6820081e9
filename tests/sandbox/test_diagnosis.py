"""The fix for namespaces that are refused follows from the system's settings."""

import pytest

from skillyard.sandbox.backends import namespaces_fix

APPARMOR = {"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}


@pytest.mark.parametrize(
    ("files", "fix"),
    [
        (APPARMOR, "profile bwrap /opt/bwrap flags=(unconfined) { userns, }"),
        ({".dockerenv": "", **APPARMOR}, "--security-opt seccomp=unconfined"),
        ({"proc/sys/user/max_user_namespaces": "0\n"}, "-w user.max_user_namespaces=15000"),
        ({"proc/sys/kernel/unprivileged_userns_clone": "0\n"}, "unprivileged_userns_clone=1"),
        ({"proc/sys/user/max_user_namespaces": "10\n"}, "must succeed"),
    ],
)
def test_the_fix_is_for_the_cause(tmp_path, files, fix):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert fix in namespaces_fix("/opt/bwrap", tmp_path)
