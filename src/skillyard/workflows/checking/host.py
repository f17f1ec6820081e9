"""Checks a workflow against the host's tools, skills, permissions, rubric and limits."""

from collections.abc import Collection, Sequence

import msgspec

from skillyard.core.json_text import Place
from skillyard.core.limits import Limits
from skillyard.workflows import document as d
from skillyard.workflows import graph
from skillyard.workflows.checking.findings import Findings
from skillyard.workflows.loading import sections_of

ALLOW_FIX = "Turn off read_only, and take bash out of disable_tools."


class Admission(msgspec.Struct, frozen=True):
    """What the host offers and allows."""

    limits: Limits
    tools: Collection[str]
    agent_tools: Collection[str] = ()
    """More tools, which an agent step can have and no call can use."""
    skills: Collection[str] | None = None
    """None allows any name."""
    allow_code: bool = False
    allow_shell: bool = False
    rubric: str | None = None
    required_sections: Sequence[str] = ()
    host_known: bool = True
    """False when the host that runs the workflow may have a rubric that this check lacks."""
    runs_commands: bool = True


class HostCheck:
    def __init__(self, admission: Admission, found: Findings) -> None:
        self.limits = admission.limits
        self._admission = admission
        self._found = found
        self._sections = None if admission.rubric is None else sections_of(admission.rubric)

    def check_size(self, workflow: d.Workflow) -> None:
        nodes = sum(1 for _ in graph.walk(workflow))
        self._check_limit(("root",), "workflow_nodes", nodes, f"The workflow's {nodes:,} nodes")

    def check(self, node: d.Node, place: Place) -> None:
        match node:
            case d.Code():
                self._check_allowed(place, "code", self._admission.allow_code)
            case d.Call():
                self._check_call(node, place)
            case d.Deliver(is_report=False):
                pass
            case d.Generative():
                tools = [*self._admission.tools, *self._admission.agent_tools]
                for index, tool in enumerate(node.tools or ()):
                    self._found.unknown((*place, "tools", index), "tool", tool, tools)
                for index, skill in enumerate(node.skills):
                    self._check_skill(skill, (*place, "skills", index))
                self._check_sections(node.sections, (*place, "sopSection"))
            case d.Parallel():
                count, at = len(node.branches), (*place, "branches")
                self._check_limit(at, "workflow_branches", count, f"{count} branches")
            case d.Map() if self._found.is_written(at := (*place, "maxConcurrency")):
                self._check_limit(at, "map_concurrency", node.max_concurrency, "'maxConcurrency'")

    def _check_call(self, call: d.Call, place: Place) -> None:
        match call.via:
            case "executor":
                self._check_allowed((*place, "via"), "code", self._admission.allow_code)
            case "shell":
                self._check_allowed((*place, "via"), "shell", self._admission.allow_shell)
                if call.skill:
                    self._check_skill(call.skill, (*place, "skill"))
            case "tool" if call.tool:
                if call.tool == "bash":  # a shell call by another name
                    self._check_allowed((*place, "tool"), "shell", self._admission.allow_shell)
                self._found.unknown((*place, "tool"), "tool", call.tool, self._admission.tools)

    def _check_skill(self, name: str, place: Place) -> None:
        if self._admission.skills is not None:
            self._found.unknown(place, "skill", name, self._admission.skills)

    def _check_sections(self, names: list[str], place: Place) -> None:
        if self._sections is not None:
            for name in names:
                self._found.unknown(place, "section", name, self._sections)
        elif names and self._admission.host_known:
            message = "This step follows a rubric, and none was given."
            fix = "Give one with --rubric (in Python, rubric)."
            self._found.add(place, "rubric_missing", message, fix)
        if left_out := [name for name in self._admission.required_sections if name not in names]:
            message = "The host requires sections of its rubric that this step does not follow."
            fix = f"Add to 'sopSection': {', '.join(left_out)}."
            self._found.add(place, "section_required", message, fix)

    def _check_allowed(self, place: Place, what: str, is_allowed: bool) -> None:
        if not is_allowed:
            message = f"This step needs {what}, which the host has not allowed."
            fix = f"If you trust the workflow, pass --allow-{what} (in Python, allow_{what}=True)."
            self._found.add(place, f"{what}_not_allowed", message, fix)
        elif not self._admission.runs_commands:
            message = f"This step needs {what}, and the settings allow no commands."
            self._found.add(place, "commands_disabled", message, ALLOW_FIX)

    def _check_limit(self, place: Place, limit: str, amount: int, what: str) -> None:
        if amount > getattr(self.limits, limit):
            error = self.limits.exceeded(limit, what)
            self._found.add(place, error.code, error.message, error.fix)
