"""Brings stored data to today's shape. This is the only place that knows an older one. No I/O.

To change a stored shape, such as the name of a setting, raise `events.VERSION` and add a step to
`STEPS`. A step is never edited once it is released, and it imports no default from the live code.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import msgspec

from skillyard.core import events
from skillyard.core.limits import GIB, KIB, MIB

Data: TypeAlias = dict[str, Any]

PLAN = "plan"
"""The type of a schedule's plan. Every other type is an event's."""


def upgrade(version: int, type: str, data: Data) -> Data:
    """Return `data`, which was stored in format `version`, as it would be stored today."""
    if type == "schedule.created":
        data = data | {"plan": upgrade(version, PLAN, data["plan"])}
    elif type == PLAN:
        data = data | {"v": events.VERSION, "run": upgrade(version, "run.started", data["run"])}
    for step in STEPS[version - 1 :]:
        data = step(type, data)
    return data


def read(version: int, type: str, stored: bytes | str) -> Any:
    """Decode stored JSON as today's struct. Raises `msgspec.DecodeError` if it is damaged."""
    if version < events.VERSION:
        try:
            stored = msgspec.json.encode(upgrade(version, type, msgspec.json.decode(stored)))
        except (LookupError, TypeError, AttributeError) as error:
            raise msgspec.ValidationError(f"it is no {type} of format {version}") from error
    return _decoder(type).decode(stored)


def read_plan(stored: bytes | str) -> events.Plan:
    plan: events.Plan = read(msgspec.json.decode(stored, type=_Versioned).v, PLAN, stored)
    return plan


class _Versioned(msgspec.Struct):
    v: int = 1


@cache
def _decoder(type: str) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(events.Plan if type == PLAN else events.STORED[type])


def _to_format_2(type: str, data: Data) -> Data:
    match type:
        case "run.started":  # It left out its defaults, and the tools that it was offered.
            settings = _SETTINGS_1 | data["settings"]
            settings["limits"] = _LIMITS_1 | settings["limits"]
            settings["limits"]["map_copied_items"] = 1_000_000  # a map copied any list
            # Grants went by a skill's name, whatever its digest.
            grants = settings.pop("grants", {}).items()
            tools = (*_TOOLS_1, *data.get("tools", ()))
            if (job := data["job"]).get("kind") == "workflow":
                root = _with_loops_continuing(job["document"]["root"])
                job = job | {"document": job["document"] | {"root": root}}
            return data | {
                "job": job,
                "settings": settings,
                "trusted": [given | {"name": name, "digest": None} for name, given in grants],
                "offered": [name for name in tools if name not in settings["disable_tools"]],
                "kept": {name: settings[name] for name in ("read_only", "ask", "disable_tools")},
            }
        case "effect.prepared" if data["key"].startswith("/root"):
            # A workflow's steps showed a judge less, and filled `{a?}` in with the word null.
            return data | {"is_compared": False}
        case "plan":
            return data | {"made_at": data["timing"].get("start", 0)}
    return data


def _with_loops_continuing(node: Data) -> Data:
    """In format 1, a workflow went on after a loop whose `until` never held."""
    again = _with_loops_continuing
    match node["node"]:
        case "chain":
            return node | {"steps": [*map(again, node["steps"])]}
        case "parallel":
            return node | {"branches": [*map(again, node["branches"])]}
        case "route":
            named = node["branches"].items()
            return node | {"branches": {name: x | {"body": again(x["body"])} for name, x in named}}
        case "map":
            return node | {"body": again(node["body"])}
        case "loop":
            return node | {"body": again(node["body"]), "onMaxIters": "continue"}
        case "workflow":
            return node | {"workflow": node["workflow"] | {"root": again(node["workflow"]["root"])}}
    return node


STEPS: list[Callable[[str, Data], Data]] = [_to_format_2]
"""The first takes format 1 to 2, and so on."""

# fmt: off
_TOOLS_1 = (
    "skill_catalog", "skill_read_manifest", "skill_read_instructions", "skill_read_resource",
    "list_files", "read_file", "write_file", "edit_file", "bash", "install_packages", "submit",
    "memory_search", "memory_save", "memory_forget",
    "schedule_create", "schedule_list", "schedule_cancel",
)
_SETTINGS_1: Data = {
    "model": "local", "guided": True, "sandbox": "auto", "allow_code": False, "allow_shell": False,
    "read_only": False, "ask": [], "disable_tools": [], "limits": {}, "auto_install": False,
}
_LIMITS_1 = {
    "skill_md_bytes": MIB, "skill_files": 5_000, "skill_bytes": 100 * MIB,
    "archive_bytes": 50 * MIB, "rounds": 50, "tool_calls": 200, "tokens": 100_000_000,
    "disclosed_bytes": 4 * MIB, "run_seconds": 1_800, "shown_bytes": 32 * KIB,
    "image_bytes": 3 * MIB, "catalog_chars": 8_000, "artifact_files": 1_000, "artifact_bytes": GIB,
    "command_seconds": 120, "command_max_seconds": 900, "memory_bytes": 4 * GIB,
    "open_files": 1_024, "processes": 256, "file_bytes": GIB, "stream_bytes": 8 * MIB,
    "output_bytes": GIB, "workflow_nodes": 200, "workflow_branches": 8, "map_concurrency": 8,
    "concurrency": 4, "agent_calls": 50, "judge_calls": 100, "workflow_tool_calls": 100,
    "agent_rounds": 8, "agent_seconds": 120, "remembered_bytes": 64 * KIB, "recall_chars": 4_000,
    "bot_schedules": 50, "request_bytes": 16 * MIB, "upload_bytes": 100 * MIB,
    "requests_a_minute": 6_000, "queued_runs": 1_000, "lease_seconds": 30, "saved_files": 10_000,
    "saved_bytes": GIB, "parse_depth": 128, "parse_values": 1_000_000, "parse_bytes": 16 * MIB,
}
# fmt: on
