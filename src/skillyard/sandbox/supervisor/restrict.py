"""The system calls by which a process gives up its rights for good, and runs the command."""

import ctypes
import errno
import os
import resource
import stat
import struct

# From linux/prctl.h, capability.h, seccomp.h and landlock.h. The same on x86_64 and aarch64.
PR_SET_DUMPABLE = 4
PR_CAPBSET_DROP = 24
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38
CAP_SYS_RESOURCE = 24
CAPABILITY_VERSION_3 = 0x20080522
SECCOMP_SET_MODE_FILTER = 1
NEW_LISTENER, WAIT_KILLABLE_RECV = 1 << 3, 1 << 5
LANDLOCK_CREATE_RULESET, LANDLOCK_ADD_RULE, LANDLOCK_RESTRICT_SELF = 444, 445, 446
LANDLOCK_CREATE_RULESET_VERSION = 1
LANDLOCK_RULE_PATH_BENEATH = 1

SECCOMP = {"x86_64": 317, "aarch64": 277}

Ruleset = tuple[int, int, tuple[tuple[bytes, int, int], ...]]
"""`ruleset.Ruleset`, as it arrives."""

libc = ctypes.CDLL(None, use_errno=True)
for _name in ("execvp", "capset", "unshare", "mount"):
    getattr(libc, _name, None)  # Looked up once here, and not in every fork.


def landlock_abi() -> int:
    """The version of Landlock that this kernel speaks. Raises `OSError` if it has none."""
    return call("syscall", LANDLOCK_CREATE_RULESET, 0, 0, LANDLOCK_CREATE_RULESET_VERSION)


def become_supervisor() -> None:
    """Adopt every orphan below us, and close our memory and descriptors to the command."""
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    prctl(PR_SET_DUMPABLE, 0)


def confine_server(seccomp: bytes | None, with_notifier: bool) -> list[int]:
    """Apply the limits that all commands inherit. Return the seccomp notifier, if one is wanted.

    The server keeps the capabilities that it has now, since its supervisors mount with them.
    """
    if not seccomp:
        _drop_from_bounding_set(CAP_SYS_RESOURCE)  # With it, root could raise the limits again.
        return []
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    _drop_from_bounding_set(*range(64))
    notifier = _enter_seccomp(seccomp, with_notifier)
    return [notifier] if with_notifier else []


def confine_command(ruleset: int | None) -> None:
    if ruleset:
        call("syscall", LANDLOCK_RESTRICT_SELF, ruleset, 0)
    call("capset", struct.pack("Ii", CAPABILITY_VERSION_3, 0), bytes(24))


def set_limits(rlimits: dict[int, int]) -> None:
    for which, wanted in rlimits.items():
        _, ceiling = resource.getrlimit(which)
        value = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
        resource.setrlimit(which, (value, value))


def c_strings(words: list[bytes]) -> "ctypes.Array[ctypes.c_char_p]":
    """Build the `argv` for `execute`. Call it before the fork, after which it costs far more."""
    return (ctypes.c_char_p * (len(words) + 1))(*words)


def execute(argv: "ctypes.Array[ctypes.c_char_p]") -> int:
    """Replace this process with the command. If that fails, say why and return a shell's status."""
    # `os.execvp` imports a module, which by now we may not be allowed to read.
    libc.execvp(argv[0], argv)
    code = ctypes.get_errno()
    reason = "command not found" if code == errno.ENOENT else os.strerror(code)
    os.write(2, b"%s: %s\n" % (argv[0], reason.encode()))
    return 127 if code == errno.ENOENT else 126


def make_ruleset(wanted: Ruleset | None) -> int | None:
    """Return the descriptor of a Landlock ruleset, which any number of commands can enter."""
    if not wanted:
        return None
    handled, scoped, rules = wanted
    attributes = struct.pack("QQQ", handled, 0, scoped)
    ruleset = call("syscall", LANDLOCK_CREATE_RULESET, attributes, len(attributes), 0)
    for path, if_folder, if_file in rules:
        try:
            fd = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except (FileNotFoundError, PermissionError):
            continue  # A rule only ever grants, so one fewer is safe.
        access = if_folder if stat.S_ISDIR(os.fstat(fd).st_mode) else if_file
        if access:
            rule = struct.pack("=Qi", access, fd)
            call("syscall", LANDLOCK_ADD_RULE, ruleset, LANDLOCK_RULE_PATH_BENEATH, rule, 0)
        os.close(fd)
    return ruleset


def _enter_seccomp(seccomp: bytes, with_notifier: bool) -> int:
    program = ctypes.create_string_buffer(seccomp)
    header = struct.pack("HP", len(seccomp) // 8, ctypes.addressof(program))
    enter = ("syscall", SECCOMP[os.uname().machine], SECCOMP_SET_MODE_FILTER)
    if not with_notifier:
        return call(*enter, 0, header)
    # From Linux 5.19, a signal need not interrupt a call that is already being answered.
    for flags in (NEW_LISTENER | WAIT_KILLABLE_RECV, NEW_LISTENER):
        try:
            return call(*enter, flags, header)
        except OSError as error:
            cause = error.strerror
    # A process can have only one, and a container may have taken it.
    raise OSError(f"under Landlock, --allow-host needs a seccomp notifier: {cause}")


def _drop_from_bounding_set(*capabilities: int) -> None:
    for capability in capabilities:
        try:
            prctl(PR_CAPBSET_DROP, capability)
        except OSError:
            return  # Past the kernel's last one, or we are not privileged to begin with.


def prctl(option: int, first: int, second: int | bytes = 0) -> None:
    call("prctl", option, first, second, 0, 0)


def call(function: str, *arguments: int | bytes) -> int:
    # ctypes would pass a bare int as 32 bits, where the kernel reads 64.
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = getattr(libc, function)(*words)
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code), f"{function}({arguments[0]!r})")
    return result
