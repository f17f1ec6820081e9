"""Says how a need stands on this machine, given the settings and the user's trust."""

import os
import shlex
import shutil
from pathlib import Path

from skillyard.core import trust
from skillyard.core.errors import SkillyardError
from skillyard.core.needs import Need, ReviewedNeed, State
from skillyard.core.settings import Settings
from skillyard.packages import present, wanted
from skillyard.packages.names import parse_package
from skillyard.skills import lock
from skillyard.skills.needs.known import table
from skillyard.tools.trust_request import is_inferred, is_met


def given_to(settings: Settings, digest: str, path: Path | None) -> Settings:
    """Add to the settings what the user trusts a skill with."""
    folder = os.path.realpath(path) if path and not lock.is_installed(path) else ""
    trusted = trust.read().find(digest, folder)
    return settings.with_grants(trusted) if trusted else settings


def state_of(need: Need, given: Settings) -> State:
    """Return the state of a need. `given` comes from `given_to`."""
    match need.kind:
        case "host" if is_met(need, given):
            return "present"
        case "secret" if is_met(need, given):
            has_value = any(each.startswith(f"{need.value}=") for each in given.env)
            return "present" if has_value or need.value in os.environ else "missing"
        case "host" | "secret" | "mcp":
            return "needs_approval"
        case "program" if present.has_program(need.value):
            return "present"
    return _package_state(need, given)


def _package_state(need: Need, given: Settings) -> State:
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
    is_unasked = wanted.to_install([need], (), auto_install=given.auto_install, is_own_python=True)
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
        case "mcp", _:
            return "Skillyard does not connect to MCP servers, so a run goes without it."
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
