"""Reads a chat's lines from a terminal, with history and the completion of `/names`."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.output import create_output

from skillyard.cli import terminal
from skillyard.core.paths import data_dir
from skillyard.core.text import shorten, well_formed

Names = Callable[[], Mapping[str, str]]
"""What can follow a `/`, each with its description."""


def typed_lines(names: Names, redact: Callable[[str], str]) -> Iterator[str]:
    """Until Ctrl-D. Ctrl-C drops the line."""
    completer = _SlashCompleter()
    editor: PromptSession[str] = PromptSession(
        [("bold", "> ")],
        history=_history(redact),
        completer=completer,
        reserve_space_for_menu=5,
        output=create_output(sys.stderr),
    )
    while True:
        try:
            completer.names = names()
            terminal.note()
            yield editor.prompt()
        except KeyboardInterrupt:
            terminal.note("To leave: /exit, or Ctrl-D.", dim=True)
        except EOFError:
            return


class _SlashCompleter(Completer):
    names: Mapping[str, str]

    def get_completions(self, document: Document, _: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        for name, description in self.names.items():
            if typed and f"/{name}".startswith(typed):
                about = shorten(terminal.plain(description), 60)
                yield Completion(terminal.plain(f"/{name}"), -len(typed), display_meta=about)


class _RedactedHistory(FileHistory):
    def __init__(self, path: str, redact: Callable[[str], str]) -> None:
        super().__init__(path)
        self._redact = redact

    def store_string(self, string: str) -> None:
        super().store_string(self._redact(well_formed(string)))


def _history(redact: Callable[[str], str]) -> History:
    path = data_dir() / "chat_history"
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
    except OSError as error:
        terminal.warn(f"Cannot keep what you type in {path}: {error.strerror}.")
        return InMemoryHistory()
    return _RedactedHistory(str(path), redact)
