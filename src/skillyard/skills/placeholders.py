"""Fills in a skill's text: its arguments, and `$SKILL_DIR` however it names its folder. No I/O."""

import re
from collections.abc import Callable, Collection, Iterator

# Not `{base_dir}`, which is Python's, nor a bare `<skill-path>`, which is some other skill's.
_DIR = (
    r"(?:(?-i:baseDir)|(?:claude_|this[-_])?skill[-_]?"
    r"(?:dir(?:ectory)?|root|(?:path|folder)(?=[>}]+/)))"
)
_PLACEHOLDER = re.compile(
    rf"(?<!\$)\{{\{{ ?{_DIR} ?\}}\}}|(?<!\$)\{{{_DIR}\}}|<{_DIR}>|<path[-_]to[-_]this[-_]skill>"
    r"|\$\{(?:(?:CLAUDE_)?SKILL_DIR|(?-i:baseDir))\}(?!\w)|\$CLAUDE_SKILL_DIR\b"
    r"|(?<![\w${/])(?-i:SKILL_DIR)(?=/)",
    re.IGNORECASE,
)
# What a shell works out at the start of a path: `"$PROJECT"/…`, `$(git rev-parse …)/…`.
_COMMAND = r"\$\((?:[^()\n]|\([^()\n]{0,80}\)){1,120}\)"
_ROOT = rf'(?:{_COMMAND}|"{_COMMAND}"|"\$[^"\s]{{1,120}}")(?=/)'
_PIECE = r"\$\{[^{}\s]*\}|<[\w -]{1,40}>(?=/)|\{\w+\}|[\w.~@%+/-]+|\$|:(?=//)"
_PATH = re.compile(rf"({_ROOT})?((?:{_PIECE})+)")
_INSTALLED = re.compile(r"(?<![^/])skills/(?=([^/]+)(?:/([^/]+))?)")
_SIBLING = re.compile(r"\.\./([\w][\w.-]*)")
_ARGUMENT = re.compile(r"\$ARGUMENTS(?:\[(\d{1,4})\]|\b)|\$\{ARGUMENTS\}")
_VARIABLE = re.compile(r"\$SKILL_DIR\b")
_QUOTED = r"""\\(.)|"([^"]*)"|'([^']*)'"""
_WORD = re.compile(rf"(?:{_QUOTED}|\S)+")
_FENCE = re.compile(r"\s*(?:```+|~~~+)\s*([^\s`]*)[^`]*")
SHELLS = frozenset({"", "bash", "sh", "shell", "zsh", "console"})
# Single quotes mean nothing inside double ones, and after a letter one is an apostrophe.
_SHELL_WORD = re.compile(r"""\\.|"(?:\\.|[^"\\])*"|(?<!\w)'([^'\n]*)'""", re.DOTALL)


def fill_folder(
    text: str,
    names: Collection[str],
    files: Collection[str] = (),
    sibling: Callable[[str], str | None] = lambda name: None,
) -> str:
    """Resolve placeholders, and `…/skills/NAME/` for any of the skill's `names`.

    A bare path that is among `files` gets `$SKILL_DIR/` in front. That is for a workspace that
    has no links to them. `sibling` gives the name of a skill that lies beside this one.
    """

    def resolve(match: re.Match[str]) -> str:
        root, path = match[1] or "", match[2]
        for name, end in _installed(path):
            if name in names:
                return f"$SKILL_DIR{path[end:]}"
            if other := sibling(name):
                return f"$SKILL_DIR/../{other}{path[end:]}"
        if root:
            return root[0] + _PATH.sub(resolve, root[1:]) + path
        bare = path.removeprefix("./")
        return f"$SKILL_DIR/{bare}" if bare.rstrip(".") in files else path

    return _unquote_skill_dir(_PATH.sub(resolve, _PLACEHOLDER.sub("$SKILL_DIR", text)))


def fill_arguments(text: str, arguments: str) -> str:
    # Not shlex, which takes quadratic time over a long word and refuses an apostrophe.
    words = [
        re.sub(_QUOTED, r"\1\2\3", word[0])
        for word in _WORD.finditer(arguments if "$ARGUMENTS[" in text else "")
    ]

    def argument(match: re.Match[str]) -> str:
        return "".join(words[int(match[1]) : int(match[1]) + 1]) if match[1] else arguments

    return _ARGUMENT.sub(argument, text)


def siblings_named(text: str) -> set[str]:
    """Find the folder names that follow a `../`, or that may be installed skills'."""
    lines = (line for line in text.split("\n") if "skills/" in line)
    paths = (match[2] for line in lines for match in _PATH.finditer(line.replace('"', " ")))
    installed = {name for path in paths for name, _ in _installed(path)}
    return installed | {name.rstrip(".") for name in _SIBLING.findall(text)}


def _installed(path: str) -> Iterator[tuple[str, int]]:
    """Yield each NAME of `skills/NAME` or `skills/GROUP/NAME`, and where it ends."""
    if "skills/" in path and "://" not in path:
        for match in _INSTALLED.finditer(path):
            yield from ((match[part], match.end(part)) for part in (1, 2) if match[part])


def _unquote_skill_dir(markdown: str) -> str:
    """Take `$SKILL_DIR` out of single quotes, where a shell would not expand it.

    Code blocks in other languages stay as they are.
    """

    def requote(match: re.Match[str]) -> str:
        inside = match[1] or ""
        if not _VARIABLE.search(inside):
            return match[0]
        if set(_VARIABLE.sub("", inside)).isdisjoint('$`"\\'):
            return f'"{inside}"'
        return _VARIABLE.sub("'\"$SKILL_DIR\"'", match[0])

    return "".join(
        _SHELL_WORD.sub(requote, piece) if is_shell and "$SKILL_DIR" in piece else piece
        for piece, is_shell in _pieces(markdown)
    )


def _pieces(markdown: str) -> Iterator[tuple[str, bool]]:
    """Yield whole code blocks, as quotes may span lines, and other lines. True marks shell."""
    block: list[str] = []
    language = None
    for line in markdown.splitlines(keepends=True):
        if fence := _FENCE.match(line):
            yield "".join(block), language in SHELLS
            yield line, fence.end() < len(line)
            if fence.end() == len(line):
                language = fence[1].lower() if language is None else None
            block = []
        elif language is None:
            yield line, True
        else:
            block.append(line)
    yield "".join(block), language in SHELLS
