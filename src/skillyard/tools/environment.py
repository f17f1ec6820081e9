"""Builds the sandbox policy for one command. It inherits none of Skillyard's environment."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import reduce
from pathlib import Path

from msgspec.structs import replace

from skillyard.core.errors import bad_input
from skillyard.core.events import RunStarted
from skillyard.core.limits import Limits
from skillyard.core.mounted import MountedFolder
from skillyard.core.settings import Grants, Settings
from skillyard.packages.provision import Provision
from skillyard.sandbox.policy import Enforcement, Moved, Policy, Sandbox
from skillyard.sandbox.readable import exposed_folders, host_programs
from skillyard.skills.discovery import BUNDLED
from skillyard.workspace.guard import Guard, is_under
from skillyard.workspace.workspace import Workspace, respelled

_FIXED = {
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "USER": "skillyard",
    "GIT_AUTHOR_NAME": "Skillyard",
    "GIT_AUTHOR_EMAIL": "skillyard@localhost",
    "GIT_COMMITTER_NAME": "Skillyard",
    "GIT_COMMITTER_EMAIL": "skillyard@localhost",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONNOUSERSITE": "1",  # or a .pth left in $HOME would run with every pinned script
    "PYTHONUNBUFFERED": "1",  # so that a time-out does not take the output with it
}
# These are appended to, with this separator. A user's value would else hide a skill's packages.
_LISTS = {"PATH": ":", "PYTHONPATH": ":", "NODE_PATH": ":", "NODE_OPTIONS": " "}


def check_variables(grants: Grants) -> None:
    """Check how the granted variables are spelled. They need not be set."""
    if any("=" in name for name in grants.secrets):
        fix = "Export it, and give only its name: a run records its settings."
        raise bad_input("secret_invalid", "A secret cannot be given with its value.", fix)
    for item in (*grants.env, *grants.secrets):
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*(=[^\0]*)?", item):
            fix = "Use letters, digits and underscores."
            raise bad_input("env_invalid", "An --env or --secret has no variable's name.", fix)


def granted_variables(grants: Grants) -> dict[str, str]:
    """Return the variables of `--env`, less the secrets. A bare `NAME` takes our own value."""
    check_variables(grants)
    variables: dict[str, str] = {}
    for name, has_value, value in (item.partition("=") for item in grants.env):
        if name not in grants.secrets:
            variables |= {name: value} if has_value else from_environment([name])
    return variables


def from_environment(names: Iterable[str]) -> dict[str, str]:
    try:
        return {name: os.environ[name] for name in names}
    except KeyError as error:
        message = f"The variable {error.args[0]} is not set."
        raise bad_input("env_not_found", message, "Export it first.") from None


def with_secrets(policy: Policy, values: Mapping[str, str]) -> Policy:
    return replace(policy, environment=joined(policy.environment, values))


def policy_for(
    workspace: Workspace,
    skill: str | None,
    settings: Settings,
    timeout_s: float,
    provision: Provision,
    variables: Mapping[str, str],
) -> Policy:
    """Build the policy for one command, with its mounts and guards but no secret's value yet."""
    policy = base_policy(workspace, skill, settings, timeout_s, provision, variables)
    return with_folders(policy, settings.mounted, workspace.guards)


def base_policy(
    workspace: Workspace,
    skill: str | None,
    settings: Settings,
    timeout_s: float,
    provision: Provision,
    variables: Mapping[str, str],
) -> Policy:
    """Build the part of a policy that commands and local MCP servers have in common."""
    programs = host_programs()
    for name in ("python", "python3"):
        _link(workspace.bin / name, programs.python)
    root = workspace.files.root
    environment = _FIXED | {
        "PATH": os.pathsep.join(map(str, (*provision.path, workspace.bin, *programs.path))),
        "HOME": str(workspace.home),
        "WORKSPACE": str(root),
        "PWD": str(root),  # or a shell would know its folder only by the real path
    }
    own = dict(variables)
    if skill:
        own |= {name: str(folder) for name, folder in workspace.skills.variables(skill).items()}
        if not workspace.is_private:  # no skill file is linked there, and `python -m` needs them
            own["PYTHONPATH"] = own["SKILL_DIR"]
    aliases = workspace.aliases.make((*workspace.ours, *provision.readable))
    environment, provided, own = (
        {name: respelled(value, aliases) for name, value in ours.items()}
        for ours in (environment, provision.variables, own)
    )
    links = [workspace.aliases.root] if aliases else []
    return Policy(
        cwd=root,
        readable=(*programs.readable, *provision.readable, workspace.bin, *links),
        writable=(root, workspace.skills.root, workspace.home),
        tmp=workspace.tmp.root,
        environment=joined(environment, provided, own, granted_variables(settings)),
        hosts=settings.allow_hosts,
        timeout_s=timeout_s,
        limits=settings.limits,
        secrets=settings.secrets,
        caches=provision.caches,
    )


def joined(*layers: Mapping[str, str]) -> dict[str, str]:
    """Merge variables. A later one replaces an earlier one, unless it is a list such as `PATH`."""
    merged: dict[str, str] = {}
    for name, value in (item for layer in layers for item in layer.items()):
        joins = name in _LISTS and name in merged
        merged[name] = _LISTS[name].join([merged[name], value]) if joins else value
    return merged


def with_folders(
    policy: Policy, mounts: Iterable[MountedFolder], guards: Iterable[Guard]
) -> Policy:
    """Add the user's mounts to a policy, and the paths that the guards hide or protect."""
    return reduce(_with_guard, guards, reduce(_with_mount, mounts, policy))


def standing_enforcement(sandbox: Sandbox) -> Enforcement:
    """Return what a backend enforces, and warns of, under any policy."""
    nowhere = Path(os.devnull)
    policy = Policy(
        cwd=nowhere,
        readable=(),
        writable=(),
        tmp=nowhere,
        environment={},
        timeout_s=0,
        limits=Limits(),
    )
    return sandbox.enforcement(policy)


def _with_mount(policy: Policy, mount: MountedFolder) -> Policy:
    """Add a mount, without Skillyard's folders in it."""
    policy = replace(policy, hidden=(*policy.hidden, *map(mount.path_inside, mount.hidden())))
    if mount.is_moved:
        moved = Moved(mount.host, mount.inside, mount.writable)
        return replace(policy, moved=(*policy.moved, moved))
    if mount.writable:
        return replace(policy, writable=(*policy.writable, mount.host))
    return replace(policy, readable=(*policy.readable, mount.host))


def _with_guard(policy: Policy, guard: Guard) -> Policy:
    """Add those of a folder's hidden and read-only paths that exist now."""
    exposed = guard.mountable(path for path in guard.exposed if is_under(path, guard.read_only))
    return replace(
        policy,
        writable=(*policy.writable, *filter(guard.exposes, exposed)),
        protected=(*policy.protected, *guard.mountable(guard.read_only)),
        masked=(*policy.masked, *(guard.root / path for path in guard.hidden)),
    )


def _link(link: Path, target: Path) -> None:
    if not link.exists():
        link.unlink(missing_ok=True)  # its interpreter was upgraded away
        with suppress(FileExistsError):
            link.symlink_to(target)


def exposed_to(run: RunStarted) -> list[Path]:
    """Return the folders to hide: those of the user and of skills that lie in a system folder."""
    return exposed_folders([run.project, run.out_dir or "", *run.skill_roots, str(BUNDLED)])
