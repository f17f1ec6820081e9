"""Reads all of a skill's files for its needs, within bounds on size and time."""

import posixpath
import re
import textwrap
import time
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

import msgspec
from msgspec.structs import replace

from skillyard.core.code import SCRIPTS
from skillyard.core.errors import SkillyardError
from skillyard.core.limits import format_size
from skillyard.core.mcp import DECLARING_FILES
from skillyard.core.needs import Need
from skillyard.skills.needs import access, stated
from skillyard.skills.needs.install_lines import install_lines
from skillyard.skills.needs.known import name_of
from skillyard.skills.needs.manifests import is_manifest, read_manifest
from skillyard.skills.needs.matching import Matcher
from skillyard.skills.needs.scripts import Language, language_of, read_script
from skillyard.skills.needs.values import (
    FILE_BYTES,
    Analysis,
    Read,
    Script,
    Unread,
    distinct,
    is_sample,
    line_at,
    text_of,
)

SECONDS = 20
"""The CPU time after which no further file is read."""
TOO_SLOW = f"The analysis had used its {SECONDS} s"

_BLOCK = re.compile(r"(?m)^[ \t]*(`{3,}+|~{3,}+) *+(\w*+).*+\n((?:.*\n)*?)(?:[ \t]*\1|.*\Z)")
_LANGUAGES: dict[str, Language] = {
    **dict.fromkeys(("bash", "sh", "shell", "zsh", "console"), "shell"),
    **dict.fromkeys(("python", "py"), "python"),
    **dict.fromkeys(("javascript", "js"), "npm"),
}
_PROMPT = re.compile(r"(?m)^[ \t]*\$ ((?:.*\\\n)*.*)|^.+")
_NOT_SHELL = re.compile(
    r"(?m)^[ \t]*(?:[\w.-]+(?: = |\((?!\)))|from |import )"
    r"|(?<!<)<\w[^<>\n]*>|(?<=\s)\[[^\s\[][^\]\n]{0,200}\]|(?<=\w)\|(?=[\w-])"
)
_FUNCTION = re.compile(r"(?m)^[ \t]*(?:function +([\w-]+)|([\w-]+) *\(\) *\{)")


def survey(files: Collection[str], read: Read) -> Analysis:
    """Analyse a skill's files. Those that are left after `SECONDS` are listed as unread."""
    found = _Survey(files)
    deadline = time.thread_time() + SECONDS
    # Documents come last, since they matter least if time runs out.
    for file in sorted(files, key=lambda file: (file.lower() != "skill.md", _is_prose(file), file)):
        if "node_modules/" in file:
            continue
        if time.thread_time() > deadline:
            found.unread.append(Unread(file, TOO_SLOW))
        elif _may_show_needs(file, data := read(file)):
            found.add(file, data)
    return found.analysis()


def _is_prose(file: str) -> bool:
    return file.lower().endswith((".md", ".mdx", ".rst"))


def _may_show_needs(file: str, data: bytes) -> bool:
    if _is_prose(file) or is_manifest(file) or file in DECLARING_FILES:
        return True
    is_script = file.endswith(SCRIPTS) or data.startswith(b"#!") or b"# /// script" in data
    return is_script and not file.endswith((".min.js", ".d.ts"))


class _Survey:
    def __init__(self, files: Collection[str]) -> None:
        self._found = Analysis(modules=_own_modules(files))
        self._own_programs = {posixpath.basename(file) for file in files}
        self._examples: list[tuple[str, int, Script]] = []
        """The code blocks of the instructions, each with the number of lines above it."""
        self.unread = self._found.unread

    def add(self, file: str, data: bytes) -> None:
        if len(data) > FILE_BYTES:
            self.unread.append(Unread(file, f"It is larger than {format_size(FILE_BYTES)}"))
            return
        text = text_of(data)
        self._own_programs |= {"".join(names) for names in _FUNCTION.findall(text)}
        try:
            self._found.needs.extend(stated.needs_in(file, text, self.unread))
        except (SkillyardError, msgspec.MsgspecError, RecursionError) as error:
            self.unread.append(Unread(file, str(error).rstrip(".")))
        if _is_prose(file):
            self._add_prose(file, text)
            return
        if manifest := read_manifest(file, text):
            self._found.manifests.append(manifest)
            self._found.needs.extend(manifest.needs)
            if manifest.error:
                self.unread.append(Unread(file, manifest.error))
        if not is_manifest(file) and file not in DECLARING_FILES:
            self._add_script(file, text)

    def _add_prose(self, file: str, text: str) -> None:
        self._found.needs.extend(install_lines(file, text))
        if file.lower() != "skill.md":
            return
        for block in _BLOCK.finditer(text):
            if (language := _LANGUAGES.get(block[2])) and "@test" not in block[3]:  # not Bats
                code, above = textwrap.dedent(block[3]), line_at(text, block.start())
                for need in access.needs_in(file, code, language, is_example=True):
                    self._found.needs.append(replace(need, line=need.line + above))
                code = _runnable_shell(code, block[2]) if language == "shell" else code
                self._examples.append((file, above, read_script(file, code, language)))

    def _add_script(self, file: str, text: str) -> None:
        language = language_of(file, text)
        script = self._found.scripts[file] = read_script(file, text, language)
        if script.error:
            self.unread.append(Unread(file, script.error))
        self._found.needs.extend(install_lines(file, text))
        if not is_sample(file):
            self._found.needs.extend(access.needs_in(file, text, language, is_example=False))

    def analysis(self) -> Analysis:
        needs, matcher = list(self._found.needs), Matcher(self._found.needs)
        for file, script in self._found.scripts.items():
            for need in self._used(file, script, matcher):
                needs.append(replace(need, optional=True) if is_sample(file) else need)
        for file, above, script in self._examples:
            for need in self._used(file, script, matcher):
                # An example may import anything, such as the reader's own modules.
                if need.basis == "known" or need.kind == "program":
                    is_package = need.kind != "program"
                    optional = need.optional or is_package
                    needs.append(replace(need, line=need.line + above, optional=optional))
        return replace(self._found, needs=list(_one_per_package(distinct(needs))))

    def _used(self, file: str, script: Script, matcher: Matcher) -> Iterator[Need]:
        for need in script.needs:
            if need.kind == "program" and need.value not in self._own_programs:
                yield matcher.for_program(need)
        for each in self._found.outside_imports(file, script):
            yield matcher.for_import(each, file)


def _one_per_package(needs: list[Need]) -> Iterator[Need]:
    """Keep all that is declared, and of the other ways to ask for a package only the best."""
    seen = set()
    for need in needs:
        is_package = need.kind in ("python", "npm")
        key = (need.kind, name_of(need.kind, need.value) if is_package else need.value)
        if need.basis == "declared" or key not in seen:
            yield need
        seen.add(key)


def _own_modules(files: Collection[str]) -> set[str]:
    """Name the skill's own Python modules. Scripts put any folder on sys.path, except a package."""
    paths = [PurePosixPath(file) for file in files if file.endswith(".py")]
    packages = {path.parent for path in paths if path.stem == "__init__"}
    folders = {folder.name for path in paths for folder in path.parents}
    return folders | {path.stem for path in paths if path.parent not in packages}


def _runnable_shell(block: str, label: str) -> str:
    """Blank out `<placeholders>`, `a|b` choices, lines of other languages, prompts and output."""
    if label == "console" or re.search(r"(?m)^[ \t]*\$ ", block):
        block = _PROMPT.sub(lambda line: line[1] or "", block)
    return _NOT_SHELL.sub("_", block)
