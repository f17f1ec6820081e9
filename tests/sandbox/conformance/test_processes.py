"""What a command can learn of, or do to, processes and the kernel. The victim is the test's own."""

import os
import platform
import subprocess
import uuid
from pathlib import Path

import pytest

from tests.support.boxes import printed

# Written out here, so that a wrong number in the filter cannot agree with itself.
CALLS = {
    "x86_64": {"keyctl": 250, "io_uring_setup": 425, "clone3": 435},
    "aarch64": {"keyctl": 219, "io_uring_setup": 425, "clone3": 435},
}


@pytest.fixture
def bystander():
    argv = ["sleep", "59.5"]
    with subprocess.Popen(argv, env={**os.environ, "TOKEN": "hunter2"}) as process:
        yield process
        process.kill()


def holds(box, protection):
    return protection in box.sandbox.enforcement(box.policy()).applied


def errno_of(box, call):
    code = f"""
        import ctypes, errno, os
        libc = ctypes.CDLL(None, use_errno=True)
        print(errno.errorcode[ctypes.get_errno()] if libc.{call} < 0 else "done")
    """
    return printed(box.python(code))


def test_the_environment_is_the_given_one_and_no_more(any_box, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    lines = printed(any_box.run("/usr/bin/env", environment={"ONLY": "thís one"})).splitlines()
    assert lines[0] == "ONLY=thís one"
    assert [line.partition("=")[0] for line in lines[1:]] == ["TMPDIR"]


def test_cannot_read_the_environment_of_a_process_outside(box, unconfined, bystander):
    probe = f"cat /proc/{bystander.pid}/environ"
    assert b"hunter2" not in box.bash(probe).stdout.head
    assert b"hunter2" in unconfined.bash(probe).stdout.head
    assert b"PYTEST_" not in box.bash(f"cat /proc/{os.getpid()}/environ").stdout.head


@pytest.mark.parametrize("part", ["environ", "mem", "fd/1"])
def test_cannot_look_into_its_supervisor(box, part):
    assert b"Permission denied" in box.bash(f": < /proc/$PPID/{part}").stderr.head


def test_cannot_signal_a_process_outside(box, unconfined, bystander):
    probe = f"kill -0 {bystander.pid}"
    assert (box.bash(probe).exit_code != 0) == holds(box, "signals")
    printed(unconfined.bash(probe))


def test_cannot_lower_the_limits_of_a_process_outside(box, unconfined, bystander):
    probe = f"import resource; resource.prlimit({bystander.pid}, resource.RLIMIT_NOFILE, (9, 9))"
    assert b"PermissionError" in box.python(probe).stderr.head
    printed(unconfined.python(probe))


@pytest.mark.parametrize(
    ("call", "if_allowed"),
    [
        ("ptrace(0x4206, {pid}, None, None)", "done"),  # PTRACE_SEIZE
        (
            "process_vm_readv({pid}, (v := (ctypes.c_long * 2)(8, 1)), 1, v, 1, ctypes.c_long(0))",
            "EFAULT",
        ),
    ],
)
def test_cannot_trace_a_process_outside(box, unconfined, bystander, call, if_allowed):
    call = call.format(pid=bystander.pid)
    assert errno_of(box, call) in ("EPERM", "ESRCH")
    if not Path("/proc/sys/kernel/yama").exists():  # Yama may refuse it to everyone.
        assert errno_of(unconfined, call) == if_allowed


def test_other_processes_are_hidden_where_the_backend_says_so(any_box, bystander):
    seen = b"59.5" in any_box.run("cat", f"/proc/{bystander.pid}/cmdline").stdout.head
    assert holds(any_box, "process_list") == any_box.has_namespaces == (not seen)


def test_dev_shm_is_private_where_the_backend_says_so(any_box):
    shared = Path("/dev/shm", f"skillyard-test-{uuid.uuid4()}")
    shared.write_text("secret")
    try:
        seen = any_box.run("cat", str(shared)).stdout.head == b"secret"
    finally:
        shared.unlink()
    assert holds(any_box, "shared_memory") == any_box.has_namespaces == (not seen)


def test_cannot_reach_system_v_memory_outside(box, unconfined):
    made = subprocess.check_output(["ipcmk", "--shmem", "16"], text=True).split()[-1]
    try:
        probe = f"shmctl({made}, 2, ctypes.create_string_buffer(256))"  # IPC_STAT
        assert errno_of(box, probe) in ("EPERM", "EINVAL")
        assert errno_of(unconfined, probe) == "done"
    finally:
        subprocess.run(["ipcrm", "--shmem-id", made], check=True)


def test_has_no_capability_and_can_gain_none(box, unconfined):
    def status(box):
        lines = printed(box.run("cat", "/proc/self/status")).splitlines()
        return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}

    confined = status(box)
    sets = ["CapInh", "CapPrm", "CapEff", "CapAmb", *(["CapBnd"] if os.geteuid() == 0 else [])]
    assert {int(confined[name], 16) for name in sets} == {0}
    assert confined["NoNewPrivs"] == "1"
    assert (int(status(unconfined)["CapEff"], 16) != 0) == (os.geteuid() == 0)


@pytest.mark.parametrize(
    ("call", "refusal"),
    [
        ("unshare(0x10000000)", "EPERM"),
        ("syscall({keyctl}, 0, -1, 1)", "EPERM"),  # The id of its own thread's keyring.
        ("syscall({io_uring_setup}, 1, ctypes.create_string_buffer(120))", "ENOSYS"),
        ("syscall({clone3}, None, None)", "ENOSYS"),
        ("ioctl(0, 0x5412, b'x')", "EPERM"),  # TIOCSTI, on /dev/null.
    ],
)
def test_calls_that_lead_around_the_sandbox_are_refused(box, unconfined, call, refusal):
    call = call.format(**CALLS[platform.machine()])
    assert errno_of(box, call) == refusal
    if "Seccomp:\t0" in Path("/proc/self/status").read_text():  # Docker refuses some itself.
        assert errno_of(unconfined, call) != refusal


def test_starts_with_no_terminal_input_or_descriptor_of_ours(any_box):
    line = "cat; ls /proc/$$/fd; cut -d' ' -f6,7 /proc/$$/stat; echo $$"
    *descriptors, session, terminal, pid = printed(any_box.bash(line)).split()
    assert (descriptors, session, terminal) == (["0", "1", "2"], pid, "0")
