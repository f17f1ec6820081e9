"""Turns bytes into text, and tidies text for messages."""

import re

_SURROGATE = re.compile("[\ud800-\udfff]")
# Hidden from chardet, which would call a coloured log binary.
_TERMINAL_CODES = bytes.maketrans(b"\a\x1b", b"  ")


def encoding_of(data: bytes) -> str | None:
    """The name of the codec that `data` was saved with, or None when it is binary."""
    import chardet  # slow to import

    found = chardet.detect(
        data.translate(_TERMINAL_CODES),
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(data) + 1,
        compat_names=False,
        no_match_encoding="utf-8",
    )["encoding"]
    return "utf-8" if found == "ascii" else found


def decode(data: bytes) -> str | None:
    """The text in `data`, without a byte-order mark, or None when it is binary."""
    encoding = encoding_of(data)
    return data.decode(encoding, "replace") if encoding else None


def encoding_note(encoding: str | None) -> str:
    """A line to show above text that was not saved as UTF-8. Empty for UTF-8."""
    return f"[Read as {encoding}.]\n" if encoding and not encoding.startswith("utf-8") else ""


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def well_formed(text: str) -> str:
    """Replace the lone surrogates that undecodable arguments and file names leave in a `str`."""
    return _SURROGATE.sub("\ufffd", text)


def shorten(text: str, width: int) -> str:
    """Put `text` on one line of at most `width` characters."""
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 1].rstrip() + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(names: list[str], most: int = 10) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def first_match(pattern: str, text: str) -> tuple[int, int] | None:
    """Where `pattern` first matches. Call it through `bounded` if the pattern is a stranger's."""
    found = re.search(pattern, text)
    return found.span() if found else None
