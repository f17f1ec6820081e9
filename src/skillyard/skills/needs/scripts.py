"""Reads a script or a command line for what it uses, with the code that it holds inline. No I/O."""

import posixpath
import re
from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from skillyard.core.code import SCRIPTS, SHELL
from skillyard.core.needs import Need
from skillyard.skills.needs.shell import Command, Shell, parse_shell
from skillyard.skills.needs.values import Import, Script

Language = Literal["python", "npm", "shell"]

_NODE_SUFFIXES = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")
_SHEBANG = re.compile(r"#! *\S*/(?:env +(?:-\S+ +)*)?([\w.-]+)")
_PROGRAM = re.compile(r"(?!mcp__)[a-z0-9][a-z0-9_+-]*[a-z0-9+]|Rscript")
_INSTALLERS = frozenset({"pip", "pip3", "uv", "uvx", "npm", "npx"})
"""The installers that commands get a shim for. Any other would not find what Skillyard installs."""
_WRAPPERS = frozenset({"env", "exec", "nice", "nohup", "sudo", "time", "timeout", "xargs"})
# Options of wrappers, `uv run` and npx whose value is not what is run.
_WITH_VALUE = frozenset({"--with", "--python", "--project", "--package", "-p", "-u", "-I"})
# Never needs: the shell's built-ins, what any machine has, our shims, and system package managers.
_NO_NEED = frozenset(
    """
    alias bg break builtin case cd command compgen complete continue declare dirs disown do done
    echo elif else enable esac eval exit export false fg fi for function getopts hash history if
    jobs kill let local mapfile popd printf pushd pwd read readarray readonly return select set
    shift shopt source test then trap true type typeset ulimit umask unalias unset wait while
    awk base64 basename bash cat chmod chown cmp comm cp cut date dd df diff dirname du env expr
    find grep gunzip gzip head hostname id ln ls md5sum mkdir mktemp mv nl od paste readlink
    realpath rm rmdir sed seq sh sha256sum sleep sort split stat tail tar tee touch tr uname uniq
    wc which whoami xargs yes
    npm npx pip pip3 python python3 uv uvx
    apk apt apt-get brew choco conda dnf mamba open pacman pipx scoop start sudo winget xdg-open yum
    """.split()  # noqa: SIM905
)
_DEEPEST = 8
"""How many shells inside shells are read."""
_LONGEST = 500
"""How much of a folder or a variable is kept, since a script can make either grow without end."""


def language_of(file: str, text: str = "") -> Language | None:
    """Tell a script's language by its name, or else by its first line or its PEP 723 block."""
    if file.endswith((".min.js", ".d.ts")):
        return None
    if file.endswith(".py"):
        return "python"
    if file.endswith(_NODE_SUFFIXES):
        return "npm"
    if file.endswith(SHELL):
        return "shell"
    if re.search(r"(?m)^# /// script *$", text):
        return "python"
    return _interpreted_by(shebang[1]) if (shebang := _SHEBANG.match(text)) else None


def _interpreted_by(program: str) -> Language | None:
    if program in ("sh", "bash", "dash", "zsh"):
        return "shell"
    if program in ("node", "tsx", "ts-node", "bun"):
        return "npm"
    return "python" if program == "uv" or re.fullmatch(r"python[\d.]*", program) else None


def read_script(file: str, text: str, language: Language | None, depth: int = 0) -> Script:
    """Read code. A parser is imported only once there is code for it."""
    script = Script()
    if language == "python":
        from skillyard.skills.needs.python import read_python

        script = read_python(file, text)
    elif language == "npm":
        from skillyard.skills.needs.node import read_node

        script = read_node(file, text)
    elif language == "shell" and depth < _DEEPEST:
        script = _ShellReader(file, depth).read(parse_shell(text))
    if shebang := _SHEBANG.match(text):
        script.needs.insert(0, Need("program", shebang[1], file, 1))
    checked = set(re.findall(r"""(?:command -v|which|type|hash)[ (]["']?([\w+-]+)""", text))
    script.needs = [
        replace(need, optional=True) if need.value in checked else need
        for need in script.needs
        if need.kind != "program" or _is_need(need.value)
    ]
    return script


def read_command(argv: Sequence[str]) -> Script:
    return _ShellReader("", 0).read(Shell([Command(list(argv))]))


def _is_need(program: str) -> bool:
    return program not in _NO_NEED and bool(_PROGRAM.fullmatch(program))


class _ShellReader:
    """Follows a shell's commands in order, with its folder and its variables."""

    def __init__(self, file: str, depth: int) -> None:
        self._file, self._depth = file, depth
        self._script = Script()
        self._folder = ""
        self._variables: dict[str, str] = {}
        self._written: dict[str, Command] = {}

    def read(self, shell: Shell) -> Script:
        for command in shell.commands:
            words = [self._expanded(word) for word in command.words]
            if words and words[0] not in shell.functions:
                self._command(words, command)
        self._include_written()
        if shell.has_error:
            self._script.error = "Some of it does not parse as shell"
        return self._script

    def _expanded(self, word: str) -> str:
        def value(found: re.Match[str]) -> str:
            name = found[1] or found[2]
            return self._variables.get(name, f"${name}")

        return re.sub(r"\$(?:\{(\w+)\}|(\w+))", value, word) if "$" in word else word

    def _command(self, words: list[str], command: Command) -> None:
        while len(words) > 1 and words[0] in _WRAPPERS:
            words = _from_operand(words[1:])
        if not words:
            return
        program, arguments = posixpath.basename(words[0]), words[1:]
        if assignment := re.fullmatch(r"(\w+)=(.*)", words[0], re.DOTALL):
            if assignment[1] != "SKILL_DIR":
                self._variables[assignment[1]] = assignment[2][:_LONGEST]
        elif program in ("cd", "pushd"):
            self._folder = self._path(arguments[-1])[:_LONGEST] if arguments else ""
        elif program in ("source", "."):
            self._script.runs += map(self._path, arguments[:1])
        elif program in ("cat", "tee") and command.stdin:
            self._written[arguments[-1] if arguments else command.stdout] = command
        elif program in _INSTALLERS:
            self._installer([program, *arguments], command)
        elif language := _interpreted_by(program):
            self._program(program, command)
            self._interpreter(language, arguments, command)
        elif "/" in words[0] or program.endswith(SCRIPTS):
            self._script.runs.append(self._path(words[0]))
        else:
            self._program(program, command)

    def _program(self, name: str, command: Command) -> None:
        if _is_need(name):
            self._script.needs.append(Need("program", name, self._file, command.line))

    def _installer(self, words: list[str], command: Command) -> None:
        from skillyard.skills.needs.install_lines import installed_by

        self._script.languages.add("python" if words[0].startswith(("pip", "uv")) else "npm")
        for kind, value in installed_by(words):
            self._script.needs.append(Need(kind, value, self._file, command.line, "named"))
        if words[:2] == ["uv", "run"] and (rest := _from_operand(words[2:])):
            if rest[0] in ("-", "-m"):
                rest = ["python", *rest]
            self._command([f"./{rest[0]}"] if "--script" in words else rest, command)
        elif words[0] == "npx" and (rest := _from_operand(words[1:])) and _interpreted_by(rest[0]):
            self._interpreter("npm", rest[1:], command)

    def _interpreter(self, language: Language, arguments: list[str], command: Command) -> None:
        if language != "shell":
            self._script.languages.add(language)
        inline = r"-[ep]|--eval|--print" if language == "npm" else r"-[a-zA-Z]*c"
        words = iter(arguments)
        for word in words:
            if re.fullmatch(inline, word):
                return self._include(next(words, ""), language, command.line - 1)
            if word == "-m" and language == "python":
                return self._module(next(words, ""), list(words), command)
            if word == "-":
                break
            if word in ("-W", "-X", "-o", "-euo", "-r", "--import"):
                next(words, "")
            elif not word.startswith("-") and (language, word) != ("npm", "run"):
                return self._script.runs.append(self._path(word))
        return self._include(command.stdin, language, command.line)

    def _module(self, module: str, arguments: list[str], command: Command) -> None:
        if module == "pip":
            self._installer(["pip", *arguments], command)
        else:
            self._include(f"import {module}.__main__", "python", command.line - 1)

    def _include(self, code: str, language: Language, lines_above: int) -> None:
        """Add what inline code uses, as if this script used it."""
        inner, script = read_script(self._file, code, language, self._depth + 1), self._script
        script.languages |= inner.languages
        script.runs += map(self._path, inner.runs)
        script.needs += [replace(need, line=need.line + lines_above) for need in inner.needs]
        script.imports += [self._moved(each, lines_above) for each in inner.imports]
        script.python = script.python or inner.python

    def _moved(self, each: Import, lines_above: int) -> Import:
        return replace(each, line=each.line + lines_above, folder=self._path(each.folder))

    def _include_written(self) -> None:
        """Add the scripts that the shell writes, if it goes on to run anything."""
        script = self._script
        for path, command in self._written.items():
            if (script.runs or script.languages) and (language := language_of(path, command.stdin)):
                self._include(command.stdin, language, command.line)
        own = {posixpath.basename(path).removesuffix(".py") for path in self._written}
        script.imports = [each for each in script.imports if each.module.split(".")[0] not in own]

    def _path(self, word: str) -> str:
        return word if word.startswith("$") else posixpath.join(self._folder, word)


def _from_operand(words: list[str]) -> list[str]:
    """Drop the options, numbers and assignments that stand before what a wrapper runs."""
    for index, word in enumerate(words):
        is_value = index > 0 and words[index - 1] in _WITH_VALUE
        if word in ("-", "-m") or not (is_value or re.match(r"-|\d[\d.]*[smh]?$|\w+=", word)):
            return words[index:]
    return []
