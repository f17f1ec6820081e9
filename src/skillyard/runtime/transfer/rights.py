"""What a recorded run or a plan may do that this host's own settings would not let it."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from skillyard.assistant.plans import EACH_RUN
from skillyard.core.events import Plan, RunStarted
from skillyard.core.limits import Limits
from skillyard.core.paths import data_dir
from skillyard.core.settings import Grants, Settings, with_model
from skillyard.runtime.folders import default_out
from skillyard.runtime.host import Host
from skillyard.runtime.schedules import WEBHOOK_SECRET
from skillyard.skills import discovery

G = TypeVar("G", bound=Grants)

# Any setting that is not named here counts as a right, so a new one is safe from the start.
_NO_RIGHT = (
    *("model", "model_options", "context_tokens", "guided", "skill_dirs", "rubric_sections"),
    "api_key_env",  # the host's own replaces it
)
_RESTRICTIONS = ("ask", "disable_tools")


def with_own_variables(host: Host, run: RunStarted) -> RunStarted:
    """`run`, reading only the variables that this host's settings name. A file can add none."""
    theirs, ours = run.settings, with_model(host.settings, run.settings.model)
    settings = replace(
        _within(theirs, ours),
        api_key_env=ours.api_key_env if ours.base_url == theirs.base_url else None,
        grants={name: _within(each, ours.grants_for(name)) for name, each in theirs.grants.items()},
    )
    return replace(run, settings=settings)


def variables_of(settings: Settings) -> set[str]:
    """The names of the host's variables that a run reads."""
    grants = (settings, *settings.grants.values())
    names = {name for each in grants for name in (*each.secrets, *each.env) if "=" not in name}
    return names | {settings.api_key_env} if settings.api_key_env else names


def _within(theirs: G, ours: Grants) -> G:
    secrets = tuple(name for name in theirs.secrets if name in ours.secrets)
    env = tuple(item for item in theirs.env if "=" in item or item in ours.env)
    return replace(theirs, secrets=secrets, env=env)


def of_plan(host: Host, plan: Plan, model: str) -> list[str]:
    """`model` is the one that it gets once the manifest is applied."""
    rights = of_run(host, plan.run, EACH_RUN)
    rights += [f"the host's file {path}" for path in plan.files]
    if model.startswith("local:") and model != host.settings.model:
        rights.append(f"the host's file {model.removeprefix('local:')}")
    if plan.webhook:
        rights.append(f"a webhook to {plan.webhook.url}, signed with {WEBHOOK_SECRET}")
    return rights


def of_run(host: Host, run: RunStarted, run_id: str) -> list[str]:
    roots = discovery.roots(host.settings.skill_dirs)
    own, tools = host.settings.recorded(), {tool.spec.name for tool in host.tools}
    rights = list(_of_settings(run.settings, with_model(own, run.settings.model)))
    rights += [f"the tool {name}" for name in run.tools if name not in tools]
    rights += [f"the workspace {run.workspace}"] if run.workspace else []
    if run.out_dir not in (None, run.workspace) and not _is_usual(str(run.out_dir), run_id, roots):
        rights.append(f"the output folder {run.out_dir}")
    others = (root for root in run.skill_roots if root not in roots and is_in_reach(root))
    return rights + [f"the skills in {root}" for root in others]


def is_in_reach(root: str) -> bool:
    """Whether it is there, or could be made by the import or by the bot."""
    return os.path.exists(root) or _may_be_redirected(root)


def _may_be_redirected(path: str) -> bool:
    """By a link in the bot's workspace, which is not in its place yet."""
    return ".." in Path(path).parts or Path(os.path.realpath(path)).is_relative_to(data_dir())


def _is_usual(out_dir: str, run_id: str, roots: list[str]) -> bool:
    """A run's own new folder, and in no place where skills or programs' settings are kept."""
    real = Path(os.path.realpath(out_dir))
    if real.parts[-2:] != default_out(run_id).parts or _may_be_redirected(out_dir):
        return False
    if real.parents[1] == Path.cwd():
        return True
    is_hidden = any(part.startswith(".") for part in real.parts)
    return not (is_hidden or any(real.is_relative_to(os.path.realpath(root)) for root in roots))


def _of_settings(theirs: Settings, ours: Settings) -> Iterator[str]:
    for name in Settings.__struct_fields__:
        given, own = getattr(theirs, name), getattr(ours, name)
        if name in _NO_RIGHT or given == own:
            continue
        match given:
            case Limits():
                for limit in Limits.__struct_fields__:
                    if getattr(given, limit) > getattr(own, limit):
                        yield f"limits.{limit} = {given.describe(limit)}"
            case dict() if name == "grants":
                for skill, grants in given.items():
                    for kind in Grants.__struct_fields__:
                        allowed = getattr(ours.grants_for(skill), kind)
                        yield from _more(f"grants.{skill}.{kind}", getattr(grants, kind), allowed)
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
