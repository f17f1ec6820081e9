"""Reads typed text: a chat's turns, with history and `/names`, and the answers to questions."""

import re
import sys
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping

import click
from prompt_toolkit import PromptSession
from prompt_toolkit.application import get_app
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.enums import DEFAULT_BUFFER
from prompt_toolkit.filters import Condition, has_focus
from prompt_toolkit.history import History
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import create_output

from skillyard.cli import questions, terminal
from skillyard.core import chat_history
from skillyard.core.text import shorten, unix_lines

_PASTE_GAP_S = 0.1
_TEXT_KEYS = (Keys.Enter, Keys.ControlJ, Keys.Tab, Keys.BracketedPaste)

Names = Callable[[], Mapping[str, str]]
"""What can follow a `/`, each with its description."""


def typed_lines(names: Names, redact: Callable[[str], str], is_kept: bool) -> Iterator[str]:
    """Yield each line that is typed, until Ctrl-D. Ctrl-C drops the line."""
    completer = _SlashCompleter()
    editor: PromptSession[str] = PromptSession(
        [("bold", "> ")],
        history=_History(redact, is_kept),
        key_bindings=_keys,
        completer=completer,
        reserve_space_for_menu=5,
        output=create_output(sys.stderr),
    )
    while True:
        try:
            completer.names = names()
            if questions.set_aside:
                terminal.note("Up brings back what you typed before the question.", dim=True)
            terminal.note()
            line = editor.prompt()
            questions.set_aside.clear()
            yield line
        except KeyboardInterrupt:
            terminal.note("To leave: /exit, or Ctrl-D.", dim=True)
        except EOFError:
            return


def typed_answer() -> str:
    """Read a line, or a paste of several. Ctrl-C and Ctrl-D raise as in `questions.confirm`."""
    questions.set_aside_typed_ahead()
    editor: PromptSession[str] = PromptSession(
        [("bold", "Answer: ")], key_bindings=_keys, output=create_output(sys.stderr)
    )
    try:
        return editor.prompt().strip()
    except EOFError:
        raise click.Abort from None


_keys = KeyBindings()


@_keys.add("enter", filter=has_focus(DEFAULT_BUFFER))
@_keys.add("c-j", filter=has_focus(DEFAULT_BUFFER))
def _send_or_break_line(event: KeyPressEvent) -> None:
    """Send the line on Enter, unless more text follows at once, as in an unmarked paste."""
    queue = event.key_processor.input_queue

    def next_key() -> str | None:
        while True:
            if key := next((k.key for k in queue if k.key != Keys.CPRResponse), None):
                return key
            if not questions.has_keys(_PASTE_GAP_S) or event.app.input.closed:
                return None
            queue.extend(event.app.input.read_keys())

    following = next_key()
    if event.data == "\r" and following == Keys.ControlJ:  # CR LF is one line end
        return
    if following and (following in _TEXT_KEYS or len(following) == 1):
        event.current_buffer.insert_text("\n")
    else:
        event.current_buffer.validate_and_handle()


@Condition
def _is_at_a_name() -> bool:
    return bool(re.fullmatch(r"/\S*", get_app().current_buffer.text))


@_keys.add("tab", filter=~_is_at_a_name)
def _insert_tab(event: KeyPressEvent) -> None:
    event.current_buffer.insert_text("\t")


class _SlashCompleter(Completer):
    names: Mapping[str, str]

    def get_completions(self, document: Document, _: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        for name, description in self.names.items():
            if typed and f"/{name}".startswith(typed):
                about = shorten(terminal.plain(description), 60)
                yield Completion(terminal.plain(f"/{name}"), -len(typed), display_meta=about)


class _History(History):
    def __init__(self, redact: Callable[[str], str], is_kept: bool) -> None:
        super().__init__()
        self._redact, self._is_kept = redact, is_kept

    async def load(self) -> AsyncGenerator[str, None]:
        for keys in reversed(questions.set_aside):
            yield terminal.plain(unix_lines(keys)).rstrip("\n")
        async for entry in super().load():
            yield entry

    def load_history_strings(self) -> list[str]:
        try:
            return chat_history.entries()[::-1]
        except OSError:
            return []

    def store_string(self, string: str) -> None:
        if not self._is_kept:  # Up still finds it, until the chat ends
            return
        try:
            chat_history.add(self._redact(string))
        except OSError as error:
            terminal.warn(f"Cannot keep what you type in {chat_history.path()}: {error.strerror}.")
