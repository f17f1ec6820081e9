"""A command's outcome as text, with notes on what its own output does not say. No I/O."""

from collections.abc import Iterator, Sequence

from skillyard.core.events import CommandResult
from skillyard.core.limits import format_size
from skillyard.core.text import some_of
from skillyard.sandbox.policy import Outcome, Policy, Stream

_MOST_OF_A_KIND = 10


def result_of(
    outcome: Outcome, policy: Policy, restored: Sequence[str], hint: str
) -> CommandResult:
    """`restored` has a note for each pinned file that it changed."""
    notes = [*_notes(outcome, policy), outcome.hint, hint, *refusals(outcome), *restored]
    stdout, stderr = _text(outcome.stdout), _text(outcome.stderr)
    return CommandResult(
        outcome.exit_code, stdout, stderr, outcome.limit, tuple(filter(None, notes))
    )


def refusals(outcome: Outcome) -> list[str]:
    reasons = dict.fromkeys(each.reason for each in outcome.connections if not each.allowed)
    return list(reasons)[:_MOST_OF_A_KIND]


def _notes(outcome: Outcome, policy: Policy) -> Iterator[str]:
    if outcome.limit == "command_seconds":
        yield f"Timed out after {policy.timeout_s:g} s (command_seconds), and was stopped."
    elif outcome.limit:
        yield str(policy.limits.exceeded(outcome.limit, "The command"))
    if outcome.ended:
        yield f"Left running, and so ended: {some_of(list(outcome.ended))}."
    if dropped := outcome.stdout.dropped + outcome.stderr.dropped:
        limit = policy.limits.exceeded("stream_bytes", "The command's output")
        yield f"{limit} {format_size(dropped)} from its middle was not kept."
        return
    try:
        outcome.stdout.head.decode()
    except UnicodeDecodeError:
        yield "Some of its output is not UTF-8, and was replaced. Write that to a file."


def _text(stream: Stream) -> str:
    gap = f"\n[… {format_size(stream.dropped)} not kept (stream_bytes)]\n" if stream.dropped else ""
    return (stream.head + gap.encode() + stream.tail).decode(errors="replace")
