"""Finds the links and script paths in a skill's Markdown that lead to no file.

Skills are full of examples about other people's projects, so a path counts only where it is
plainly one of the skill's own.
"""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from posixpath import basename, dirname, join, normpath
from urllib.parse import unquote

from skillyard.core.text import shorten
from skillyard.skills.agent_plugin import file_named
from skillyard.skills.front_matter import Note
from skillyard.skills.placeholders import fill_folder

_FENCE = re.compile(r"[\s>]*(`{3,}|~{3,})\s*([^`\s]*)[^`]*$")
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_CODE_SPAN = re.compile(r"``.*?``|`[^`]*`")
_LINK = re.compile(
    r"""(?:\]\(\s*|^ {0,3}\[[^\]^]+\]:\s+)(?:<([^<>]+)>|((?:[^\s()]|\([^\s()]*\))+))"""
    r"""(?:\s+["'][^"']*["'])?\s*(?:\)|$)"""
)
_SHELLS = frozenset({"", "bash", "sh", "shell", "zsh", "console"})
_LABEL = re.compile(r"\[[^\[\]]*(?=\]\()")
_FILE_LIKE = re.compile(r"(?!/|www\.|path/to/)[\w./ ()+-]*(?:\.[A-Za-z]\w{0,7}|/)")
_OWN_PATH = re.compile(
    r"""(?<![\w./$}>~-])(\$SKILL_DIR"?/|(?:\./)?(?=(?:scripts|references|assets)/))"""
    r"([\w./-]*\w\.[A-Za-z]\w{0,7})(?![\w/*{<-]|\.\w)"
)


def missing_files(
    file: str, text: str, folder: Path, name: str, files: Collection[str]
) -> Iterator[Note]:
    """Note each path in one `file` of a skill that leads to nothing, where it is first named."""
    seen: set[str] = set()
    for line, path in _paths(file, text, {name, folder.name}, files):
        # The specification says from the skill's folder; Markdown says from the file's own.
        targets = [normpath(join(base, path)) for base in (dirname(file), "")]
        if path in seen or any(os.path.exists(folder / target) for target in targets):
            continue
        seen.add(path)
        if any(file_named(target, files) for target in targets):  # one of its plugin's
            continue
        fix = _suggestion(path, files) + "Add the file, or correct the path."
        yield Note("file_missing", f"There is no {shorten(path, 200)}.", fix, line)


def _paths(
    file: str, text: str, names: set[str], files: Collection[str]
) -> Iterator[tuple[int, str]]:
    """Yield each path in a Markdown file that seems to be the skill's own, with its line."""
    is_main = file.lower() == "skill.md"
    folders = {path.partition("/")[0] for path in files}
    for number, line, language in _lines(text):
        if "](" not in line and "]:" not in line and "/" not in line:
            continue
        line = fill_folder(line, "$SKILL_DIR", names)
        if language is None:
            for link in _LINK.finditer(_CODE_SPAN.sub("", line)):
                target = unquote(re.split("[#?]", link[1] or link[2])[0])
                if _FILE_LIKE.fullmatch(path := target.removeprefix("$SKILL_DIR/")):
                    yield number, path.removeprefix("./")
            line = _LINK.sub("", _LABEL.sub("", line))
        if language is None or language in _SHELLS:
            for prefix, path in _OWN_PATH.findall(line):
                # A project has a `scripts/` or `assets/` as often as a skill does.
                folder = path.partition("/")[0]
                likely = folder in folders or folder != "assets"
                if prefix.startswith("$") or (is_main and likely):
                    yield number, path


def _lines(text: str) -> Iterator[tuple[int, str, str | None]]:
    """Yield each line with its number, and the language of its code block, if it is in one."""
    opening, language = "", None
    text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    for number, line in enumerate(text.split("\n"), 1):
        fence = _FENCE.match(line)
        if fence and not opening:
            opening, language = fence[1], fence[2].lower()
        elif fence and fence[1].startswith(opening) and not fence[2]:
            opening, language = "", None
        else:
            yield number, line, language


def _suggestion(path: str, files: Collection[str]) -> str:
    name = basename(path).lower()
    moved = [file for file in files if basename(file).lower() == name]
    return f"Did you mean '{moved[0]}'? " if len(moved) == 1 and name != "skill.md" else ""
