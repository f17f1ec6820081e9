"""Every limit and its default."""

import math
from typing import Annotated

import msgspec

from skillyard.core.errors import SkillyardError

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

DAILY_CAP = "daily_cap"
"""The code of the error for a scope that has spent its `daily_cost_usd`."""

Count = Annotated[int, msgspec.Meta(gt=0, lt=1 << 62)]
Seconds = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
Dollars = Annotated[float, msgspec.Meta(gt=0, le=1e9)]


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Set by the host alone: neither a model nor a skill can raise one."""

    # A skill
    skill_md_bytes: Count = MIB
    skill_files: Count = 5_000
    skill_bytes: Count = 100 * MIB
    archive_bytes: Count = 50 * MIB
    clone_bytes: Count = GIB
    diff_bytes: Count = 128 * KIB
    resolve_seconds: Seconds = 120

    # A run
    rounds: Count = 50
    tool_calls: Count = 200
    tokens: Count = 100_000_000
    cost_usd: Dollars | None = None
    disclosed_bytes: Count = 4 * MIB
    run_seconds: Seconds = 1_800
    outage_seconds: Annotated[float, msgspec.Meta(ge=0, le=1e9)] = 3_600
    shown_bytes: Count = 32 * KIB
    image_bytes: Count = 3 * MIB
    catalog_chars: Count = 8_000
    reply_bytes: Count = 16 * MIB
    input_files: Count = 10_000
    input_bytes: Count = GIB
    artifact_files: Count = 1_000
    artifact_bytes: Count = GIB
    undo_bytes: Count = GIB
    patch_bytes: Count = 8 * MIB
    instructions_bytes: Count = 32 * KIB
    fetch_bytes: Count = 10 * MIB
    fetch_seconds: Seconds = 30

    # A command
    command_seconds: Seconds = 120
    command_max_seconds: Seconds = 900
    memory_bytes: Count = 4 * GIB
    open_files: Count = 1_024
    processes: Count = 256
    file_bytes: Count = GIB
    stream_bytes: Count = 8 * MIB
    output_bytes: Count = GIB
    background_commands: Count = 8
    background_seconds: Seconds = 3_600
    unread_bytes: Count = MIB
    install_bytes: Count = GIB
    secret_seconds: Seconds = 30

    # An MCP server
    mcp_start_seconds: Seconds = 60
    mcp_seconds: Seconds = 120
    mcp_bytes: Count = 16 * MIB
    mcp_pages: Count = 200

    # A workflow, with its children
    workflow_nodes: Count = 200
    workflow_branches: Count = 8
    map_concurrency: Count = 8
    map_copied_items: Count = 20
    concurrency: Count = 4
    agent_calls: Count = 50
    judge_calls: Count = 100
    workflow_tool_calls: Count = 100
    agent_rounds: Count = 8
    agent_seconds: Seconds = 120
    workflow_bytes: Count = 256 * MIB

    # A bot
    remembered_bytes: Count = 64 * KIB
    recall_chars: Count = 4_000
    bot_schedules: Count = 50
    schedule_failures: Count = 10

    # A scope
    daily_cost_usd: Dollars | None = None

    # A server
    request_bytes: Count = 16 * MIB
    upload_bytes: Count = 100 * MIB
    scope_upload_bytes: Count = 10 * GIB
    header_bytes: Count = 64 * KIB
    request_seconds: Seconds = 20
    request_files: Count = 1_000
    prompt_bytes: Count = 4 * MIB
    requests_a_minute: Count = 6_000
    queued_runs: Count = 1_000

    # A cluster
    lease_seconds: Seconds = 30
    saved_files: Count = 10_000
    saved_bytes: Count = GIB

    # JSON or YAML that we parse
    parse_depth: Count = 128
    parse_values: Count = 1_000_000
    parse_bytes: Count = 16 * MIB
    check_seconds: Seconds = 3
    check_bytes: Count = GIB

    def exceeded(self, name: str, what: str) -> SkillyardError:
        """Build the error for `what` going past the limit `name`, saying how to raise it."""
        return SkillyardError(
            "limit",
            f"{what} went past the limit of {self.describe(name)} ({name}).",
            f"Raise it with {_FLAGS.get(name, f'the setting limits.{name}')}.",
            bad_input=True,
            reason=name,
        )

    def most(self, name: str) -> float:
        """Return the limit `name` for comparing. One that is not set is infinite."""
        return math.inf if (value := getattr(self, name)) is None else float(value)

    def describe(self, name: str) -> str:
        value = getattr(self, name)
        if value is None:
            return "none"
        if name.endswith("_usd"):
            return format_cost(value)
        if name.endswith("_bytes"):
            return format_size(value)
        return f"{value:,g} s" if name.endswith("_seconds") else f"{value:,}"


_FLAGS = {
    "rounds": "--max-rounds",
    "tool_calls": "--max-tool-calls",
    "tokens": "--max-total-tokens",
    "cost_usd": "--max-cost",
    "run_seconds": "--timeout",
}


def format_cost(usd: float) -> str:
    """Give cents, or two significant digits of less than ten cents, so that only 0 reads as $0."""
    if not usd:
        return "$0"
    whole, fraction = f"{usd:,.{max(2, 1 - math.floor(math.log10(usd)))}f}".split(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"


def format_size(size: float) -> str:
    for unit, scale in (("GiB", GIB), ("MiB", MIB), ("KiB", KIB)):
        if size >= scale:
            return f"{round(size / scale, 1):g} {unit}"
    return f"{size:g} B"
