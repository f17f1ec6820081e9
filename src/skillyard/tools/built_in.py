"""The list of our own tools. Each is a method, whose hints and docstring are what a model sees."""

from collections.abc import Iterable

from skillyard.core.errors import bad_input, did_you_mean
from skillyard.tools.commands import Shell
from skillyard.tools.disclosure import DisclosureTools
from skillyard.tools.files import FileTools
from skillyard.tools.function import FunctionTool
from skillyard.tools.packages import Packages
from skillyard.tools.submit import SUBMIT
from skillyard.tools.tool import Tool

_READING = {
    "skill_catalog": DisclosureTools,
    "skill_read_manifest": DisclosureTools,
    "skill_read_instructions": DisclosureTools,
    "skill_read_resource": DisclosureTools,
    "list_files": FileTools,
    "read_file": FileTools,
}
BUILT_IN: dict[str, type] = {
    **_READING,
    "write_file": FileTools,
    "edit_file": FileTools,
    "bash": Shell,
    "install_packages": Packages,
}
FOR_BOTS = (
    *("memory_search", "memory_save", "memory_forget"),
    *("schedule_create", "schedule_list", "schedule_cancel"),
)


def tool_names(own: Iterable[str]) -> list[str]:
    """Every tool that a run can have, given the host's `own`."""
    return [*BUILT_IN, SUBMIT, *FOR_BOTS, *own]


def check_names(mentioned: Iterable[str], own: Iterable[str]) -> None:
    """That the host's `own` tools take no name twice, and that each `mentioned` one exists."""
    names = tool_names(())
    for name in own:
        if name in names:
            raise bad_input("tool_invalid", f"Two tools are called '{name}'.", "Rename yours.")
        names.append(name)
    for name in mentioned:
        if name not in names:
            fix = f"{did_you_mean(name, names)}The tools are: {', '.join(names)}."
            raise bad_input("tool_not_found", f"There is no tool '{name}'.", fix)


def built_in_tools(owners: Iterable[object]) -> list[Tool]:
    """Those that `owners` have, always in the same order."""
    by_type = {type(owner): owner for owner in owners}
    return [
        FunctionTool(
            getattr(by_type[kind], name),
            read_only=name in _READING,
            needs_approval=getattr(by_type[kind], "needs_approval", None),
            check=getattr(by_type[kind], "check", None),
        )
        for name, kind in BUILT_IN.items()
        if kind in by_type
    ]


def described_tools(*, with_commands: bool) -> list[Tool]:
    """For their definitions alone, before there is a run for them to work in."""
    kinds = {kind for kind in BUILT_IN.values() if with_commands or kind not in (Shell, Packages)}
    return built_in_tools(map(object.__new__, kinds))
