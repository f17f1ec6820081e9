"""The shim for `uv` and `uvx`."""

import os
import re
import shutil
import tomllib
from pathlib import Path

from . import exit_missing, exit_unsupported, pip, split

_VALUED = (
    *pip.VALUED,
    *("-w", "--with", "--with-requirements", "--with-editable", "--from", "--directory"),
    *("--project", "--extra", "--group", "--env-file", "--package", "--color"),
)
_SCRIPT_BLOCK = re.compile(r"^# /// script *\n((?:#(?: .*)?\n)*?)# /// *$", re.MULTILINE)


def main(arguments: list[str]) -> None:
    leading = split(arguments, _VALUED, stop=True)
    for folder in leading.values("--directory"):
        os.chdir(folder)
    match leading.operands:
        case ["pip", "sync", *files]:
            pip.main(["install", *(f"-r{file}" for file in split(files, _VALUED).operands)])
        case ["pip", *rest]:
            pip.main(rest)
        case ["add", *rest] | ["tool", "install", *rest]:
            pip.main(["install", *rest])
        case ["run", *rest]:
            _run(rest)
        case ["tool", "run", *rest]:
            run_tool(rest)
        case ["sync", *_]:
            project = tomllib.loads(Path("pyproject.toml").read_text("utf-8-sig"))
            pip.require(project.get("project", {}).get("dependencies", []))
        case []:
            print("uv (Skillyard's stand-in)")
        case [command, *_]:
            exit_unsupported(f"uv {command}")


def run_tool(arguments: list[str]) -> None:
    words = split(arguments, _VALUED, stop=True)
    if not words.operands:
        exit_unsupported("uvx")
    tool, *rest = words.operands
    package = tool.removesuffix("@latest").replace("@", "==")
    pip.require([*(words.values("--from") or [package]), *words.values("-w", "--with")])
    program = re.split(r"[^\w.-]", tool)[0]
    os.execvp(program, [program, *rest])


def _run(arguments: list[str]) -> None:
    words = split(arguments, _VALUED, stop=True)
    if not words.operands:
        exit_unsupported("uv run")
    for folder in words.values("--directory"):
        os.chdir(folder)
    # A comma parts two requirements, unless it is within one's versions or extras.
    given = words.values("-w", "--with", "--with-editable")
    needed = [each for text in given for each in re.split(r",\s*(?=\w)(?![^\[]*\])", text)]
    for file in words.values("--with-requirements"):
        needed += pip.lines_of(Path(file))
    command, target = words.operands, words.operands[0]
    if words.values("-m", "--module"):
        command = ["python", "-m", *command]
    elif target == "-":
        command = ["python", *command]
    elif target.endswith(".py") or words.values("-s", "--script"):
        command = ["python", *command]
        if block := _SCRIPT_BLOCK.search(Path(target).read_text("utf-8-sig", "replace")):
            needed += tomllib.loads(re.sub(r"(?m)^# ?", "", block[1])).get("dependencies", [])
    pip.require(needed)
    if "/" not in command[0] and not shutil.which(command[0]):
        exit_missing([command[0]])
    os.execvp(command[0], command)
