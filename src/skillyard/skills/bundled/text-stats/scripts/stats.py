"""Measures a text or Markdown document: prints the key figures, and writes stats.md."""

import re
import sys
import unicodedata
from pathlib import Path

from charset import encoding_of
from prose import UNSPACED, WORDS_A_MINUTE, Counts, count_prose

USAGE = "Give one file name. Run: python scripts/stats.py FILE"


_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1a\xad\u200b\ufeff]")


def run(source: Path) -> str:
    notes: list[str] = []
    text = _read_document(source, notes)
    counts = count_prose(text, notes)
    if not counts.words:
        sys.exit(f"{source.name} has no words outside code. Give a document with text.")
    if UNSPACED.search(text):
        notes.append("Each Chinese or Japanese character counts as a word.")
    target = _free_path("stats.md")
    try:
        target.write_text(_markdown(source.name, counts, notes), "utf-8", "replace")
    except OSError as error:
        sys.exit(f"Cannot write {target}: {error.strerror}. Run in a writable folder.")
    lines = [*_summary(source.name, counts), *(f"Note: {note}" for note in notes)]
    return "\n".join([*lines, f"Wrote {target}."])


def _read_document(path: Path, notes: list[str]) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        cause = f"Cannot read {path}: {error.strerror}."
        sys.exit(f"{cause} Give the path of a text file.")
    encoding = encoding_of(data, notes)
    if not encoding or data.startswith(rb"{\rtf"):
        sys.exit(f"{path.name} is not plain text. Save it as .txt or .md first.")
    text = data.decode(encoding, "replace")
    return "\n".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).splitlines())


def _free_path(name: str) -> Path:
    """Add a number to `name` if it is taken, so that no file is overwritten."""
    path, number = Path(name), 1
    while path.exists():
        number += 1
        path = Path(name.replace(".", f"-{number}."))
    return path


def _summary(name: str, counts: Counts) -> list[str]:
    lines = [f"{name} has {_size(counts)}.", f"Reading time: {_reading_time(counts)}."]
    if counts.frequent:
        words = ", ".join(f"{_shorten(word, 30)} ({n})" for word, n in counts.frequent[:5])
        lines.append(f"Most frequent words: {words}.")
    for sentence, length in counts.longest[:1]:
        lines.append(f'Longest sentence, {_plural(length, "word")}: "{_shorten(sentence, 120)}"')
    return lines


def _markdown(name: str, counts: Counts, notes: list[str]) -> str:
    lines = [
        f"# Statistics of {_escape(name)}\n",
        f"{_size(counts)}.",
        f"Reading time: {_reading_time(counts)}, at {WORDS_A_MINUTE} words a minute.",
        *notes,
        "\n## Most frequent words\n",
        'English function words, such as "the", are left out.\n',
        "| Word | Count |\n| --- | --: |",
        *(f"| {_escape(word)} | {count} |" for word, count in counts.frequent),
        "\n## Longest sentences\n",
        *(f"- {_plural(n, 'word')}: {_escape(_shorten(text, 1000))}" for text, n in counts.longest),
    ]
    return "\n".join(lines) + "\n"


def _size(counts: Counts) -> str:
    words, sentences = _plural(counts.words, "word"), _plural(counts.sentences, "sentence")
    return f"{words}, {sentences} and {_plural(counts.paragraphs, 'paragraph')}"


def _reading_time(counts: Counts) -> str:
    minutes = counts.words / WORDS_A_MINUTE
    return "under a minute" if minutes < 1 else f"about {_plural(round(minutes), 'minute')}"


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "s")


def _shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def _escape(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", text)


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] in ("-h", "--help"):
        sys.exit(USAGE)
    summary = run(Path(sys.argv[1]))
    sys.stdout.buffer.write(f"{summary}\n".encode(errors="replace"))  # UTF-8 in any locale
