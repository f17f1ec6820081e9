"""Every limit and its default. The manual's page of limits is made from this file."""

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
    """The size of a `SKILL.md`."""
    skill_files: Count = 5_000
    """The number of files in a skill."""
    skill_bytes: Count = 100 * MIB
    """The size of all its files."""
    archive_bytes: Count = 50 * MIB
    """The packed size of an archive of skills."""
    clone_bytes: Count = GIB
    """What git downloads for `add`, `sync` or `update`."""
    diff_bytes: Count = 128 * KIB
    """The diff that `update` shows of one skill, or an approval of one file."""
    resolve_seconds: Seconds = 120
    """The time that one `add` or `update` spends on finding versions for the lock file."""

    # A run
    rounds: Count = 50
    """The model calls of a run."""
    tool_calls: Count = 200
    """Its tool calls."""
    tokens: Count = 100_000_000
    """Its tokens, in and out. No model call starts past it."""
    cost_usd: Dollars | None = None
    """Its cost in US dollars. No model call starts past it."""
    disclosed_bytes: Count = 4 * MIB
    """All that its tools show the model."""
    run_seconds: Seconds = 1_800
    """Its active time. It also limits an install, a download, and each 1% of the local model's
    download."""
    outage_seconds: Annotated[float, msgspec.Meta(ge=0, le=1e9)] = 3_600
    """How long a worker waits for the model's server to come back. With 0 it does not wait."""
    shown_bytes: Count = 32 * KIB
    """One read or command result. The model can page through the rest. Instructions come whole."""
    image_bytes: Count = 3 * MIB
    """An image that is shown to the model."""
    catalog_chars: Count = 8_000
    """The list of skills in the prompt."""
    reply_bytes: Count = 16 * MIB
    """What is kept of one reply of a model, without its stream's framing."""
    input_files: Count = 10_000
    """The number of files that a run is given."""
    input_bytes: Count = GIB
    """Their total size."""
    artifact_files: Count = 1_000
    """The number of its artifacts. The rest stay in the workspace, and the run fails with
    `delivery_incomplete`."""
    artifact_bytes: Count = GIB
    """Their total size."""
    undo_bytes: Count = GIB
    """What must be copied so that changes to a `--workspace` can be undone."""
    patch_bytes: Count = 8 * MIB
    """The patch that `runs diff` shows."""
    instructions_bytes: Count = 32 * KIB
    """What the model is given of an `AGENTS.md` or `CLAUDE.md`."""
    fetch_bytes: Count = 10 * MIB
    """A page for `web_fetch`, also after it is decompressed."""
    fetch_seconds: Seconds = 30
    """The time to fetch a page, and the time to turn it into Markdown."""

    # A command
    command_seconds: Seconds = 120
    """The time for a command."""
    command_max_seconds: Seconds = 900
    """The longest time that a model may ask for instead."""
    memory_bytes: Count = 4 * GIB
    """The data memory of each of its processes."""
    open_files: Count = 1_024
    """The open files of each process."""
    processes: Count = 256
    """The number of its processes."""
    file_bytes: Count = GIB
    """Each file that it writes."""
    stream_bytes: Count = 8 * MIB
    """What is kept of each output stream: the head and the tail."""
    output_bytes: Count = GIB
    """All that it may print before it is stopped."""
    background_commands: Count = 8
    """The background commands that a session runs at once."""
    background_seconds: Seconds = 3_600
    """The time for each background command."""
    unread_bytes: Count = MIB
    """What is kept of each of its streams until it is read: the head and the tail."""
    install_bytes: Count = GIB
    """The Python packages, the Node packages or the programs that are installed unasked."""
    secret_seconds: Seconds = 30
    """One call of the host's `get_secret`."""

    # An MCP server
    mcp_start_seconds: Seconds = 60
    """The time to connect to a server once its packages are installed, or to list its tools."""
    mcp_seconds: Seconds = 120
    """One call, unless the server has a time-out of its own."""
    mcp_bytes: Count = 16 * MIB
    """All that it sends from one call or listing until the next."""
    mcp_pages: Count = 200
    """The pages of its list of tools."""

    # A workflow, with its children
    workflow_nodes: Count = 200
    """The number of nodes."""
    workflow_branches: Count = 8
    """The branches of a `parallel`."""
    map_concurrency: Count = 8
    """The highest `maxConcurrency` that a `map` may ask for."""
    map_copied_items: Count = 20
    """The longest list that a `map` copies for each item."""
    concurrency: Count = 4
    """The agents, judges and calls that are under way at once."""
    agent_calls: Count = 50
    """The agent steps that it runs."""
    judge_calls: Count = 100
    """Its calls of a judge."""
    workflow_tool_calls: Count = 100
    """Its `call` attempts and polls, and its agents' tool calls."""
    agent_rounds: Count = 8
    """The model calls of one agent step."""
    agent_seconds: Seconds = 120
    """The time for one agent step."""
    workflow_bytes: Count = 256 * MIB
    """The memory of all that its templates and steps make, added up. A step counts 1 KiB more."""

    # A bot
    remembered_bytes: Count = 64 * KIB
    """One memory."""
    recall_chars: Count = 4_000
    """The memories that a new turn is shown."""
    bot_schedules: Count = 50
    """The schedules that a bot may have before its tools can add no more."""
    schedule_failures: Count = 10
    """The runs in a row that may fail or be interrupted before their schedule is paused."""

    # A scope
    daily_cost_usd: Dollars | None = None
    """What one scope may spend in a day, in US dollars."""

    # A server
    request_bytes: Count = 16 * MIB
    """The body of an HTTP request."""
    upload_bytes: Count = 100 * MIB
    """The body of an upload."""
    scope_upload_bytes: Count = 10 * GIB
    """What one scope may upload in 24 hours."""
    header_bytes: Count = 64 * KIB
    """The address and headers of a request."""
    request_seconds: Seconds = 20
    """How far a request may fall behind a pace of 4 KiB a second while it arrives."""
    request_files: Count = 1_000
    """The files that one request gives a run."""
    prompt_bytes: Count = 4 * MIB
    """The prompt of a request, or a line piped to `chat`."""
    requests_a_minute: Count = 6_000
    """The requests of one token."""
    queued_runs: Count = 1_000
    """The queued and running runs of one scope, and likewise its schedules and its evals."""

    # A cluster
    lease_seconds: Seconds = 30
    """How long a worker may be silent before it loses its runs."""
    saved_files: Count = 10_000
    """The number of files in a workspace that follow it to another worker."""
    saved_bytes: Count = GIB
    """Their total size."""

    # Parsing and checking
    parse_depth: Count = 128
    """The nesting of JSON or YAML, of a schema, and of a value that a workflow makes."""
    parse_values: Count = 1_000_000
    """The number of values in a document. Aliases are expanded first, also for its nesting and its
    size."""
    parse_bytes: Count = 16 * MIB
    """The size of a document, of a file for `edit_file`, and of all the new text of an edit."""
    check_seconds: Seconds = 3
    """The processor time to check a workflow, a schema or a value, or to read pages of a PDF."""
    check_bytes: Count = GIB
    """The memory for that. A PDF may be an eighth of it."""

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
