"""Finds the `skillyard` commands in a shell block, and parses or runs them in this process."""

import os
import re
import shlex
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryFile
from unittest.mock import patch

import click

from skillyard.cli.main import cli, report

VARIABLE = re.compile(r"[A-Z_]+=")


def lines_of(block):
    lines = block.content.replace("\\\n", " ").splitlines()
    return [x[2:] for x in lines if x.startswith("$ ")] if block.info == "console" else lines


def commands_in(line):
    """Each as its arguments, its variables and its input. What a pipe would bring is made up."""
    if "skillyard " not in line:
        return
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = ["", *lexer]
    for place, word in enumerate(words):
        variables = list(takewhile(VARIABLE.match, reversed(words[:place])))
        before = words[place - len(variables) - 1]
        if word == "skillyard" and before in ("", "|", "&&", ";", "(", "<(", "--"):
            arguments = list(takewhile(lambda w: w.strip("|&;<>)"), words[place + 1 :]))
            match words[place + 1 + len(arguments) :]:
                case ["<", file, *_]:
                    piped = Path(file).read_text()
                case _:
                    piped = "Hello.\n" if before == "|" else ""
            yield arguments, dict(each.split("=", 1) for each in variables), piped


def parse(arguments):
    """Raises on an unknown command or flag, and on a missing, spare or mistyped value."""
    context, words = click.Context(cli, **cli.context_settings), list(arguments)
    command = cli.commands[name := words.pop(0)]
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        context = click.Context(command, context, name)
        command = command.commands[name := words.pop(0)]
    assert getattr(command, "invoke_without_command", True), f"{name} needs a command"
    command.make_context(name, words, context).close()


def run(arguments, variables, piped, expected=0):
    """Its input is a real file, since a command waits on that with `select`."""
    with TemporaryFile("w+") as stdin, patch("sys.stdin", stdin), patch.dict(os.environ, variables):
        stdin.write(piped)
        stdin.seek(0)
        try:
            status = cli.main(arguments, "skillyard", standalone_mode=False)
        except Exception as error:
            status = report(error)
    assert (status or 0) == expected, f"skillyard {shlex.join(arguments)} exited with {status}"
