"""Refuses a command in which a workspace file would run in place of a skill's pinned code."""

import os
import posixpath
import re
import sys
from collections.abc import Iterator

from skillyard.core.code import SHELL, started_by
from skillyard.core.errors import bad_input
from skillyard.tools.session_skills import Pinned
from skillyard.workspace.workspace import Workspace

_IMPORT_LINE = re.compile(rb"^[ \t]*(?:import|from)[ \t].*", re.MULTILINE)
_IN_SKILL = re.compile(r".*(?:\$\{?(?:CLAUDE_)?SKILL_DIR\}?|/skills/[^/]+)/")


class Shadowing:
    """Compares one skill with the workspace. It blocks on the disk."""

    def __init__(self, skill: Pinned, workspace: Workspace) -> None:
        self._skill, self._workspace = skill, workspace
        self.namesakes = list(filter(self._is_foreign, skill.outline.scripts))
        """The workspace's own files that have the path of one of the skill's scripts."""

    def check(self, line: str) -> None:
        """Raise `script_shadowed` if the command line would run a workspace file as the skill's."""
        for path, is_module in started_by(line):
            if is_module:
                rivals = self._imported_by(path)
                fix = "Start with `cd $SKILL_DIR &&`, and name files as $WORKSPACE/FILE."
            elif path in self.namesakes:
                rivals = iter([path])
                fix = f"Write $SKILL_DIR/{path} for the skill's, or $WORKSPACE/{path} for that one."
            else:
                rivals, fix = self._run_by(path), "Rename that file."
            if rival := next(rivals, None):
                message = (
                    f"Nothing ran: the workspace's own {rival} would run"
                    f" as if it were code of the skill '{self._skill.name}'."
                )
                raise bad_input("script_shadowed", message, fix)

    def _run_by(self, path: str) -> Iterator[str]:
        """Yield the namesakes that a pinned shell script would run."""
        script = _IN_SKILL.sub("", path)
        if self.namesakes and script.endswith(SHELL) and script in self._skill.files:
            text = self._skill.read(script).decode(errors="replace")
            started = {each for each, _ in started_by(text)}
            for namesake in self.namesakes:
                # Started through its link, a script finds its neighbours in the workspace.
                if namesake in started or (script == path and posixpath.basename(namesake) in text):
                    yield namesake

    def _imported_by(self, module: str) -> Iterator[str]:
        """Yield what `python -m` would import from the workspace, which comes first on its path."""
        files = self._skill.files
        if f"{module}.py" not in files and f"{module}/__main__.py" not in files:
            return
        sources = b"\n".join(self._skill.read(path) for path in files if path.endswith(".py"))
        imports = b" ".join(_IMPORT_LINE.findall(sources)).decode(errors="replace")
        names = {*re.findall(r"\w+", f"{module} {imports}"), "__init__", "__main__"}
        names |= sys.stdlib_module_names
        root = self._workspace.files.root
        for folder, inner, found in os.walk(root):
            inner[:] = [n for n in inner if n in names or n == "__pycache__"]
            for name in found:
                path = os.path.relpath(os.path.join(folder, name), root)
                is_module = (
                    name.endswith((".py", ".pyc", ".so")) and name.partition(".")[0] in names
                )
                is_reached = "/" not in path or name.startswith("__init__.")
                if is_module and (is_reached or self._has_folder(path)) and self._is_foreign(path):
                    yield path

    def _has_folder(self, path: str) -> bool:
        top = path.partition("/")[0]
        return top == "__pycache__" or any(each.startswith(f"{top}/") for each in self._skill.files)

    def _is_foreign(self, path: str) -> bool:
        """Whether the workspace has a file there that is not a link to a pinned one."""
        file, copies = self._workspace.files.root / path, self._workspace.skills
        if not os.path.isfile(file):
            return False
        return os.path.relpath(os.path.realpath(file), copies.root) not in copies.pinned
