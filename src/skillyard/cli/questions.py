"""Asks a person at the terminal. Only keys that are pressed after a question shows answer it."""

import os
import select
import sys
import termios
from collections.abc import Iterator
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
        set_aside_typed_ahead()
        with input_mode(lines=True):
            terminal.note(f"{question} [{'Y/n' if default else 'y/N'}]: ", end="")
            while not has_keys(_POLL_S):
                stop_if_cancelled()  # Ctrl-C does not reach a run's thread
            if not (line := sys.stdin.buffer.readline()):
                raise click.Abort
        word = line.decode(errors="replace").strip().lower()
        if (answer := _ANSWERS.get(word) if word else default) is not None:
            return answer
        terminal.note("Type y or n.")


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
    """Read until the keys stop. A flush would miss the rest of a long paste, or of a sentence."""
    keys = bytearray()
    with input_mode(lines=False):
        while has_keys(_QUIET_S) and (more := os.read(sys.stdin.fileno(), 1 << 16)):
            keys += more
    if keys:
        terminal.note("What you typed before this question does not answer it.", dim=True)
        set_aside.append(keys.decode(errors="replace"))
