"""Finds the figures, names and file names in a text, so that they can be checked. No I/O."""

import calendar
import re
from decimal import Decimal

TEXT = "md txt csv tsv json jsonl yaml yml toml xml log ini"
CODE = "py sh js mjs ts sql html css svg"
BINARY = "pdf docx xlsx pptx png jpg jpeg gif zip mp3 mp4"

_FILE = re.compile(
    rf"(?<![\w./:-])\w[\w./-]*\.(?:{'|'.join(f'{TEXT} {CODE} {BINARY}'.split())})\b", re.IGNORECASE
)
_MAKES = re.compile(
    r"\b(write|save|create|make|put|export|generate|produce|draft|store|convert|merge|turn|copy"
    r"|extract|combine|add|append)\b",
    re.IGNORECASE,
)
_AS_SOURCE = re.compile(r"\b(of|from|about|for|on|using|with|convert|merge|and)\W*\Z", re.I)
_AS_TARGET = re.compile(r"\b(into|called|named)\W*\Z", re.IGNORECASE)
_FIGURE = re.compile(r"(?:(?<![\w-])-)?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?|[$€£¥%]")
_SIGNS = {"$": "dollar|usd", "€": "euro|eur", "£": "pound|gbp", "¥": "yen|jpy", "%": "per ?cent"}
_LIST_NUMBER = re.compile(r"^[ #*]*\d{1,2}[.)] (?=\S)", re.MULTILINE)
_NAME = re.compile(r"""(?<=[a-z,] )["'*]*([A-Z][a-z]{2,})\b""")
_DATES = " ".join([*calendar.day_name, *calendar.month_name])


def is_kind(path: str, kinds: str) -> bool:
    return path.rpartition(".")[2].lower() in kinds.split()


def prints_only(code: str) -> bool:
    """Whether Python code does nothing but print fixed text."""
    return bool(re.fullmatch(r"""(\s*print\(f?("[^"{]*"|'[^'{]*')\);?)+\s*""", code))


def file_names(text: str) -> list[str]:
    return list(dict.fromkeys(_FILE.findall(text)))


def asks_to_make(text: str) -> bool:
    return bool(_MAKES.search(text))


def files_to_make(text: str) -> list[str]:
    """Find the files that a text asks for: b.md, in "Write a summary of a.txt to b.md"."""
    names = []
    for found in _FILE.finditer(text):
        before = text[: found.start()].rpartition("\n")[2]
        if _AS_TARGET.search(before) or (asks_to_make(before) and not _AS_SOURCE.search(before)):
            names.append(found[0])
    return list(dict.fromkeys(names))


def new_figures(text: str, shown: str) -> list[str]:
    """Find the numbers and unit signs that are not in `shown`. 1,419 is the same as 1419.00."""
    known = {_value(figure) for figure in _FIGURE.findall(shown)}
    known |= {sign for sign, words in _SIGNS.items() if re.search(words, shown, re.IGNORECASE)}
    figures = dict.fromkeys(_FIGURE.findall(_LIST_NUMBER.sub("", text)))
    return [figure for figure in figures if _value(figure) not in known]


def without_new_figures(text: str, shown: str) -> str:
    return _without(text, new_figures(text, shown))


def without_echoes(output: str, command: str, shown: str) -> str:
    """Blank the figures in a command's output that the model made up and typed into the command.

    A lone digit may be in both by chance, so it counts only if its whole line is in the command.
    """
    typed = new_figures(command, shown)
    longer = [figure for figure in typed if len(figure) > 1]
    lines = output.splitlines()
    return "\n".join(_without(n, typed if len(n) > 4 and n in command else longer) for n in lines)


def new_names(text: str, shown: str) -> list[str]:
    """Find the capitalised words inside sentences that are not in `shown`."""
    known = f"{shown} {_DATES}".lower()
    return [name for name in dict.fromkeys(_NAME.findall(text)) if name.lower() not in known]


def _without(text: str, figures: list[str]) -> str:
    values = set(map(_value, figures))
    return _FIGURE.sub(lambda found: "[?]" if _value(found[0]) in values else found[0], text)


def _value(figure: str) -> Decimal | str:
    return Decimal(figure.replace(",", "")) if figure[-1].isdigit() else figure
