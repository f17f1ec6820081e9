"""Finds what one skill's commands would lack here, without running or installing anything."""

import os
import shlex
import shutil
import site
import sys
from collections.abc import Iterator, Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Literal

import msgspec

from skillyard.core import trust
from skillyard.core.errors import SkillyardError
from skillyard.core.settings import Grants, Settings
from skillyard.core.text import some_of
from skillyard.packages.names import parse_package
from skillyard.sandbox.readable import host_programs
from skillyard.skills import lock
from skillyard.skills.catalog import scan
from skillyard.skills.programs import ProgramCall, called
from skillyard.skills.requirements import Ecosystem, Import, declared, imported
from skillyard.skills.snapshot import Snapshot, contents_of

_SHIMS = {"python", "python3", "pip", "pip3", "uv", "npm", "npx"}
# Lines that set a machine up, given for every platform. No command can use them anyway.
_SETUP = {"apt", "apt-get", "apk", "brew", "choco", "conda", "dnf", "mamba", "pacman", "pipx"}
_SETUP |= {"scoop", "sudo", "winget", "yum", "open", "start", "xdg-open"}


class Check(msgspec.Struct, frozen=True):
    subject: str
    status: Literal["ok", "advice", "problem"]
    """A problem is something needed that does not work."""
    detail: str
    fix: str = ""


def problem(subject: str, error: SkillyardError) -> Check:
    return Check(subject, "problem", error.message, error.fix)


def examine_skill(settings: Settings, name: str) -> Iterator[Check]:
    entry = scan(settings.skill_dirs, settings.limits).require(name)
    files = contents_of(Path(entry.path), settings.limits, left_out=[])
    trusted = trust.read().find(Snapshot.of(files).digest, os.path.realpath(entry.path))
    grants = settings.with_grants(trusted or Grants())
    yield Check("skill", "ok", f"{entry.name}, in {entry.path}")
    if error := lock.error_for(Path(entry.path), Snapshot.of(files)):
        yield problem("lock", error)

    packages = {(each.ecosystem, each.name) for each in map(parse_package, grants.packages)}
    for manifest in declared(files, files.__getitem__):
        packages |= {(manifest.ecosystem, each.name) for each in manifest.requirements}
        if manifest.error:
            detail = f"{manifest.file} cannot be read: {manifest.error}."
            yield Check("packages", "problem", detail, "Correct its syntax.")
    if names := sorted(_spelled(*package) for package in packages):
        yield Check("packages", "ok", f"Installed on first use: {some_of(names)}.")
    yield from _imports(files, packages)
    yield from _programs(files, {name for _, name in packages})
    yield from unset_variables(grants)


def _imports(files: Mapping[str, bytes], packages: set[tuple[Ecosystem, str]]) -> Iterator[Check]:
    missing: dict[str, Import] = {}
    for each in imported(files, files.__getitem__):
        if not each.optional and not _is_provided(each, packages):
            missing.setdefault(_spelled(each.ecosystem, each.package), each)
    for package, each in missing.items():
        detail = f"{each.file}:{each.line} imports {each.module}, which nothing declares."
        yield Check("import", "problem", detail, f"Add --with {shlex.quote(package)}")


def _is_provided(needed: Import, packages: set[tuple[Ecosystem, str]]) -> bool:
    is_declared = needed.is_among([name for kind, name in packages if kind == needed.ecosystem])
    if is_declared or needed.ecosystem == "node":
        return is_declared
    # Commands get the interpreter behind ours, without our environment or the user's own folder.
    return bool(PathFinder.find_spec(needed.module, site.getsitepackages([sys.base_prefix])))


def _programs(files: Mapping[str, bytes], packages: set[str]) -> Iterator[Check]:
    # A package's program is usually named after it.
    given = _SHIMS | _SETUP | {name.lower().rpartition("/")[2] for name in packages}
    calls: dict[str, ProgramCall] = {}
    for call in sorted(called(files, files.__getitem__), key=lambda call: call.optional):
        if call.program not in given:
            calls.setdefault(call.program, call)
    if found := sorted(filter(find_program, calls)):
        yield Check("programs", "ok", f"Found: {some_of(found)}.")
    for program, call in calls.items():
        if program not in found:
            detail = f"{call.file}:{call.line} calls {program}, which is not on a command's PATH."
            fix = f"Install {program}, or add --with PACKAGE for a package that has it."
            if elsewhere := shutil.which(program):
                fix = f"Commands cannot see {elsewhere}. Install it in /usr/local/bin."
            yield Check("program", "advice" if call.optional else "problem", detail, fix)


def unset_variables(grants: Grants) -> Iterator[Check]:
    for subject, items in (("secret", grants.secrets), ("env", grants.env)):
        for name in dict.fromkeys(items):
            if "=" not in name and name not in os.environ:
                yield Check(subject, "problem", f"{name} is granted but not set.", "Export it.")


def find_program(program: str) -> str | None:
    return shutil.which(program, path=os.pathsep.join(map(str, host_programs().path)))


def _spelled(ecosystem: Ecosystem, name: str) -> str:
    return f"npm:{name}" if ecosystem == "node" else name
