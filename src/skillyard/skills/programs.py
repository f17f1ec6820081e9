"""Finds the programs that a skill's scripts and instructions call. No I/O.

This reads shell without a full grammar, and passes over what it cannot make out: a missed program
costs less than a false alarm.
"""

import re
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

import msgspec

from skillyard.skills.requirements import Read, text_of


class ProgramCall(msgspec.Struct, frozen=True):
    program: str
    file: str
    line: int
    optional: bool = False
    """The file checks that it exists, so it may work without it."""


_NOT_PROGRAMS = frozenset(
    """
    alias bg break builtin case cd command compgen complete continue declare dirs disown done echo
    enable esac eval exit export false fg fi for function getopts hash history jobs kill let local
    mapfile popd printf pushd pwd read readarray readonly return select set shift shopt source test
    trap true type typeset ulimit umask unalias unset wait
    """.split()  # noqa: SIM905
)
_BEFORE_PROGRAM = re.compile(
    r"(?:if|then|elif|else|while|until|do|time|exec|env|nohup|[!{])$|[\w\[\]$\"]+\+?="
)
_PROGRAM = re.compile(r"(?!mcp__)[a-z][a-z0-9_+-]*[a-z0-9+]|Rscript")

_QUOTED = r"""'[^']*'|\\[\s\S]"""
_SUBSTITUTION = rf"""\$\((?:{_QUOTED}|"[^"]*"|[^()]|\((?:[^()]|\([^()]*\))*+\))*+\)"""
_WORD = (
    rf"""(?:\w+\+?=\([^)]*\)|{_SUBSTITUTION}|"(?:\\[\s\S]|{_SUBSTITUTION}|[^"])*+"|{_QUOTED}"""
    r"""|`[^`]*`|\$\{[^}]*\}|[^\s;&|()<>])++"""
)
_TOKEN = re.compile(
    rf"\\\n|#.*|(?P<test>\[\[\s[\s\S]*?\s\]\]|\(\(.*\)\))|[\d&]?[<>]+&? *(?:{_WORD})?"
    rf"|(?P<operator>;;|[\n;&|()])|(?P<word>{_WORD})"
)
_INSIDE_WORD = re.compile(rf"{_QUOTED}|({_SUBSTITUTION})")
_HERE_DOCUMENT = re.compile(r"""(?m)(?<!<)<<-? *['"\\]?(\w+).*\n((?:.*\n)*?\s*\1)\b""")
_FUNCTION = re.compile(r"(?m)^\s*(?:function +([\w-]+)|([\w-]+) *\(\))")
_LOOKUP = re.compile(r"""(?:command -v|which|type|hash)[ (]["']?([\w+-]+)""")

_SHEBANG = re.compile(r"#! *\S*/(?:env +(?:-\S+ +)*)?([\w.-]+)")
_CHILD_PROCESS = re.compile(
    r"(?m)^(?![ \t]*(?:#|//|\*|>>>)).*?"
    r"(?:\bsubprocess\.(?:run|call|check_call|check_output|Popen)|\bos\.(?:system|popen)"
    r"|\bcreate_subprocess_exec|\b(?:execSync|execFile|execFileSync|spawn|spawnSync))"
    r"""\(\s*[\[(]?\s*f?["'`]([\w+-]+)["'` ]"""
)
_SCRIPT_SUFFIXES = ("", ".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".R")

_SHELL_BLOCK = re.compile(
    r"(?m)^[ \t]*(`{3,}|~{3,}) *(?:(bash|sh|shell|zsh|console)\b)?.*\n((?:.*\n)*?)[ \t]*\1"
)
_NOT_SHELL = re.compile(
    r"\b[\w-]+(?: = |\((?!\)))|\b(?:from|import) "
    r"|<\w[^<>\n]*>|(?<=\s)\[[^\s\[][^\]\n]*\]|(?<=\w)\|(?=[\w-])"
)
_PROMPT = re.compile(r"(?m)^[ \t]*\$ ((?:.*\\\n)*.*)|^.+")


def called(files: Collection[str], read: Read) -> list[ProgramCall]:
    """List each call of a program by its bare name, by path and line."""
    texts = {
        file: text_of(read(file))
        for file in sorted(files)
        if file.lower() == "skill.md" or PurePosixPath(file).suffix in _SCRIPT_SUFFIXES
    }
    own = {PurePosixPath(file).name for file in files}
    own |= {"".join(names) for text in texts.values() for names in _FUNCTION.findall(text)}
    calls = []
    for file, text in texts.items():
        looked_for = _LOOKUP.findall(text)
        calls += [
            ProgramCall(name, file, text.count("\n", 0, at) + 1, name in looked_for)
            for at, name in sorted(_in_file(file, text))
            if _PROGRAM.fullmatch(name) and name not in _NOT_PROGRAMS and name not in own
        ]
    return calls


def _in_file(file: str, text: str) -> Iterator[tuple[int, str]]:
    """Yield the offset and name of each command. Ignored text is blanked, to keep offsets."""
    if file.lower() == "skill.md":
        for block in _SHELL_BLOCK.finditer(text):
            if block[2] and "@test" not in block[3]:  # Bats has commands of its own
                yield from _in_shell(_as_typed(block[3], block[2]), block.start(3))
        return
    interpreter = shebang[1] if (shebang := _SHEBANG.match(text)) else ""
    yield 0, interpreter
    if interpreter in ("sh", "bash", "dash", "zsh") or file.endswith((".sh", ".bash")):
        yield from _in_shell(text, 0)
    elif interpreter or PurePosixPath(file).suffix:
        yield from ((call.start(1), call[1]) for call in _CHILD_PROCESS.finditer(text))


def _as_typed(block: str, language: str) -> str:
    """Blank out `<placeholders>`, `a|b` choices, lines of other languages, prompts and output."""
    if language == "console" or re.search(r"(?m)^[ \t]*\$ ", block):
        block = _PROMPT.sub(lambda line: (line[1] or "").rjust(len(line[0])), block)
    return _NOT_SHELL.sub(lambda match: "?" * len(match[0]), block)


def _in_shell(source: str, offset: int) -> Iterator[tuple[int, str]]:
    source = _HERE_DOCUMENT.sub(
        lambda match: match[0].removesuffix(match[2]).ljust(len(match[0])), source
    )
    is_first, is_pattern = True, False  # where in a command we are; whether in a `case` label
    for token in _TOKEN.finditer(source):
        word, operator, at = token["word"], token["operator"], offset + token.start()
        if operator:
            is_pattern = operator == ";;" or (is_pattern and operator != ")")
            is_first = is_first or operator != "("
        elif token["test"]:
            is_first = False
        elif word and is_pattern:
            is_pattern = word != "esac"
        elif word:
            for inner in _INSIDE_WORD.finditer(word):
                if inner[1] and not inner[1].startswith("$(("):
                    yield from _in_shell(inner[1][2:-1], at + inner.start() + 2)
            if is_first and not _BEFORE_PROGRAM.match(word):
                yield at, word
                is_first, is_pattern = False, word == "case"
