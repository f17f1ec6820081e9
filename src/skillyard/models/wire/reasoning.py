"""Takes out the reasoning that some models write before their answer, in the text itself."""

import re
from collections.abc import Callable

_NAMES = ("think", "thinking", "thought", "reasoning", "seed:think")
_NAME = "|".join(_NAMES)
_OPENING = re.compile(rf"\s*<({_NAME})>")
_BLOCK = re.compile(rf"""\s*<({_NAME})>.*?(?<![`'"])</\1>\s*""", re.DOTALL)
_ANY_TAG = re.compile(rf"</?({_NAME})>")
_PART_OF_A_TAG = re.compile(r"<[/\w:]{0,12}\Z")


def answer_in(text: str, cut: bool) -> str:
    """Return a whole reply's text without its reasoning. `cut` says that it met the token limit."""
    rest = _after_blocks(text)
    if opening := _OPENING.match(rest):  # Never closed. With a space after it, it is a word.
        return rest if rest[opening.end() :].startswith(" ") and not cut else ""
    return rest if rest != text else text[lone_tag_end(text) :]


def lone_tag_end(text: str) -> int:
    """Find where the answer starts if the prompt's template held the opening tag, or return 0."""
    tag = _ANY_TAG.search(text)
    if not tag or not tag[0].startswith("</") or text.lstrip().startswith(("{", "[")):
        return 0
    before, after = text[: tag.start()], text[tag.end() :]
    in_code = len(re.findall("`+", before)) % 2
    in_sentence = re.search(r"[\w,:] \Z", before[-2:]) and not after.startswith("\n\n")
    if in_code or in_sentence or re.match(r"""[.,)'"”]""", after):
        return 0
    return len(text) - len(after.lstrip())


def _after_blocks(text: str) -> str:
    while block := _BLOCK.match(text):
        text = text[block.end() :]
    return text


class AnswerFilter:
    """Passes on a stream's text from the moment that it is known not to be reasoning."""

    def __init__(self, on_reasoning: Callable[[str], None]) -> None:
        self._on_reasoning, self._held, self._told = on_reasoning, "", 0
        self._is_inside = self._is_answer = False

    def feed(self, piece: str) -> str:
        if self._is_answer:
            return piece
        self._held += piece
        if self._is_inside and ">" not in piece:
            self._tell(len(self._held))
            return ""
        rest = _after_blocks(self._held)
        self._is_inside = bool(_OPENING.match(rest))
        may_open = any(f"<{name}>".startswith(rest.lstrip()) for name in _NAMES)
        self._is_answer = not (self._is_inside or may_open)
        self._tell(len(self._held) - (0 if self._is_inside else len(rest)))
        return rest if self._is_answer else ""

    def _tell(self, end: int) -> None:
        """Pass on the reasoning up to `end`, without its tags."""
        new = _PART_OF_A_TAG.sub("", self._held[self._told : end])
        self._told += len(new)
        if thought := _ANY_TAG.sub("", new):
            self._on_reasoning(thought)
