"""Finds what would stop a run. It installs nothing, runs no skill, and contacts only a cluster."""

import asyncio
import os
import platform
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import msgspec

from skillyard.admin.doctor.check import Check, problem
from skillyard.admin.doctor.cluster import examine_cluster
from skillyard.admin.doctor.servers import examine_servers
from skillyard.admin.doctor.skill import examine_skill, unset_variables
from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits, format_size
from skillyard.core.mounted import MountedFolder
from skillyard.core.paths import data_dir
from skillyard.core.settings import Settings
from skillyard.core.text import counted, well_formed
from skillyard.core.trust import TrustKeeper, TrustStore
from skillyard.models import connect
from skillyard.models.prices import tiers_for, unknown_price
from skillyard.packages.names import check_packages
from skillyard.runtime.mounts import check_mounts, real_mounts, require_namespaces
from skillyard.runtime.plugins import PluginInfo, enabled_plugins, explained
from skillyard.sandbox.proxy.hosts import check_hosts
from skillyard.sandbox.readable import host_programs
from skillyard.sandbox.select import diagnose, select_sandbox
from skillyard.skills import lock
from skillyard.skills.catalog import scan
from skillyard.skills.snapshot import hash_files
from skillyard.storage.sqlite import SqliteDatabase
from skillyard.storage.sqlite_file import network_warning
from skillyard.tools.environment import from_environment, granted_variables, standing_enforcement


class DoctorReport(msgspec.Struct, frozen=True):
    ok: bool
    checks: list[Check]


async def examine(
    settings: Settings, keeper: TrustKeeper, skill: str | None, has_get_secret: bool
) -> list[Check]:
    """Check the machine or, given a skill, what that skill's commands need of it."""
    if skill is None:
        checks = [*await _backends(), *await _sandbox(settings)]
        checks += await asyncio.to_thread(list, _machine(settings, has_get_secret))
        checks += await examine_cluster(settings)
        # A cluster's trust is not read, since its database may be what is wrong.
        store = TrustStore() if settings.database else keeper.read()
    else:
        store = await asyncio.to_thread(keeper.read)
        checks = await asyncio.to_thread(
            list, examine_skill(settings, store, skill, has_get_secret)
        )
        checks += await _sandbox(settings)
    checks += _grants(settings, store, has_get_secret)
    return checks + await asyncio.to_thread(_mounts, settings)


def report(checks: list[Check]) -> DoctorReport:
    checks = [msgspec.structs.replace(each, detail=well_formed(each.detail)) for each in checks]
    return DoctorReport(all(check.status != "problem" for check in checks), checks)


async def _backends() -> list[Check]:
    return [
        Check(each.backend, "advice" if each.fix else "ok", each.detail, each.fix)
        for each in await diagnose()
    ]


async def _sandbox(settings: Settings) -> list[Check]:
    """Name the backend that a run would use, with the warnings that runs give only once."""
    try:
        sandbox = await select_sandbox(settings.sandbox, settings.plugins)
        require_namespaces(settings.mounted, sandbox)
        warnings = standing_enforcement(sandbox).warnings
    except SkillyardError as error:
        return [problem("sandbox", error)]
    if settings.sandbox == "none":
        return [Check("sandbox", "advice", "Commands run unconfined.", "Use --sandbox auto.")]
    chosen = Check("sandbox", "ok", f"Commands run under {sandbox.name}.")
    details = (each.removesuffix(" `skillyard doctor` has the fix.") for each in warnings)
    return [chosen, *(Check("warning", "advice", detail) for detail in details)]


def _mounts(settings: Settings) -> list[Check]:
    if not settings.mounts:
        return []
    try:
        mounts = real_mounts(settings, None, scan(settings.skill_dirs, settings.limits))
        check_mounts(list(map(MountedFolder.parse, mounts)), None)
    except SkillyardError as error:
        return [problem("mount", error)]
    return [Check("mount", "ok", each) for each in mounts]


def _machine(settings: Settings, has_get_secret: bool) -> Iterator[Check]:
    yield _model(settings)
    yield from map(_plugin, enabled_plugins(settings.plugins))
    yield _data_folder(data_dir(), settings)
    yield Check("python", "ok", f"{host_programs().python} ({platform.python_version()})")
    if node := shutil.which("node", path=os.pathsep.join(map(str, host_programs().path))):
        yield Check("node", "ok", node)
    else:
        yield Check("node", "advice", "Not installed.", "Install Node.js, if a skill needs it.")
    catalog = scan(settings.skill_dirs, settings.limits)
    found = f"{counted(len(catalog.skills), 'skill')}, {len(catalog.problems):,} skipped."
    fix = "`skillyard list` says why." if catalog.problems else ""
    yield Check("skills", "advice" if fix else "ok", found, fix)
    for installation in lock.installations_with_lock(settings.skill_dirs):
        problems = list(_lock(installation, settings.limits))
        yield from problems or [Check("lock", "ok", str(installation.lock))]
    yield from unset_variables(settings, has_get_secret)
    yield from examine_servers(settings.mcp_servers.values(), settings.secrets, has_get_secret)


def _grants(settings: Settings, store: TrustStore, has_get_secret: bool) -> Iterator[Check]:
    """Check the grants as a run does, but leave unset variables to `unset_variables`."""
    checks: list[Callable[[], object]] = [
        partial(granted_variables, settings),
        partial(from_environment, () if has_get_secret else settings.secrets),
    ]
    for grants in (settings, *store.skills):
        checks += partial(check_hosts, grants.allow_hosts), partial(check_packages, grants.packages)
    for check in checks:
        try:
            check()
        except SkillyardError as error:
            if error.code != "env_not_found":
                yield problem("settings", error)


def _lock(installation: lock.Installation, limits: Limits) -> Iterator[Check]:
    try:
        skills = lock.read(installation)
    except SkillyardError as error:
        yield problem("lock", error)
        return
    for name, locked in skills.items():
        try:
            files = hash_files(installation.skills / name, limits, []).files
        except SkillyardError as error:
            yield problem("lock", lock.missing(installation, name, error.message))
            continue
        if files != locked.files:
            edits = lock.modified(installation, name, lock.difference(locked.files, files))
            yield problem("lock", edits)


def _model(settings: Settings) -> Check:
    choice = connect.model_choice(settings)
    try:
        connect.check(choice)
        for name in ("cost_usd", "daily_cost_usd"):
            if getattr(settings.limits, name) and not tiers_for(settings):
                raise unknown_price(settings.model, f"limits.{name}")
    except SkillyardError as error:
        return problem("model", error)
    if size := connect.pending_download(choice):
        return Check("model", "ok", f"{choice.name}: its first run downloads {format_size(size)}.")
    untried = "" if connect.is_local(choice) else " Its server was not contacted: --live does that."
    return Check("model", "ok", f"{choice.name} is set up.{untried}")


def _plugin(info: PluginInfo) -> Check:
    if info.problem:
        return Check("plugin", "advice", *explained(info.id, info.problem))
    return Check("plugin", "ok", f"{info.id} is loaded.")


def _data_folder(folder: Path, settings: Settings) -> Check:
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    try:
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as file:
            file.write(b"a full disk refuses this")
    except OSError as error:
        fix = "Make it writable, or point SKILLYARD_HOME at another folder."
        return Check("data", "problem", f"Cannot write to {folder}: {error.strerror}.", fix)
    try:
        if not settings.database and (folder / "ledger.db").exists():
            SqliteDatabase(folder).close()
    except SkillyardError as error:
        return problem("data", error)
    if not settings.database and (warning := network_warning(nearest)):
        return Check("data", "advice", warning)
    return Check("data", "ok", str(folder))
