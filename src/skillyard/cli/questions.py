"""Asks a person at the terminal. Keys that were typed before a question never answer it."""

import os
import select
import sys
import termios
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import click

from skillyard.cli import terminal
from skillyard.core.aio import stop_if_cancelled

_QUIET_S = 0.4  # longer than the gaps in a paste, or between the keys of a sentence
_POLL_S = 0.1
_ANSWERS = {"y": True, "yes": True, "n": False, "no": False}

set_aside: list[str] = []
"""What was typed before each question, for `chat` to offer again."""


def confirm(question: str, *, default: bool = False) -> bool:
    """Ask for yes or no. Ctrl-C raises `KeyboardInterrupt`, and Ctrl-D `click.Abort`."""
    while True:
        word = _read(f"{question} [{'Y/n' if default else 'y/N'}]: ").lower()
        if (answer := _ANSWERS.get(word) if word else default) is not None:
            return answer
        terminal.note("Type y or n.")


def choose(
    question: str, offers: Mapping[str, str], *, default: str = "", takes_others: bool = False
) -> str:
    """List the `offers` with their descriptions, and ask for one, by number or by name."""
    numbered = {str(number): name for number, name in enumerate(offers, 1)}
    width = max(map(len, offers), default=0)
    for number, name in numbered.items():
        terminal.note(f"  {number:>2}  {name:{width}}  {offers[name]}".rstrip())
    while True:
        word = _read(f"{question}{default and f' [{default}]'}: ") or default
        is_name = takes_others and len(word.split()) == 1 and not word.isdigit()
        if word in numbered or word in offers or is_name:
            return numbered.get(word, word)
        terminal.note(f"Type a number from 1 to {len(offers)}." if offers else "Type a name.")


def _read(prompt: str) -> str:
    set_aside_typed_ahead()
    with input_mode(lines=True):
        terminal.note(prompt, end="")
        while not has_keys(_POLL_S):
            stop_if_cancelled()  # Ctrl-C does not reach a run's thread
        if not (line := sys.stdin.buffer.readline()):
            raise click.Abort
    return line.decode(errors="replace").strip()


@contextmanager
def input_mode(*, lines: bool) -> Iterator[None]:
    """With `lines`, the terminal echoes and edits a line. Without, it holds keys as they come."""
    before, mode = termios.tcgetattr(sys.stdin), termios.tcgetattr(sys.stdin)
    for field, flags in ((0, termios.ICRNL), (3, termios.ICANON | termios.ECHO)):
        mode[field] = mode[field] | flags if lines else mode[field] & ~flags
    termios.tcsetattr(sys.stdin, termios.TCSANOW, mode)
    try:
        yield
    finally:
        with suppress(termios.error):  # the terminal has hung up
            termios.tcsetattr(sys.stdin, termios.TCSANOW, before)


def has_keys(within_s: float) -> bool:
    """Wait for a key, and leave it unread."""
    return bool(select.select([sys.stdin], [], [], within_s)[0])


def set_aside_typed_ahead() -> None:
    """Move what was typed before a question to `set_aside`.

    It reads until the keys stop, since a flush would miss the rest of a long paste.
    """
    keys = bytearray()
    with input_mode(lines=False):
        while has_keys(_QUIET_S) and (more := os.read(sys.stdin.fileno(), 1 << 16)):
            keys += more
    if keys:
        terminal.note("What you typed before this question does not answer it.", dim=True)
        set_aside.append(keys.decode(errors="replace"))
