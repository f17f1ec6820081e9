"""A command stays within its limits, and the outcome says which one it met."""

import tracemalloc

import pytest

from skillyard.core.limits import KIB, MIB, Limits
from skillyard.sandbox.policy import Stream
from tests.support.boxes import printed


def test_the_limits_are_set_and_cannot_be_raised(any_box):
    limits = Limits(memory_bytes=256 * MIB, open_files=64, file_bytes=MIB)
    line = "for o in d n f c; do ulimit -$o 999999 || ulimit -H$o; done"
    assert printed(any_box.bash(line, limits=limits)).split() == ["262144", "64", "1024", "0"]


def test_a_file_stops_at_its_limit(any_box):
    outcome = any_box.bash("head -c 2M /dev/zero > big", limits=Limits(file_bytes=MIB))
    assert outcome.limit == "file_bytes"
    assert (any_box.work / "big").stat().st_size == MIB


def test_the_file_limit_is_named_for_a_program_that_ignores_the_signal(any_box):
    code = "import os; os.mkdir('out'); open('out/big', 'wb').write(bytes(2 << 20))"
    outcome = any_box.python(code, limits=Limits(file_bytes=MIB))
    assert (outcome.exit_code, outcome.limit) == (1, "file_bytes")


def test_the_file_limit_is_not_named_on_a_commands_word_alone(any_box):
    outcome = any_box.bash("echo File too large | tee note; exit 1")
    assert outcome.limit is None
    assert outcome.hint == "The command may have reached the limit of 1 GiB (file_bytes)."


@pytest.mark.parametrize("stream", [1, 2])
def test_a_flood_of_output_is_stopped_in_flat_memory(any_box, stream):
    limits = Limits(output_bytes=64 * MIB, stream_bytes=2 * KIB)
    tracemalloc.start()
    try:
        outcome = any_box.bash(f"head -c 10G /dev/zero >&{stream}", limits=limits)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (outcome.exit_code, outcome.limit) == (137, "output_bytes")
    assert peak < 8 * MIB


def test_output_up_to_the_limit_is_no_flood(any_box):
    assert any_box.bash("head -c 1K /dev/zero", limits=Limits(output_bytes=KIB)).limit is None


def test_five_hundred_processes_are_past_the_default_limit(box):
    outcome = box.bash("for _ in {1..500}; do sleep 50 & done; wait")
    assert (outcome.exit_code, outcome.limit) == (137, "processes")


def test_memory_past_the_limit_is_refused(any_box):
    outcome = any_box.python("bytearray(128 << 20)", limits=Limits(memory_bytes=64 * MIB))
    assert outcome.exit_code == 1
    assert outcome.hint == "The command may have reached the limit of 64 MiB (memory_bytes)."


def test_too_many_processes_end_the_command(any_box):
    line = "for _ in {1..%d}; do sleep %s & done; wait"
    assert any_box.bash(line % (9, 0.2), limits=Limits(processes=10)).limit is None
    outcome = any_box.bash(line % (10, 50), limits=Limits(processes=10))
    assert (outcome.exit_code, outcome.limit) == (137, "processes")


def test_long_output_keeps_its_head_and_tail(any_box):
    line = "echo start; head -c 8M /dev/zero; echo end; echo short >&2"
    outcome = any_box.bash(line, limits=Limits(stream_bytes=2 * KIB))
    head, tail = b"start\n".ljust(KIB, b"\0"), b"end\n".rjust(KIB, b"\0")
    assert outcome.stdout == Stream(head, tail, 8 * MIB + 10 - 2 * KIB)
    assert outcome.stderr == Stream(b"short\n")
