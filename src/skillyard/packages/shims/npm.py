"""The shim for `npm` and `npx`. The rest, such as `npm run`, goes to the real npm."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from . import exit_missing, exit_not_a_name, split

_VALUED = (
    "--prefix",
    "-C",
    "--registry",
    "--omit",
    "--include",
    "--loglevel",
    "--cache",
    "--depth",
)
_SPEC = re.compile(r"((?:@[\w.-]+/)?\w[\w.-]*)(?:@([^:/]*))?")
_MODULES = os.environ.get("SKILL_NODE_MODULES")
# With npm's own semver. A tag such as `latest` is no range, and any version will do for it.
_OUT_OF_RANGE = """
const [npm, version, range] = process.argv.slice(1);
const semver = require("module").createRequire(npm)("semver");
console.log(semver.validRange(range) !== null && !semver.satisfies(version, range));
"""


def main(arguments: list[str]) -> None:
    words = split(arguments, _VALUED)
    match words.operands:
        case ["install" | "i" | "add" | "ci" | "clean-install", *specs]:
            for folder in words.values("--prefix", "-C"):
                os.chdir(folder)
            _require(specs or _declared())
            print("up to date")
        case ["exec" | "x" as command, *_]:
            run_tool(arguments[arguments.index(command) + 1 :])
        case ["root"] if _MODULES and words.values("-g", "--global"):
            print(_MODULES)
        case ["ls" | "list", *specs] if specs:
            _require(specs)
            for name, _ in map(_parse, specs):
                print(f"{name}@{_manifest(name).get('version')}")
        case _:
            npm = _real_npm() or sys.exit("npm is not installed.")
            os.execv(npm, [npm, *arguments])


def run_tool(arguments: list[str]) -> None:
    words = split(arguments, (*_VALUED, "-p", "--package"), stop=True)
    if words.options == [("--version", "")] and not words.operands:
        main(arguments)
    if not words.operands:
        sys.exit("npx: name the tool to run.")
    tool, *rest = words.operands
    name, wanted = _parse(tool)
    folders = [str(modules / ".bin") for modules in _module_folders()]
    os.environ["PATH"] = os.pathsep.join([*folders, os.environ["PATH"]])
    if packages := words.values("-p", "--package"):
        _require(packages)
    elif wanted or "/" in name or not shutil.which(name):
        _require([tool])
        programs, name = _manifest(name).get("bin"), name.rpartition("/")[2]
        if isinstance(programs, dict) and name not in programs:
            name = next(iter(programs), name)
    os.execvp(name, [name, *rest])


def _require(specs: list[str]) -> None:
    if missing := [f"npm:{spec}" for spec in specs if not _is_met(*_parse(spec))]:
        exit_missing(missing)


def _parse(spec: str) -> tuple[str, str]:
    match = _SPEC.fullmatch(spec) or exit_not_a_name(spec)
    return match[1], match[2] or ""


def _is_met(name: str, wanted: str) -> bool:
    version, npm = _manifest(name).get("version"), _real_npm()
    if not (version and wanted and npm):
        return bool(version)
    check = ["node", "-e", _OUT_OF_RANGE, "--", os.path.realpath(npm), version, wanted]
    return subprocess.run(check, capture_output=True, text=True).stdout.strip() != "true"


def _declared() -> list[str]:
    """List the dependencies of the nearest package.json, or else of the skill's."""
    for folder in (Path.cwd(), *Path.cwd().parents, Path(os.environ.get("SKILL_DIR", "."))):
        if os.path.isfile(folder / "package.json"):
            project = _load(folder)
            ranges = project.get("devDependencies", {}) | project.get("dependencies", {})
            return [f"{name}@{wanted}" for name, wanted in ranges.items()]
    sys.exit("npm: there is no package.json here.")


def _module_folders() -> list[Path]:
    """List the `node_modules` to look in. An MCP server has secrets, so it gets only ours."""
    near = () if "SKILLYARD_SERVER" in os.environ else (Path.cwd(), *Path.cwd().parents)
    own = [folder / "node_modules" for folder in near]
    return list(filter(os.path.isdir, [*own, Path(_MODULES)] if _MODULES else own))


def _manifest(name: str) -> dict[str, Any]:
    folders = (modules / name for modules in _module_folders())
    return next((_load(each) for each in folders if os.path.isfile(each / "package.json")), {})


def _load(folder: Path) -> dict[str, Any]:
    return dict(json.loads((folder / "package.json").read_text("utf-8-sig")))


def _real_npm() -> str | None:
    ours = os.path.dirname(os.path.realpath(sys.argv[0]))
    others = [folder for folder in os.get_exec_path() if os.path.realpath(folder) != ours]
    return shutil.which("npm", path=os.pathsep.join(others))
