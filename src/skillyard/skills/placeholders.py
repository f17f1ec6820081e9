"""Rewrites the many ways in which skills name their own folder as `$SKILL_DIR`. No I/O."""

import re
import shlex
from collections.abc import Collection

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
_PATH = re.compile(r"(?:\$\{[^{}\s]*\}|<[\w -]{1,40}>(?=/)|\{\w+\}|[\w.~$@%+/-]|:(?=//))+")
_SIBLING = re.compile(r"\.\./([\w][\w.-]*)")
_ARGUMENT = re.compile(r"\$ARGUMENTS(?:\[(\d{1,4})\]|\b)|\$\{ARGUMENTS\}")


def fill_folder(text: str, names: Collection[str], files: Collection[str] = ()) -> str:
    """Resolve placeholders, and `…/skills/NAME/` for any of the skill's `names`.

    A bare path that is among `files` gets `$SKILL_DIR/` in front. That is for a workspace where
    the skill's files are not linked in.
    """
    installed = re.compile(rf"(?:^|/)skills/(?:{'|'.join(map(re.escape, names))})(?=/|$)")

    def resolve(match: re.Match[str]) -> str:
        path = match[0]
        if "://" not in path and (prefix := installed.search(path)):
            return "$SKILL_DIR" + path[prefix.end() :]
        bare = path.removeprefix("./")
        return f"$SKILL_DIR/{bare}" if bare.rstrip(".") in files else path

    return _PATH.sub(resolve, _PLACEHOLDER.sub("$SKILL_DIR", text))


def fill_arguments(text: str, arguments: str) -> str:
    try:
        words = shlex.split(arguments) if "$ARGUMENTS[" in text else []
    except ValueError:  # an apostrophe
        words = arguments.split()
    return _ARGUMENT.sub(
        lambda match: "".join(words[int(match[1]) :][:1]) if match[1] else arguments, text
    )


def siblings_named(text: str) -> set[str]:
    """The folder names that follow a `../`."""
    return {name.rstrip(".") for name in _SIBLING.findall(text)}
