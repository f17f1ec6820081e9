"""A request for a run: its options, and all that is checked and stored before the run exists."""

import asyncio
import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict

import msgspec

from skillyard.bots.manifest import Bot, as_bot
from skillyard.core.aio import interruptible
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import Input, OnEvent, RunStarted
from skillyard.core.fs.safe_dir import free_name
from skillyard.core.jobs import Exec, Job, Turn
from skillyard.core.limits import Limits
from skillyard.core.metadata import checked_metadata
from skillyard.core.paths import this_project
from skillyard.core.settings import Settings, fix_for, with_model
from skillyard.core.text import some_of, well_formed
from skillyard.models.connect import model_choice
from skillyard.runtime.bot_lookup import find_bot, managed_bot
from skillyard.runtime.inputs import (
    PathLike,
    listed,
    own_workspace,
    require_writable,
    store_bytes,
    store_inputs,
)
from skillyard.runtime.jobs.exec import check_command
from skillyard.runtime.mounts import real_mounts
from skillyard.runtime.pin_skills import skill_source, with_trust
from skillyard.runtime.preflight import check_and_select_sandbox
from skillyard.runtime.services import Services
from skillyard.sandbox.policy import Sandbox
from skillyard.skills.catalog import Catalog, scan
from skillyard.skills.names import split_digests
from skillyard.skills.own import with_own
from skillyard.storage.blobs import Blobs
from skillyard.storage.ledger import not_found
from skillyard.tools.built_in import check_names, tool_names
from skillyard.tools.submit import schema_of
from skillyard.workspace.folders import default_out, output_folder
from skillyard.workspace.store import workspace_store

Files: TypeAlias = Sequence[PathLike | Input] | Mapping[str, bytes]


class JobOptions(TypedDict, total=False):
    """What a host can say about any run, even one that is left to a worker."""

    files: Files
    """Files or folders to copy into the workspace, or each file's name with its contents.
    An `Input` is one that is stored already."""
    out: PathLike | Literal[False] | None
    """Where artifacts go; by default `skillyard-out/<run id>`, or where the session's first went.
    False leaves them in the store."""
    workspace: PathLike | None
    """A folder of your own to work in, and so to change, instead of a private one."""
    session: str | None
    """The id of a session to go on with."""
    metadata: Mapping[str, Any] | None
    """A JSON object of your own, to keep with the run. No model sees it."""
    limits: Mapping[str, float | None] | None
    """For this run, in place of the host's limits of these names."""
    max_cost: float | None
    """In US dollars. No model call starts past it."""


class ToolboxOptions(JobOptions, total=False):
    """For any work that is done now."""

    on_event: OnEvent
    """Gets each event as it happens."""


class ExecOptions(ToolboxOptions, total=False):
    """For one job that is done now."""

    ephemeral: bool
    """Keep nothing of the run, once its files are delivered."""


class TaskOptions(JobOptions, total=False):
    """For a task that a model does."""

    skills: Sequence[str]
    """Skills to load before the first model call, as `NAME` or `NAME@DIGEST`."""
    schema: Any
    """What the output must fit: a JSON Schema, the path of its file, or a type."""
    bot: str | None
    """Whose turn it is. A session keeps the bot that it began with."""
    model: str | None
    """For this run, in place of the host's or the bot's."""
    system: str | None
    """It ends the system text, after the bot's prompt and the host's own `system`."""


class RunOptions(TaskOptions, ExecOptions, total=False):
    """For a task that is done now."""


def check_options(call: str, options: Mapping[str, object], kind: type) -> None:
    """Refuse an option that `kind`, one of the classes above, does not have."""
    if unknown := options.keys() - kind.__annotations__.keys():
        known = ", ".join(sorted(kind.__annotations__))
        raise TypeError(f"{call}() has no option {min(unknown)!r}. It takes {known}.")


def with_limits(settings: Settings, options: JobOptions) -> Settings:
    """Apply a call's `limits` and `max_cost`. If both limit its cost, the lower holds."""
    given, cost = options.get("limits") or {}, options.get("max_cost")
    if not given and cost is None:
        return settings
    try:
        given = msgspec.convert(given, dict[str, Any])
        limits = msgspec.convert(msgspec.structs.asdict(settings.limits) | given, Limits)
        if cost is not None:
            most = limits.most("cost_usd") if "cost_usd" in given else math.inf
            cost = min(most, msgspec.convert({"cost_usd": cost}, Limits).most("cost_usd"))
            limits = msgspec.structs.replace(limits, cost_usd=cost)
    except msgspec.ValidationError as error:
        message = f"A bad limit: {str(error).replace('`$.', '`')}."
        fix = fix_for(error, "docs/reference/limits.md has them.")
        raise bad_input("settings_invalid", message, fix) from None
    return msgspec.structs.replace(settings, limits=limits)


class Admitted(msgspec.Struct, frozen=True):
    """A request that has passed its checks. Bad input never gets this far, so it makes no run."""

    session_id: str
    run_id: str
    started: RunStarted
    asked: RunStarted
    """The same, before its bot's manifest and the user's trust were applied."""
    catalog: Catalog
    warnings: list[str]
    sandbox: Sandbox | None = None


async def turn_for(prompt: str, options: TaskOptions, limits: Limits) -> Turn:
    if not prompt.strip():
        raise bad_input("prompt_missing", "There is no task.", "Say what to do.")
    return Turn(well_formed(prompt), await schema_for(options.get("schema"), limits))


async def schema_for(given: Any, limits: Limits) -> dict[str, Any] | None:
    """The checked JSON Schema that a `schema=` stands for."""
    return None if given is None else await asyncio.to_thread(_schema, given, limits)


def _schema(given: Any, limits: Limits) -> dict[str, Any]:
    if isinstance(given, str | os.PathLike):
        from skillyard.workflows.loading import load

        source = load(given, limits, "schema")
        if not isinstance(given := source.data, dict):
            raise bad_input("schema_invalid", f"{source.file} is no JSON object.", "Give a schema.")
    return schema_of(given, limits)


async def admit(
    services: Services,
    session_id: str,
    run_id: str,
    job: Job,
    options: TaskOptions,
    *,
    inherits_out: bool = True,
) -> Admitted:
    """Check a request and store its inputs. Call it inside `blobs.in_use()`."""
    services = msgspec.structs.replace(services, settings=with_limits(services.settings, options))
    check_names((*services.settings.ask, *services.settings.disable_tools), _own_tools(services))
    earlier = await starts_in(services, session_id)
    last = earlier[-1] if earlier else None
    bot = await _bot_for(services, job, options)
    files = await workspace_store(services.ledger).files_of(bot.name) if bot else None

    def on_the_disk() -> Admitted:
        catalog = scan(services.settings.skill_dirs, services.settings.limits)
        catalog = with_own(catalog, files) if files else catalog
        warnings = [*services.warnings, *_problems(catalog)]
        workspace = options.get("workspace") or (last.workspace if last else None)
        out = options.get("out")
        if out is None and inherits_out and not workspace:
            out = _inherited_out(earlier, warnings)
        folders: TaskOptions = {"workspace": workspace, "out": out}
        asked = _describe(services, run_id, job, options | folders, catalog)
        if last and last.workspace and not options.get("workspace"):
            asked = _with_workspace_settings(last.settings, asked, warnings)
        asked = as_restricted_as(earlier, asked, warnings)
        catalog = catalog.only(asked.settings.only_skills)
        if isinstance(job, Exec):
            check_command(job, catalog.require(asked.skills[0]))
        asked = skill_source(services.ledger.blobs).attach(asked, catalog, warnings)
        started = as_bot(asked, bot, bool(options.get("model")), warnings) if bot else asked
        started = with_inputs(started, options.get("files", ()), services.ledger.blobs, warnings)
        started = with_trust(started, catalog, services.trust)
        return Admitted(session_id, run_id, started, asked, catalog, warnings)

    admitted = await interruptible(on_the_disk)
    sandbox = await check_and_select_sandbox(services, admitted.started)
    return msgspec.structs.replace(admitted, sandbox=sandbox)


def with_inputs(started: RunStarted, files: Files, blobs: Blobs, warnings: list[str]) -> RunStarted:
    """Check the run's folders, and store `files` as its inputs. Blocks on the disk."""
    read_only = started.settings.read_only
    workspace = own_workspace(started.workspace) if started.workspace else None
    if started.out_dir and not read_only:
        require_writable(Path(started.out_dir))
    if isinstance(files, Mapping):
        inputs = store_bytes(files, workspace, blobs, read_only, started.settings.limits)
        return msgspec.structs.replace(started, inputs=inputs)
    files = [files] if isinstance(files, str | os.PathLike) else files
    paths = [each for each in files if not isinstance(each, Input)]
    inputs = store_inputs(paths, workspace, blobs, warnings, read_only, started.settings.limits)
    for stored in (each for each in files if isinstance(each, Input)):
        name = free_name(stored.path, {given.path for given in inputs}.__contains__)
        inputs += (msgspec.structs.replace(stored, path=name),)
    return msgspec.structs.replace(started, inputs=inputs)


def for_a_worker(started: RunStarted, run_id: str, blobs: Blobs) -> RunStarted:
    """In a cluster, drop the default output folder: on a worker it would be of use to nobody."""
    if blobs.is_shared and str(started.out_dir).endswith(f"/{default_out(run_id)}"):
        return msgspec.structs.replace(started, out_dir=None)
    return started


async def settings_for(services: Services, options: TaskOptions) -> Settings:
    """Return the settings that `admit` would give a turn, to announce its model beforehand."""
    job = Turn("")
    await given_session(services, options)
    bot = await _bot_for(services, job, options)
    asked = of_host(services, job, model := options.get("model"))
    settings = (as_bot(asked, bot, bool(model), []) if bot else asked).settings
    headers = model_choice(settings, services.settings).headers
    return msgspec.structs.replace(settings, headers=headers)


async def given_session(services: Services, options: TaskOptions) -> str:
    """The session that the options name, which must exist, or else ""."""
    session_id = options.get("session") or ""
    if session_id and not await services.ledger.sessions.ask_for(session_id):
        raise not_found("session", session_id)
    return session_id


async def starts_in(services: Services, session_id: str) -> list[RunStarted]:
    return list((await services.history.read(services.ledger, session_id)).starts.values())


def as_restricted_as(
    earlier: Sequence[RunStarted], run: RunStarted, warnings: list[str]
) -> RunStarted:
    """Give `run` every restriction that an earlier run of its session had."""
    settings = reduce(Settings.restricted, dict.fromkeys(e.kept for e in earlier), run.settings)
    is_authorized = run.authorized or any(each.authorized for each in earlier)
    if (settings, is_authorized) != (run.settings, run.authorized):
        warnings.append("This session keeps its earlier restrictions. A new one has none of them.")
    offered = tuple(name for name in run.offered if name not in settings.disable_tools)
    return msgspec.structs.replace(
        run,
        settings=settings,
        offered=offered,
        kept=settings.restrictions,
        authorized=is_authorized,
    )


def _inherited_out(earlier: Sequence[RunStarted], warnings: list[str]) -> str | None:
    """Find the session's first output folder that can still be used.

    One that is missing is made again, unless the project that it was for has gone too.
    """
    runs = {each.out_dir: each for each in earlier if each.out_dir and not each.workspace}
    for folder, run in runs.items():
        is_here = os.path.isdir(folder) or os.path.isdir(run.project)
        if is_here and os.path.realpath(folder) == folder:
            with suppress(SkillyardError):
                require_writable(Path(folder))
                return folder
    if runs:
        warnings.append(f"This session's files can no longer go to {next(iter(runs))}.")
    return None


def _with_workspace_settings(last: Settings, run: RunStarted, warnings: list[str]) -> RunStarted:
    """A run that inherits its session's workspace also inherits `expose` and `undo`."""
    own = run.settings
    exposed = tuple(path for path in last.expose if path not in own.expose)
    kept = [f"--expose {path}" for path in exposed] + ["--no-undo"] * (own.undo > last.undo)
    if kept:
        warnings.append(f"This session keeps {some_of(kept)}. Give --workspace to do without.")
    settings = msgspec.structs.replace(
        own, expose=own.expose + exposed, undo=own.undo and last.undo
    )
    return msgspec.structs.replace(run, settings=settings)


def _own_tools(services: Services) -> tuple[str, ...]:
    return tuple(tool.spec.name for tool in services.tools)


async def _bot_for(services: Services, job: Job, options: TaskOptions) -> Bot | None:
    """Find the run's bot. A session keeps the one that it began with."""
    name, session_id = options.get("bot"), options.get("session")
    if not (session_id and (session := await services.ledger.sessions.find(session_id))):
        default = managed_bot() if isinstance(job, Turn) else None
        if services.ephemeral and (default or name is not None):
            raise not_ephemeral("be a bot's")
        return default if name is None else await find_bot(services, name)
    own = session.bot
    if name not in (None, own):
        message = f"Session {session_id} belongs to {f'the bot {own!r}' if own else 'no bot'}."
        raise bad_input("bot_mismatch", message, f"Start a new session with '{name}'.")
    return await find_bot(services, own) if own else None


def not_ephemeral(what: str) -> SkillyardError:
    message = f"An ephemeral run keeps nothing, so it cannot {what}."
    return bad_input("usage", message, "Leave out one of the two.")


def of_host(services: Services, job: Job, model: str | None) -> RunStarted:
    """Describe a run with the host's settings and tools, and none of the request's options."""
    settings = with_model(services.settings, model) if model else services.settings
    host_cap = services.host_limits.daily_cost_usd
    if settings.limits.daily_cost_usd == host_cap:  # not the run's own, so it follows the host's
        settings = with_limits(settings, {"limits": {"daily_cost_usd": None}})
    return RunStarted(
        job=job,
        settings=settings.for_scope(services.ledger.scope).recorded(),
        out_dir=None,
        tools=_own_tools(services),
        offered=tuple(tool_names(_own_tools(services))),
        authorized=services.authorize is not None,
        own_model=services.model is not None and not model,
        own_secrets=services.get_secret is not None,
        host_cap=host_cap,
        ephemeral=services.ephemeral,
    )


def _describe(
    services: Services, run_id: str, job: Job, options: TaskOptions, catalog: Catalog
) -> RunStarted:
    workspace = own_workspace(given) if (given := options.get("workspace")) else None
    out = options.get("out")
    folder = Path(out or workspace or default_out(run_id))
    names, digests = split_digests(listed(options.get("skills", ())))
    run = of_host(services, job, options.get("model"))
    mounts = real_mounts(run.settings, workspace, catalog)
    if (only := run.settings.only_skills) is not None:  # by their real names, so lists can be met
        parts = (reference.partition("@") for reference in only)
        only = tuple(catalog.require(name).name + at + digest for name, at, digest in parts)
    catalog, system = catalog.only(only), _system(run.settings, options.get("system"))
    if isinstance(job, Exec):  # its command may have been taken for the skill
        catalog.require(names[0], "Name one that `skillyard list` shows: exec SKILL -- COMMAND.")
    return msgspec.structs.replace(
        run,
        settings=msgspec.structs.replace(
            run.settings, mounts=mounts, only_skills=only, system=system
        ),
        out_dir=None if out is False else str(output_folder(folder)),
        workspace=str(workspace) if workspace else None,
        skills=tuple(dict.fromkeys(catalog.require(name).name for name in names)),
        digests={catalog.require(name).name: digest for name, digest in digests.items()},
        project=this_project(),
        metadata=checked_metadata(options.get("metadata")),
        skill_roots=tuple(catalog.roots),
    )


def _system(host: Settings, more: str | None) -> str:
    text = well_formed(f"{host.system}\n\n{more or ''}".strip())
    if len(text.encode()) > host.limits.prompt_bytes:
        raise host.limits.exceeded("prompt_bytes", "The system text")
    return text


def _problems(catalog: Catalog) -> list[str]:
    skipped = [problem.path for problem in catalog.problems if problem.code != "shadowed"]
    if not skipped:
        return []
    others = f" and {len(skipped) - 1:,} more" if len(skipped) > 1 else ""
    first = os.path.basename(skipped[0])  # a server's callers read this
    return [f"Skipped the skill in '{first}'{others}. `skillyard list` says why."]
