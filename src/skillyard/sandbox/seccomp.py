"""Compiles a list of refused system calls to a seccomp filter. No I/O."""

import errno
import functools
import socket
import struct

import msgspec

MACHINES = ("x86_64", "aarch64")

# One column for each machine, from linux/audit.h, asm/unistd_64.h and asm-generic/unistd.h.
_AUDIT_ARCH = (0xC000003E, 0xC00000B7)
# fmt: off
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "socket": (41, 198), "socketpair": (53, 199), "ioctl": (16, 29), "prlimit64": (302, 261),
    "connect": (42, 203), "bind": (49, 200), "setsockopt": (54, 208), "seccomp": (317, 277),
    "getsockname": (51, 204), "getpeername": (52, 205),
    "clone": (56, 220), "clone3": (435, 435), "unshare": (272, 97),
    "io_uring_setup": (425, 425), "bpf": (321, 280), "perf_event_open": (298, 241),
    "userfaultfd": (323, 282), "syslog": (103, 116),
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219),
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195),
    "semget": (64, 190), "semop": (65, 193), "semctl": (66, 191), "semtimedop": (220, 192),
    "msgget": (68, 186), "msgsnd": (69, 189), "msgrcv": (70, 188), "msgctl": (71, 187),
    "mq_open": (240, 180), "mq_unlink": (241, 181),
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "setxattrat": (463, 463),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "removexattrat": (466, 466),
    "truncate": (76, 45), "open": (2, None), "openat": (257, 56), "openat2": (437, 437),
}
# fmt: on

_CLONE_NEWUSER = 0x10000000
_TIOCSTI, _TIOCLINUX = 0x5412, 0x541C
_NEW_LISTENER = 8

PRETEND, ASK = 0, -1
"""In place of an error: the call is skipped and succeeds, or `intercept/` answers it."""


class Refusal(msgspec.Struct, frozen=True):
    """A rule by which the system call `call` fails with `error`.

    With `when` or `unless`, it applies only if the low 32 bits of `argument`, under `mask`, are or
    are not among those values.
    """

    call: str
    error: int = errno.EPERM
    argument: int = 0
    mask: int = 0xFFFFFFFF
    when: tuple[int, ...] = ()
    unless: tuple[int, ...] = ()


ALWAYS_REFUSED = (
    # io_uring makes sockets without `socket`, and clone3 keeps its flags where a filter cannot
    # read them. "Not implemented" makes a program fall back to the older call.
    Refusal("io_uring_setup", errno.ENOSYS),
    Refusal("clone3", errno.ENOSYS),
    # A new user namespace would hand back every capability.
    Refusal("clone", mask=_CLONE_NEWUSER, when=(_CLONE_NEWUSER,)),
    Refusal("unshare", mask=_CLONE_NEWUSER, when=(_CLONE_NEWUSER,)),
    # Typing into a terminal.
    Refusal("ioctl", argument=1, when=(_TIOCSTI, _TIOCLINUX)),
    # Lowering the limits of another process, the supervisor's above all.
    Refusal("prlimit64", unless=(0,)),
    # Should our notifier close, one of the command's own would get to answer in its place.
    Refusal("seccomp", argument=1, mask=_NEW_LISTENER, when=(_NEW_LISTENER,)),
    # The user's keyrings and the kernel's log, which no namespace hides.
    *map(Refusal, ("add_key", "request_key", "keyctl", "syslog")),
    # The usual tools of an attack on the kernel.
    *map(Refusal, ("bpf", "perf_event_open", "userfaultfd")),
)


def only_sockets(*families: int) -> tuple[Refusal, ...]:
    return (
        Refusal("socket", errno.EAFNOSUPPORT, unless=families),
        Refusal("socketpair", errno.EAFNOSUPPORT, unless=(socket.AF_UNIX,)),
    )


# A network namespace confines these families, and not others, such as vsock.
IN_NAMESPACES = (
    *ALWAYS_REFUSED,
    *only_sockets(socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK),
)

# Classic BPF, from linux/bpf_common.h and linux/seccomp.h.
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_KILL, _FAIL, _NOTIFY, _ALLOW = 0x80000000, 0x00050000, 0x7FC00000, 0x7FFF0000
_NUMBER_AT, _ARCH_AT, _ARGUMENTS_AT = 0, 4, 16
_X32_CALLS = 0x40000000


@functools.cache
def compile_filter(refusals: tuple[Refusal, ...], machine: str) -> bytes:
    """Compile a BPF program. Of the refusals that match a call, the first one wins."""
    column = MACHINES.index(machine)
    # The kernel's other ABIs number their calls differently, and would walk past every refusal.
    program = [
        _op(_LOAD, _ARCH_AT),
        _op(_IF_EQUAL, _AUDIT_ARCH[column], skip_if=1),
        _op(_RETURN, _KILL),
        _op(_LOAD, _NUMBER_AT),
        _op(_IF_AT_LEAST, _X32_CALLS, skip_else=1),
        _op(_RETURN, _FAIL | errno.ENOSYS),
    ]
    for refusal in refusals:
        if (number := _NUMBERS[refusal.call][column]) is not None:
            action = _NOTIFY if refusal.error == ASK else _FAIL | refusal.error
            body = [*_test(refusal), _op(_RETURN, action)]
            program += [_op(_LOAD, _NUMBER_AT), _op(_IF_EQUAL, number, skip_else=len(body)), *body]
    return b"".join([*program, _op(_RETURN, _ALLOW)])


def call_name(number: int, arch: int) -> str:
    column = _AUDIT_ARCH.index(arch)
    return next(name for name, numbers in _NUMBERS.items() if numbers[column] == number)


def _test(refusal: Refusal) -> list[bytes]:
    """Compile the test of an argument: it falls through to refuse, and skips one step to allow."""
    values = refusal.when or refusal.unless
    if not values:
        return []
    test = [_op(_LOAD, _ARGUMENTS_AT + 8 * refusal.argument), _op(_AND, refusal.mask)]
    for done, value in enumerate(values, start=1):
        left = len(values) - done
        if refusal.when:
            test.append(_op(_IF_EQUAL, value, skip_if=left, skip_else=0 if left else 1))
        else:
            test.append(_op(_IF_EQUAL, value, skip_if=left + 1))
    return test


def _op(code: int, operand: int, skip_if: int = 0, skip_else: int = 0) -> bytes:
    return struct.pack("<HBBI", code, skip_if, skip_else, operand)
