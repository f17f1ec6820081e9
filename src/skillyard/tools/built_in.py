"""The list of our own tools. Each is a method, whose hints and docstring are what a model sees."""

from collections.abc import Iterable

from skillyard.tools.disclosure import DisclosureTools
from skillyard.tools.files import FileTools
from skillyard.tools.function import FunctionTool
from skillyard.tools.packages import Packages
from skillyard.tools.shell import Shell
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


def built_in_tools(owners: Iterable[object]) -> list[Tool]:
    """Those that `owners` have, always in the same order."""
    by_type = {type(owner): owner for owner in owners}
    return [
        FunctionTool(
            getattr(by_type[kind], name),
            read_only=name in _READING,
            needs_approval=getattr(by_type[kind], "needs_approval", None),
        )
        for name, kind in BUILT_IN.items()
        if kind in by_type
    ]


def described_tools(*, with_commands: bool) -> list[Tool]:
    """For their definitions alone, before there is a run for them to work in."""
    kinds = {kind for kind in BUILT_IN.values() if with_commands or kind not in (Shell, Packages)}
    return built_in_tools(map(object.__new__, kinds))
