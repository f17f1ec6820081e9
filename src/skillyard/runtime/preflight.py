"""Checks that this process has all that a run needs, and finds the secrets to redact in it."""

import asyncio
import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import RunStarted
from skillyard.core.jobs import Turn, WorkflowJob
from skillyard.core.mcp import secrets_of
from skillyard.core.redaction import Redactor
from skillyard.core.settings import Grants, Settings
from skillyard.core.trust import TrustFile
from skillyard.models.connect import check, model_choice
from skillyard.packages.names import check_packages
from skillyard.runtime.metering import daily_cap, price_of
from skillyard.runtime.mounts import check_mounts, require_namespaces
from skillyard.runtime.services import Services
from skillyard.sandbox.policy import Sandbox
from skillyard.sandbox.pool import has_namespaces
from skillyard.sandbox.proxy.hosts import check_hosts
from skillyard.sandbox.select import check_sandbox, select_sandbox
from skillyard.tools.environment import from_environment, granted_variables
from skillyard.tools.guarded_sandboxes import refuse_unhidden
from skillyard.tools.run_secrets import ask
from skillyard.tools.trust_request import own_keys
from skillyard.workspace.guard import exposed_paths, guards_for

_SHORTEST_KEY = 10  # anything shorter is a stand-in such as "ollama", and an ordinary word
_PASSWORD = re.compile(r"://[^:@/]*:([^@/]*)@|[?&]password=([^&]*)")


def check_host(services: Services, started: RunStarted) -> None:
    """Raise unless this program has the Python objects that the run was started with."""
    if missing := set(started.tools) - {tool.spec.name for tool in services.tools}:
        message = f"The run was started with the Python tool '{min(missing)}', which is not here."
        fix = "Resume it from a program that has that tool, or cancel it."
        raise SkillyardError("tool_unavailable", message, fix)
    if isinstance(started.job, WorkflowJob) and started.job.needs_judge and not services.judge:
        message = "The run was started with a judge of the host's own, which is not here."
        raise SkillyardError("tool_unavailable", message, "Resume it from a program that has it.")
    check_get_secret(services, started)
    model, own = started.settings.model, services.model.name if services.model else None
    if needs_model(started) and started.own_model and own != model:
        message = f"The run was started with the model {model}, an object that is not here."
        raise bad_input("model_unavailable", message, "Resume it from a program that has that.")


def check_get_secret(services: Services, started: RunStarted) -> None:
    if started.own_secrets and not services.get_secret:
        message = "The run was started with a get_secret of the host's, which is not here."
        raise SkillyardError("tool_unavailable", message, "Resume it from a program that has it.")


async def check_and_select_sandbox(services: Services, started: RunStarted) -> Sandbox | None:
    """Check the run's model, grants and mounts, and return its sandbox if it needs one."""
    started = redactor_of(started).restored(started)
    settings = without_disabled(services, started.settings)
    check_sandbox(settings.sandbox, settings.plugins)
    if needs_model(started) and not started.own_model:
        check(model_choice(settings, services.settings))
    if needs_model(started) and (settings.limits.cost_usd or daily_cap(started, services.settings)):
        await price_of(started, services.settings)
    granted_variables(settings)
    if not services.get_secret:
        from_environment(settings.secrets)
    for grants in (settings, *started.trusted):
        check_hosts(grants.allow_hosts)
        check_packages(grants.packages)
    own = Path(started.workspace) if started.workspace else None
    check_mounts(settings.mounted, own)
    exposed_paths(own, settings)  # raises for one that is outside
    if not runs_commands(settings):
        return None
    sandbox = await select_sandbox(settings.sandbox, settings.plugins)
    require_namespaces(settings.mounted, sandbox)
    if own and not has_namespaces(sandbox):
        await asyncio.to_thread(lambda: refuse_unhidden(guards_for(own, settings)[0], sandbox))
    return sandbox


def runs_commands(settings: Settings) -> bool:
    return not settings.read_only and "bash" not in settings.disable_tools


def without_disabled(services: Services, recorded: Settings) -> Settings:
    """Drop from recorded settings each plugin that has been disabled since."""
    plugins = tuple(each for each in recorded.plugins if each in services.settings.plugins)
    return msgspec.structs.replace(recorded, plugins=plugins)


def needs_model(started: RunStarted) -> bool:
    job = started.job
    return job.needs_model if isinstance(job, WorkflowJob) else isinstance(job, Turn)


def with_secrets_of(settings: Settings, *runs: RunStarted) -> Settings:
    """Add to `settings` the secrets that these runs, or their trusted skills, were granted."""
    grants = (each for run in runs for each in (run.settings, *run.trusted))
    names = dict.fromkeys(name for each in grants for name in each.secrets)
    return settings.with_grants(Grants(secrets=tuple(names)))


async def scope_secrets(services: Services, runs: Iterable[RunStarted]) -> dict[str, str]:
    """Ask `get_secret`, if there is one, for each value that these runs may have left in a file."""
    if not services.get_secret:
        return {}
    settings = with_secrets_of(services.settings, *runs)
    local = (each for each in settings.mcp_servers.values() if not each.url)
    names = [*settings.secrets, *(name for server in local for name in server.credentials)]
    return await ask(services.get_secret, services.ledger.scope, names, settings.limits)


async def with_trusted_secrets(services: Services) -> Settings:
    """Return the host's settings with the secrets of every trusted skill, a cluster's too."""
    trusted = (await asyncio.to_thread(services.trust.read)).skills
    names = tuple(name for each in trusted for name in each.secrets)
    return services.settings.with_grants(Grants(secrets=names))


def redactor_of(run: RunStarted) -> Redactor:
    return redactor_for(with_secrets_of(run.settings, run))


def redactor_for(settings: Settings) -> Redactor:
    """Return a redactor for the secrets of these settings and of trusted skills, and our keys."""
    grants = (settings, *TrustFile().read().skills)
    values = {name: os.environ.get(name, "") for each in grants for name in each.secrets}
    values |= secrets_of(settings.mcp_servers.values())
    keys = {name: os.environ.get(name, "") for name in own_keys(settings)}
    if found := _PASSWORD.search(settings.database or os.environ.get("SKILLYARD_DATABASE", "")):
        keys["DATABASE_PASSWORD"] = unquote(found[1] or found[2] or "")
    return Redactor(values | {name: key for name, key in keys.items() if len(key) >= _SHORTEST_KEY})
