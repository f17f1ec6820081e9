"""Finds the rights that a stored run or schedule has beyond this host's settings."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from skillyard.bots.schedules import EACH_RUN
from skillyard.bots.webhook import WEBHOOK_SECRET
from skillyard.core.events import Plan, RunStarted
from skillyard.core.limits import Limits
from skillyard.core.mcp import Server
from skillyard.core.paths import data_dir
from skillyard.core.settings import Settings, with_model
from skillyard.runtime.services import Services
from skillyard.skills import discovery
from skillyard.workspace.folders import default_out

# A setting that is not named here counts as a right, so that a new one is checked by default.
_NO_RIGHT = (
    *("model", "model_options", "context_tokens", "guided", "skill_dirs", "rubric_sections"),
    *("questions", "stream", "system"),
    *("api_key_env", "headers", "mounts", "mcp_servers", "mcp_config"),  # only the host's own
)
_RESTRICTIONS = ("ask", "disable_tools")


def within_host(services: Services, run: RunStarted) -> RunStarted:
    """Return `run` with no trust, and only the variables, mounts and servers that are set here."""
    theirs, ours = run.settings, with_model(services.settings, run.settings.model)
    mounts = [str(each.resolved()) for each in ours.mounted]
    settings = replace(
        theirs,
        secrets=tuple(name for name in theirs.secrets if name in ours.secrets),
        env=tuple(item for item in theirs.env if "=" in item or item in ours.env),
        mounts=tuple(each for each in theirs.mounts if each in mounts),
        expose=tuple(each for each in theirs.expose if each in ours.expose),
        mcp_servers={
            name: Server(name=name) for name in theirs.mcp_servers if name in ours.mcp_servers
        },
        mcp_config=tuple(each for each in theirs.mcp_config if each in ours.mcp_config),
        api_key_env=ours.api_key_env if ours.base_url == theirs.base_url else None,
    )
    return replace(run, settings=settings, trusted=(), parent=None)


def named_by(settings: Settings) -> set[str]:
    """Name the host's variables, mounts and MCP servers that a run uses."""
    names = {name for name in (*settings.secrets, *settings.env) if "=" not in name}
    names.update(settings.mounts, settings.mcp_servers)
    return names | {settings.api_key_env} if settings.api_key_env else names


def rights_of_plan(services: Services, plan: Plan, model: str) -> list[str]:
    """List a plan's extra rights. `model` is the one that it gets with the manifest applied."""
    rights = rights_of_run(services, plan.run, EACH_RUN)
    rights += [f"the host's file {path}" for path in plan.files]
    if model.startswith("local:") and model != services.settings.model:
        rights.append(f"the host's file {model.removeprefix('local:')}")
    if plan.webhook:
        rights.append(f"a webhook to {plan.webhook.url}, signed with {WEBHOOK_SECRET}")
    return rights


def rights_of_run(services: Services, run: RunStarted, run_id: str) -> list[str]:
    """Describe each right that a stored run has and this host's settings do not give."""
    roots = discovery.roots(services.settings.skill_dirs)
    own, tools = services.settings.recorded(), {tool.spec.name for tool in services.tools}
    rights = list(_rights_of_settings(run.settings, with_model(own, run.settings.model)))
    rights += [f"the tool {name}" for name in run.tools if name not in tools]
    rights += [f"the workspace {run.workspace}"] if run.workspace else []
    if run.out_dir not in (None, run.workspace) and not is_usual(str(run.out_dir), run_id, roots):
        rights.append(f"the output folder {run.out_dir}")
    others = (root for root in run.skill_roots if root not in roots and is_in_reach(root))
    return rights + [f"the skills in {root}" for root in others]


def is_in_reach(root: str) -> bool:
    """Whether a folder of skills exists, or could be made by the import or by the bot."""
    return os.path.exists(root) or _may_be_redirected(root)


def _may_be_redirected(path: str) -> bool:
    """Whether a link in the bot's workspace, which is not in place yet, could redirect it."""
    return ".." in Path(path).parts or Path(os.path.realpath(path)).is_relative_to(data_dir())


def is_usual(out_dir: str, run_id: str, roots: list[str]) -> bool:
    """Whether `out_dir` is a run's default one, away from any skills and programs' settings."""
    real = Path(os.path.realpath(out_dir))
    if real.parts[-2:] != default_out(run_id).parts or _may_be_redirected(out_dir):
        return False
    if real.parents[1] == Path.cwd():
        return True
    is_hidden = any(part.startswith(".") for part in real.parts)
    return not (is_hidden or any(real.is_relative_to(os.path.realpath(root)) for root in roots))


def _rights_of_settings(theirs: Settings, ours: Settings) -> Iterator[str]:
    for name in Settings.__struct_fields__:
        given, own = getattr(theirs, name), getattr(ours, name)
        if name in _NO_RIGHT or given == own:
            continue
        match given:
            case Limits():
                for limit in Limits.__struct_fields__:
                    # The host's daily cap holds for every run, whatever that has stored.
                    if limit != "daily_cost_usd" and given.most(limit) > own.most(limit):
                        yield f"limits.{limit} = {given.describe(limit)}"
            case _ if name == "only_skills":
                if own is not None:
                    yield from ["every skill"] if given is None else _more(name, given, own)
            case tuple() if name in _RESTRICTIONS:
                yield from (f"no {name} for {each}" for each in own if each not in given)
            case tuple():
                yield from _more(name, given, own)
            case bool() if given == (name == "read_only"):
                pass  # it is the stricter of the two
            case _:
                yield f"{name} = {given}"


def _more(name: str, given: tuple[str, ...], own: tuple[str, ...]) -> Iterator[str]:
    return (f"{name} = {each}" for each in given if each not in own)
