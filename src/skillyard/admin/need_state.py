"""Says how a need stands on this machine, given the settings and the user's trust."""

import os
import shlex
import shutil
from collections.abc import Callable, Container
from pathlib import Path

from skillyard.core.errors import SkillyardError
from skillyard.core.needs import Need, ReviewedNeed, State
from skillyard.core.settings import Settings
from skillyard.core.trust import Trust, TrustStore
from skillyard.packages import present, wanted
from skillyard.packages.names import parse_package
from skillyard.skills import lock
from skillyard.skills.needs.known import table
from skillyard.tools.trust_request import (
    add_command,
    is_inferred,
    is_met,
    not_granted,
    withheld_from,
)

FindSecret = Callable[[str], str | None]
"""Returns the value that a run would get for a secret's name, if any."""


def trust_in(store: TrustStore, digest: str, path: Path | None) -> Trust:
    """Return what the user trusts a skill with, which may be nothing."""
    folder = os.path.realpath(path) if path and not lock.is_installed(path) else ""
    return store.find(digest, folder) or Trust(name="", digest=digest)


def state_of(
    need: Need,
    settings: Settings,
    trusted: Trust,
    approved: Container[str] = (),
    secret: FindSecret = os.getenv,
) -> State:
    """Say whether a need is present, met automatically, in need of approval, or missing."""
    given = settings.with_grants(trusted)
    match need.kind:
        case "host" | "mcp" if is_met(need, given):
            return "present"
        case "mcp" if not (need.server and not_granted(need, [trusted], given)):
            if not (server := need.server):
                return "missing"
            own = {} if server.url else {name: secret(name) or "" for name in server.credentials}
            return "missing" if server.unset(os.environ | own) else "present"
        case "secret" if is_met(need, given):
            has_value = any(each.startswith(f"{need.value}=") for each in given.env)
            return "present" if has_value or secret(need.value) is not None else "missing"
        case "host" | "secret" | "mcp":
            return "needs_approval"
        case "program" if present.has_program(need.value):
            return "present"
    return _package_state(need, given, approved)


def _package_state(need: Need, given: Settings, approved: Container[str]) -> State:
    try:
        package = wanted.package_of(need)
    except SkillyardError:
        return "missing"
    granted = {wanted.bare_name(parse_package(each)) for each in given.packages}
    if package is None:  # a program, which a conda package of its name would have
        return "automatic" if f"conda:{need.value}" in granted else "missing"
    if need.kind == "python" and not package.specifier and present.has(package.name):
        return "present"
    is_allowed = wanted.bare_name(package) in granted or package.matches(given.allow_install)
    is_unasked = wanted.to_install(
        [need], (), approved, auto_install=given.auto_install, is_own_python=True
    )
    return "automatic" if is_allowed or is_unasked else "needs_approval"


def remedy_for(reviewed: ReviewedNeed) -> str:
    """Say what the user can do about a need that neither a run nor a plain `trust` would meet."""
    need = reviewed.need
    match need.kind, reviewed.state:
        case "python" | "npm" | "program", "needs_approval":
            package = shlex.quote(str(wanted.package_of(need)))
            return f"Approve it when asked, or add --with {package}"
        case "python" | "npm", "missing":
            return "Only a package's name is installed, never a URL or a path."
        case "program", "missing":
            return _install_line(need.value)
        case "mcp", "missing" if need.server:
            return f"It is trusted. Export {', '.join(need.server.unset(os.environ))}."
        case "mcp", "missing":
            return f"Add it: {add_command(need.value)}"
        case "mcp", "needs_approval":
            hosts = [each.value for each in withheld_from(need, Settings()) if each.kind == "host"]
            return f"Granted only if you add --allow-host {shlex.quote(hosts[0])}" if hosts else ""
        case "secret", "missing":
            return "It is granted but not set. Export it."
        case "host", "needs_approval" if not is_inferred(need, Settings()):
            return f"Granted only if you add --allow-host {shlex.quote(need.value)}"
    return ""


def _install_line(program: str) -> str:
    if shutil.which(program):
        return "It is on your PATH, where commands cannot see it. Install it in /usr/local/bin."
    if program not in table("programs"):
        return "Install it, or add --with PACKAGE for a package that has it."
    names = [name for name in table("programs")[program] if name != "-"]
    return f"sudo apt install {(names or [program])[0]}"
