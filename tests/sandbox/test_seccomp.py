"""The compiled filter, run by a small interpreter, so that every machine's is checked anywhere."""

import errno
import struct

import pytest

from skillyard.sandbox.backends.landlock import refusals
from skillyard.sandbox.seccomp import compile_filter

X86_64, AARCH64, I386 = 0xC000003E, 0xC00000B7, 0x40000003
ALLOW, KILL = 0x7FFF0000, 0x80000000


def verdict(machine, arch, number, *arguments):
    program = list(struct.iter_unpack("<HBBI", compile_filter(refusals(9), machine)))
    call = struct.pack("<IIQ6Q", number, arch, 0, *arguments, *[0] * (6 - len(arguments)))
    at = value = 0
    while True:
        code, skip_if, skip_else, operand = program[at]
        at += 1
        match code:
            case 0x20:
                (value,) = struct.unpack_from("<I", call, operand)
            case 0x54:
                value &= operand
            case 0x15:
                at += skip_if if value == operand else skip_else
            case 0x35:
                at += skip_if if value >= operand else skip_else
            case _:
                return operand if operand in (ALLOW, KILL) else errno.errorcode[operand - 0x50000]


@pytest.mark.parametrize(
    ("numbers", "arguments", "expected"),
    [
        pytest.param((0, 63), (), ALLOW, id="read"),
        pytest.param((41, 198), (1,), ALLOW, id="Unix socket"),
        pytest.param((41, 198), (2,), "EAFNOSUPPORT", id="IP socket"),
        pytest.param((41, 198), (40,), "EAFNOSUPPORT", id="vsock"),
        pytest.param((16, 29), (0, 0x5401), ALLOW, id="TCGETS"),
        pytest.param((16, 29), (0, 0x541C), "EPERM", id="TIOCLINUX"),
        pytest.param((16, 29), (0, 1 << 32 | 0x5412), "EPERM", id="TIOCSTI with high bits"),
        pytest.param((56, 220), (0x11,), ALLOW, id="fork"),
        pytest.param((56, 220), (0x10000011,), "EPERM", id="fork into a user namespace"),
        pytest.param((317, 277), (1, 0), ALLOW, id="a filter of its own"),
        pytest.param((317, 277), (1, 9), "EPERM", id="a notifier of its own"),
        pytest.param((321, 280), (), "EPERM", id="bpf"),
        pytest.param((298, 241), (), "EPERM", id="perf_event_open"),
    ],
)
def test_both_machines_judge_a_call_alike(numbers, arguments, expected):
    assert verdict("x86_64", X86_64, numbers[0], *arguments) == expected
    assert verdict("aarch64", AARCH64, numbers[1], *arguments) == expected


def test_calls_of_another_abi_never_pass():
    assert verdict("x86_64", I386, 20) == KILL
    assert verdict("aarch64", X86_64, 0) == KILL
    assert verdict("x86_64", X86_64, 0x40000000 | 41, 2) == "ENOSYS"
