"""Finds what one command needs, by following the scripts that it starts and their imports."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice

import msgspec

from skillyard.core.fs.tree import with_parents
from skillyard.core.needs import Need
from skillyard.core.text import unix_lines
from skillyard.skills.agent_plugin import SHARED
from skillyard.skills.needs import known
from skillyard.skills.needs.matching import Matcher
from skillyard.skills.needs.scripts import language_of, read_command, read_script
from skillyard.skills.needs.values import FILE_BYTES, Analysis, Import, Script, distinct, is_sample

_SKILL = "$SKILL_DIR/"
"""The prefix that tells a skill's file from a workspace's, whose path is relative."""
_MOST_SCRIPTS = 500
_NODE_ENDINGS = ("", ".js", ".mjs", ".cjs", ".ts", "/index.js", "/index.ts")


class CommandNeeds(msgspec.Struct, frozen=True):
    needs: list[Need] = []
    """Its packages and programs."""
    python: str = ""
    """The `requires-python` that holds for it."""
    scripts: list[str] = []
    """The skill's files that it runs or imports."""


def for_command(
    argv: Sequence[str],
    analysis: Analysis | None,
    read_workspace: Callable[[str], bytes | None],
    *,
    skill_dir: str = "",
    plugin_dir: str = "",
    workspace_dir: str = "",
) -> CommandNeeds:
    """Find the needs of a command, which has a skill if `analysis` is given.

    `read_workspace` gives the bytes at a relative path, or None. The folders are the absolute
    paths that the command knows them by.
    """
    command = read_command(argv)
    if command == Script():
        return CommandNeeds()
    analysis = analysis or Analysis()
    folders = {skill_dir: _SKILL, plugin_dir: _SKILL + SHARED, workspace_dir: ""}
    files = _Files(analysis, read_workspace, folders)
    return _Search(analysis, files).run(command)


class _Files:
    """The scripts of the skill and of the workspace, as a command finds them."""

    def __init__(
        self,
        analysis: Analysis,
        read_workspace: Callable[[str], bytes | None],
        folders: dict[str, str],
    ) -> None:
        self._analysis, self._read = analysis, read_workspace
        self._prefixes = {"$WORKSPACE/": "", "$PWD/": ""}
        self._prefixes |= {f"{folder}/": prefix for folder, prefix in folders.items() if folder}
        self._tried: set[str] = set()
        self.scripts = {_SKILL + file: script for file, script in analysis.scripts.items()}

    def started(self, path: str, by: str) -> list[str]:
        """Find the script that the file `by` starts."""
        if found := self._find(path) or self._find(posixpath.join(posixpath.dirname(by), path)):
            return [found]
        if not by and "$" not in path:
            return []
        # The folder is worked out as the script runs, so go by the file's name.
        name = "/" + posixpath.basename(path)
        beside = self._find(posixpath.dirname(by) + name) if "/" in by else None
        return [beside] if beside else [file for file in self.scripts if file.endswith(name)]

    def imported(self, each: Import, by: str) -> list[str] | None:
        """Find the local files that an import loads. None means that it is of a package."""
        here = each.folder or posixpath.dirname(by)
        if each.kind == "npm":
            if not each.module.startswith("."):
                own = f"node_modules/{known.top_module('npm', each.module)}/package.json"
                return None if self._read(own) is None else []
            paths = (posixpath.join(here, each.module + ending) for ending in _NODE_ENDINGS)
            return [found for path in paths if (found := self._find(path))][:1]
        module = each.module.lstrip(".")
        if level := len(each.module) - len(module):
            return self._modules(posixpath.join(here, *[".."] * (level - 1)), module)
        if near := self._modules(here, module) or self._modules("", module):
            return near
        if module.partition(".")[0] not in self._analysis.modules:
            return None
        # Scripts edit sys.path, so any folder of the skill may be on it.
        folders = {folder for file in self._analysis.scripts for folder in with_parents(file)[:-1]}
        roots = (_SKILL + folder for folder in ("", *sorted(folders)))
        return [path for root in roots for path in self._modules(root, module)]

    def _modules(self, folder: str, module: str) -> list[str]:
        stems = (posixpath.join(folder, stem) for stem in with_parents(module.replace(".", "/")))
        paths = (stem + ending for stem in stems for ending in ("/__init__.py", ".py"))
        return [found for path in paths if (found := self._find(path))]

    def _find(self, path: str) -> str | None:
        path = posixpath.normpath(path) if path.startswith("/") else path
        for spelled, prefix in self._prefixes.items():
            if path.startswith(spelled):
                path = prefix + path.removeprefix(spelled)
        path = posixpath.normpath(path)
        if path not in self._tried and not path.startswith(("$", "/", "../")):
            self._tried.add(path)
            if (data := self._read(path)) is not None:
                self.scripts[path] = _workspace_script(path, data)
        # A skill's files also appear in the workspace, wherever the name is free.
        return next((each for each in (path, _SKILL + path) if each in self.scripts), None)


def _workspace_script(path: str, data: bytes) -> Script:
    # As an interpreter reads it: in UTF-8, whatever it was saved in.
    text = unix_lines(data[:FILE_BYTES].decode("utf-8-sig", "replace"))
    return read_script(path, text, language_of(path, text))


class _Search:
    """Follows a command through the scripts that it runs or imports, and gathers their needs."""

    def __init__(self, analysis: Analysis, files: _Files) -> None:
        self._analysis, self._files = analysis, files
        self._matcher = Matcher(analysis.needs)
        self._reached: list[str] = []

    def run(self, command: Script) -> CommandNeeds:
        needs, scripts = list(self._needs_of("", command)), [command]
        for path in self._reached:  # which grows meanwhile
            scripts.append(self._files.scripts[path])
            needs += self._needs_of(path, scripts[-1])
        languages: set[str] = {language for script in scripts for language in script.languages}
        if any(need.kind == "program" and need.basis == "guessed" for need in needs):
            languages = {"python", "npm"}  # any declared package may have that program
        languages |= {need.kind for need in needs}
        manifests = [
            manifest
            for manifest in self._analysis.manifests
            if manifest.file not in self._analysis.scripts and not is_sample(manifest.file)
        ]
        declared = [need for each in manifests for need in each.needs if need.kind in languages]
        if not any(need.basis == "guessed" or _is_large(need) for need in needs):
            declared = [need for need in declared if not _is_large(need)]
        pythons = [script.python for script in scripts]
        if "python" in languages:
            pythons += [manifest.python for manifest in manifests]
        own = [path.removeprefix(_SKILL) for path in self._reached if path.startswith(_SKILL)]
        return CommandNeeds(distinct([*needs, *declared]), next(filter(None, pythons), ""), own)

    def _needs_of(self, path: str, script: Script) -> Iterator[Need]:
        for started in script.runs:
            self._reach(self._files.started(started, path))
        for need in script.needs:
            if need.kind == "program":
                yield self._matcher.for_program(need)
            else:
                yield need if path.startswith(_SKILL) else self._matcher.for_request(need)
        own_block = Matcher(script.needs)
        for each in script.imports:
            if (local := self._files.imported(each, path)) is not None:
                self._reach(local)
            elif own_block.for_import(each, path).basis in ("known", "guessed"):
                yield from self._package_for(each, path.removeprefix(_SKILL))

    def _package_for(self, each: Import, file: str) -> Iterator[Need]:
        need = self._matcher.for_import(each, file)
        may_go_unused = each.optional or each.lazy
        if need.basis == "guessed":
            if not may_go_unused:
                yield need
                yield from self._uncommon_packages if each.kind == "python" else ()
        elif need.basis == "declared" or not (may_go_unused and _is_large(need)):
            yield need

    @cached_property
    def _uncommon_packages(self) -> list[Need]:
        """The first few packages that the skill names and no table has. Any may hold the module."""
        named = (n for n in self._analysis.needs if (n.kind, n.basis) == ("python", "named"))
        rare = (n for n in named if not known.is_known("python", known.name_of(n.kind, n.value)))
        return list(islice(rare, 3))

    def _reach(self, paths: list[str]) -> None:
        for path in paths:
            if path not in self._reached and len(self._reached) < _MOST_SCRIPTS:
                self._reached.append(path)


def _is_large(need: Need) -> bool:
    return known.is_large(known.name_of(need.kind, need.value))
