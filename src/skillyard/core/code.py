"""Tells which files are scripts, and which of them a shell line runs. No I/O."""

import posixpath
import re
from collections.abc import Iterator, Sequence

SHELL = (".sh", ".bash", ".zsh")
SCRIPTS = (*SHELL, ".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".rb", ".pl", ".ps1")
LOADABLE = (*SCRIPTS, ".pyc", ".pyd", ".pth", ".so", ".dylib", ".node", ".jsx", ".tsx", ".pm")

_TEMPLATES = re.compile(r"(^|/)(assets|templates?)/", re.IGNORECASE)
# A word that may stand before the script in a command that runs it.
_RUNNER = re.compile(
    r"\w+=.*|(.*/)?(python[\d.]*|(ba|z|da)?sh|node|npx|tsx|ts-node|bun|deno|ruby|perl|pwsh|uv|env"
    r"|time|timeout|nice|nohup|xargs|exec|source|\.)"
)
_KEYWORDS = re.compile(r"^\s*((if|then|else|elif|while|until|do|!|\{)\s+)+")


def is_script(path: str, start: bytes) -> bool:
    """Whether a skill's file is meant to be run, and is not a template to copy and edit."""
    is_code = path.endswith(SCRIPTS) or start.startswith((b"#!", b"\x7fELF"))
    return is_code and not _TEMPLATES.search(path)


def script_in(words: Sequence[str]) -> int | None:
    """Return the index of the word that names the file or module which a command runs."""
    for index, word in enumerate(words):
        if _RUNNER.fullmatch(word) or word.startswith("-"):
            continue
        # After a runner, other words may be its own: `uv run`, `timeout 5`.
        has_runner = any("=" not in each for each in words[:index])
        if not has_runner or words[index - 1] == "-m" or "/" in word or word.endswith(SCRIPTS):
            return index
    return None


def started_by(line: str) -> Iterator[tuple[str, bool]]:
    """Yield the relative path of each thing a shell line runs, and whether it is a module."""
    folder = ""
    for command in re.split(r"[;&|()`\n]", re.sub(r"""\\\n|["']""", "", line)):
        words = _KEYWORDS.sub("", command).replace("<", " ").split()
        if (index := script_in(words)) is None:
            continue
        if words[index] in ("cd", "pushd"):
            there = posixpath.join(folder, words[-1])
            folder = re.sub(r".*\$\{?WORKSPACE\}?/?", "", there)
        elif index and words[index - 1] == "-m":
            yield posixpath.normpath(posixpath.join(folder, words[index].replace(".", "/"))), True
        else:
            yield posixpath.normpath(posixpath.join(folder, words[index])), False
