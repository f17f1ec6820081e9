"""Whether this process has all that a run needs, found out before the run is touched."""

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import RunStarted
from skillyard.core.jobs import Turn, WorkflowJob
from skillyard.core.settings import Settings
from skillyard.models.connect import check, model_choice
from skillyard.runtime.host import Host
from skillyard.runtime.secrets import redactor_for
from skillyard.runtime.wiring import runs_commands
from skillyard.sandbox.environment import granted_variables
from skillyard.sandbox.network.hosts import check_hosts
from skillyard.sandbox.packages.names import check_packages
from skillyard.sandbox.policy import Sandbox
from skillyard.sandbox.select import check_sandbox, select_sandbox


def check_host(host: Host, started: RunStarted) -> None:
    """That it has the Python objects which the run was started with."""
    if missing := set(started.tools) - {tool.spec.name for tool in host.tools}:
        message = f"The run was started with the Python tool '{min(missing)}', which is not here."
        fix = "Resume it from a program that has that tool, or cancel it."
        raise SkillyardError("tool_unavailable", message, fix)
    if isinstance(started.job, WorkflowJob) and started.job.needs_judge and not host.judge:
        message = "The run was started with a judge of the host's own, which is not here."
        raise SkillyardError("tool_unavailable", message, "Resume it from a program that has it.")
    model, own = started.settings.model, host.model.name if host.model else None
    if _needs_model(started) and started.own_model and own != model:
        message = f"The run was started with the model {model}, an object that is not here."
        raise bad_input("model_unavailable", message, "Resume it from a program that has that.")


async def check_and_select_sandbox(host: Host, started: RunStarted) -> Sandbox | None:
    """One skill's variables are looked for only when that skill runs a command."""
    started = redactor_for(started.settings).restored(started)
    settings = without_disabled(host, started.settings)
    check_sandbox(settings.sandbox, settings.plugins)
    if _needs_model(started) and not started.own_model:
        check(model_choice(settings))
    granted_variables(settings)
    for grants in (settings, *settings.grants.values()):
        check_hosts(grants.allow_hosts)
        check_packages(grants.packages)
    if not runs_commands(settings):
        return None
    return await select_sandbox(settings.sandbox, settings.plugins)


def without_disabled(host: Host, recorded: Settings) -> Settings:
    """No record brings back a plugin that has been disabled since."""
    plugins = tuple(each for each in recorded.plugins if each in host.settings.plugins)
    return msgspec.structs.replace(recorded, plugins=plugins)


def _needs_model(started: RunStarted) -> bool:
    job = started.job
    return job.needs_model if isinstance(job, WorkflowJob) else isinstance(job, Turn)
