"""Gives each command the packages that it should have, and the `install_packages` tool."""

import asyncio
import json
import os
import re
import shlex
import time
from collections.abc import Container, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import Event, PackagesAdded, PackagesReady
from skillyard.core.needs import Need
from skillyard.core.scope import Scope
from skillyard.core.settings import Settings
from skillyard.core.text import decode, some_of
from skillyard.packages import names as signs
from skillyard.packages import wanted
from skillyard.packages.environments import (
    Environment,
    PackageRequest,
    environment_for,
    exact_versions,
)
from skillyard.packages.interpreters import python_package
from skillyard.packages.names import Ecosystem, Package, parse_package
from skillyard.packages.provision import Provision, provision_of
from skillyard.sandbox.policy import Outcome
from skillyard.skills import needs
from skillyard.skills.agent_plugin import session_folders
from skillyard.storage.journal import Journal
from skillyard.tools.function import ToolSet
from skillyard.tools.session_skills import Pinned, SessionSkills
from skillyard.tools.tool import Output, Traits
from skillyard.workspace.workspace import Workspace, respelled

_MOST_SCRIPT_BYTES = 1 << 20
_NOT_FOUND = re.compile(r"(?m)([\w.+-]+): (?:command )?not found$")


class Supply(msgspec.Struct, frozen=True):
    """The packages for one command."""

    provision: Provision
    lacking: tuple[str, ...]
    """Notes on the packages that could not be installed, shown if the command fails."""


def _parse_names(names: list[str]) -> list[Package]:
    if not names:
        raise bad_input("package_invalid", "No package is named.", "Give at least one.")
    return list(map(parse_package, names))


class Packages:
    """A session's packages: those that the user gave, a command needs, or the model added."""

    tools = ToolSet()

    def __init__(
        self, skills: SessionSkills, journal: Journal, settings: Settings, earlier: Sequence[Event]
    ) -> None:
        self._skills, self._journal, self._settings = skills, journal, settings
        self._added: list[Package] = []
        self._analyses: dict[str, needs.Analysis] = {}
        self._kept: dict[tuple[str | None, Ecosystem], list[Package]] = {}
        """By skill, the packages that its earlier commands needed. Later commands get them too."""
        self._versions: dict[tuple[str | None, Ecosystem], tuple[Package, ...]] = {}
        """By skill, the exact versions that its commands have had."""
        self._environments: dict[object, Environment] = {}
        self._provisions: dict[object, Provision] = {}
        self._seconds_spent = 0.0
        for event in (*earlier, *journal.events):
            self._apply(event)
        journal.watch(self._apply)

    async def provide(self, argv: Sequence[str], skill: str | None, workspace: Workspace) -> Supply:
        """Install what a command needs.

        It raises only if the command's Python, or a package that the user named, cannot be had.
        """
        pinned = await self._skills.open(skill) if skill else None
        top, folder = session_folders(pinned.name, pinned.files) if pinned else ("", "")
        alias = {str(workspace.skills.root): str(workspace.skill_folder(""))}  # as in instructions
        command = needs.for_command(
            [respelled(word, alias) for word in argv],
            await self._analysis(pinned) if pinned else None,
            partial(_read_script, workspace),
            skill_dir=str(workspace.skill_folder(folder)) if folder else "",
            plugin_dir=str(workspace.skill_folder(top)) if top != folder else "",
            workspace_dir=str(workspace.files.root),
        )
        is_bots = bool(pinned and pinned.is_own)
        other_python = "" if is_bots or _is_own_python(command.python) else command.python
        needed = wanted.to_install(
            command.needs,
            exact_versions(pinned.versions if pinned else ()),
            self._skills.trust.approved,
            auto_install=self._settings.auto_install,
            is_own_python=not other_python,
        )
        if is_bots:  # a model wrote its manifests, so they get what it could install unasked
            needed = list(filter(self._is_allowed, needed))
        environment = partial(self._environment, skill=skill, needed=needed, causes=command.needs)
        python = await environment("python", requires_python=other_python)
        node, programs = await environment("node"), await environment("conda")
        folders = (python.folder, node.folder, programs.folder, python.interpreter)
        known = self._provisions.get(folders)
        if not (known and all(map(os.path.exists, known.readable))):
            self._provisions[folders] = await provision_of(*folders)
        lacking = (*python.warnings, *node.warnings, *programs.warnings) if needed else ()
        return Supply(self._provisions[folders], lacking)

    def needs_approval(self, arguments: dict[str, Any]) -> bool:
        names = arguments.get("names")
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            return True
        try:
            return not all(self._is_allowed(parse_package(name)) for name in names)
        except SkillyardError:
            return True

    @tools.add(Traits(begins_itself=True), check=_parse_names, is_risky=needs_approval)
    async def install_packages(self, names: list[str]) -> Output:
        """Install packages for the rest of the session. Commands cannot install any.

        Each name is a Python requirement (openpyxl, pandas>=2), npm:NAME for Node
        (npm:docx@9), or conda:NAME for a program (conda:jq). No URLs or paths.
        """
        new = _parse_names(names)
        lines: list[str] = []
        for ecosystem in dict.fromkeys(package.ecosystem for package in new):
            ready = await self._environment(ecosystem, self._skills.active, new=new)
            lines += [f"Now installed: {some_of(list(ready.versions), 40)}.", *ready.warnings]
        # The trust store is the host user's, so an approval in another scope is not kept.
        if self._journal.scope == Scope():
            for package in new:
                if not self._is_allowed(package):
                    await self._skills.trust.approve(wanted.bare_name(package))
        return Output("\n".join(lines), facts=(PackagesAdded(tuple(map(str, new))),))

    def hint(self, outcome: Outcome, skill: str | None, can_install: bool) -> str:
        """Say how to get a missing module or program. With `can_install`, name the tool too."""
        pinned = self._skills.disclosure.pinned[skill] if skill else None
        skill = None if pinned and pinned.is_own else skill  # a bot's own skill cannot be trusted
        if missing := signs.missing_module(outcome):
            ecosystem, module = missing
            if pinned and module in self._analyses[pinned.digest].modules:
                return f"{module} is the skill's own. Run it from $SKILL_DIR, with python -m."
            name = f"npm:{module}" if ecosystem == "node" else needs.distribution_of(module)
            how = _how_to_get(name, skill, can_install)
            return f"The module {module} is not installed. If its package is {name}, {how}"
        for program in _NOT_FOUND.findall(outcome.stderr.last_text()) if outcome.exit_code else ():
            if package := needs.conda_package_of(program):
                how = _how_to_get(f"conda:{package}", skill, can_install)
                return f"The program {program} is not installed. To get it, {how}"
        return ""

    def _is_allowed(self, package: Package) -> bool:
        return package.matches(self._settings.allow_install) or self._is_approved(package)

    def _is_approved(self, package: Package) -> bool:
        return wanted.bare_name(package) in self._skills.trust.approved

    def _apply(self, event: Event) -> None:
        match event.data:
            case PackagesAdded(names=names):
                self._added = _updated(self._added, list(map(parse_package, names)))
            case PackagesReady(versions=texts, skill=skill) if versions := exact_versions(texts):
                self._versions[skill, versions[0].ecosystem] = versions

    async def _environment(
        self,
        ecosystem: Ecosystem,
        skill: str | None,
        needed: Sequence[Package] = (),
        *,
        causes: Sequence[Need] = (),
        new: Sequence[Package] = (),
        requires_python: str = "",
    ) -> Environment:
        """Return the environment with what a command `needed`, or with the model's `new` ones.

        `causes` are the command's needs, which the user is shown if a package needs approval.
        """

        def ours(*packages: Package) -> tuple[Package, ...]:
            return tuple(package for package in packages if package.ecosystem == ecosystem)

        settings = await self._skills.trust.settings_for(skill)
        granted = list(map(parse_package, settings.packages))
        added, place = _updated(self._added, new), (skill, ecosystem)
        earlier = [] if requires_python else self._kept.get(place, [])
        had = {package.name for package in ours(*granted, *added, *earlier)}
        needed = [each for each in ours(*needed) if each.specifier or each.name not in had]
        kept = _updated(earlier, needed)
        required, optional = ours(*granted, *new), ours(*added, *kept)
        key = (place, required, frozenset(optional), requires_python)
        ready = self._environments.get(key)
        if ready is None or not ready.use():
            locked = (await self._skills.open(skill)).versions if skill else ()
            request = PackageRequest(
                ecosystem,
                required,
                optional,
                pins=ours(*exact_versions(locked)),
                earlier=self._versions.get(place) or self._versions.get((None, ecosystem), ()),
                unasked=tuple(p for p in needed if p.name not in had and not self._is_approved(p)),
                most_bytes=self._settings.limits.install_bytes,
                requires_python=requires_python,
            )
            ready = await self._install(request)
            if skill and await self._approve_large(ready.too_large, skill, causes):
                unasked = tuple(each for each in request.unasked if not self._is_approved(each))
                ready = await self._install(replace(request, unasked=unasked))
            whose = dict.fromkeys(added, "the model's") | dict.fromkeys(granted, "your")
            notes = [_replacement(*pair, whose) for pair in ready.replaced]
            notes += (self._too_large(package, skill) for package in ready.too_large)
            ready = replace(ready, warnings=(*notes, *ready.warnings))
            self._environments[key] = ready
            await self._report(ready, skill)
        if needed and not requires_python:
            installed = {version.name for version in exact_versions(ready.versions)}
            lost = {old for old, _ in ready.replaced}
            self._kept[place] = [p for p in kept if p.name in installed and p not in lost]
        return ready

    async def _approve_large(
        self, large: Sequence[Package], skill: str, causes: Sequence[Need]
    ) -> bool:
        """Ask the user about each package that is past `install_bytes`. Whether any is approved."""
        most = self._settings.limits.describe("install_bytes")
        for need, package in wanted.with_packages(causes) if large else ():
            if package in large:
                why = f"{package} takes more than {most} (install_bytes)."
                await self._skills.trust.ask_to_install(skill, need, wanted.bare_name(package), why)
        return any(map(self._is_approved, large))

    def _too_large(self, package: Package, skill: str | None) -> str:
        most = self._settings.limits.describe("install_bytes")
        how = _how_to_get(str(package), skill, can_install=False)
        return (
            f"{package} is not installed: it takes more than {most} (install_bytes), and so needs"
            f" approval. Approve it through install_packages, or {how}"
        )

    async def _install(self, request: PackageRequest) -> Environment:
        """Build an environment. A run's installs share `run_seconds`, even with no model."""
        limits, began = self._settings.limits, time.monotonic()
        try:
            async with asyncio.timeout(limits.run_seconds - self._seconds_spent):
                return await environment_for(request, self._journal.announce)
        except TimeoutError:
            raise limits.exceeded("run_seconds", "Installing the packages") from None
        finally:
            self._seconds_spent += time.monotonic() - began

    async def _report(self, ready: Environment, skill: str | None) -> None:
        for warning in ready.warnings:
            await self._journal.warn(warning)
        facts = (event.data for event in self._journal.events)
        told = (fact.versions for fact in facts if isinstance(fact, PackagesReady))
        if ready.versions and ready.versions not in told:
            await self._journal.append(PackagesReady(ready.versions, ready.cached, skill))

    async def _analysis(self, skill: Pinned) -> needs.Analysis:
        if skill.digest not in self._analyses:
            analysis = await asyncio.to_thread(lambda: skill.analysis)
            for refusal in _refusals(skill, analysis):
                await self._journal.warn(f"In the skill {skill.name}, {refusal}")
            self._analyses[skill.digest] = analysis
        return self._analyses[skill.digest]


async def provision_for(
    found: Sequence[Need],
    python: str,
    pins: Sequence[str],
    approved: Container[str],
    settings: Settings,
    journal: Journal,
) -> Provision:
    """Install the packages of a program that gets none of the session's, such as an MCP server."""
    other_python, limits = "" if _is_own_python(python) else python, settings.limits
    needed = wanted.to_install(
        found,
        exact_versions(pins),
        approved,
        auto_install=settings.auto_install,
        is_own_python=not other_python,
    )

    async def install(ecosystem: Ecosystem, requires_python: str = "") -> Environment:
        required, optional, exact = (
            tuple(package for package in each if package.ecosystem == ecosystem)
            for each in (map(parse_package, settings.packages), needed, exact_versions(pins))
        )
        request = PackageRequest(
            ecosystem,
            required,
            optional,
            pins=exact,
            unasked=tuple(each for each in optional if wanted.bare_name(each) not in approved),
            most_bytes=limits.install_bytes,
            requires_python=requires_python,
        )
        ready = await environment_for(request, journal.announce)
        large = (str(limits.exceeded("install_bytes", str(each))) for each in ready.too_large)
        for warning in (*ready.warnings, *large):
            await journal.warn(warning)
        return ready

    try:
        async with asyncio.timeout(limits.run_seconds):
            own = await install("python", other_python)
            node, programs = await install("node"), await install("conda")
    except TimeoutError:
        raise limits.exceeded("run_seconds", "Installing the packages") from None
    return await provision_of(own.folder, node.folder, programs.folder, own.interpreter)


def _read_script(workspace: Workspace, path: str) -> bytes | None:
    with suppress(OSError, ValueError, SkillyardError), workspace.files.open(path) as file:
        return file.read(_MOST_SCRIPT_BYTES)
    return None


def _is_own_python(requires_python: str) -> bool:
    """Whether the interpreter that Skillyard runs on fits."""
    with suppress(SkillyardError):  # none fits, which the install will say
        return not (requires_python and python_package(requires_python))
    return False


def _how_to_get(name: str, skill: str | None, can_install: bool) -> str:
    by_tool = f"call install_packages with {json.dumps([name])}, or " if can_install else ""
    flag = f"--with {shlex.quote(name)}"
    for_good = f" To keep it for this skill: skillyard trust {skill} {flag}" if skill else ""
    return f"{by_tool}run Skillyard with {flag}.{for_good}"


def _replacement(old: Package, new: Package, whose: dict[Package, str]) -> str:
    winner, loser = (whose.get(package, "the skill's") for package in (new, old))
    return f"{winner.capitalize()} {new} replaces {loser} {old}."


def _updated(old: Sequence[Package], new: Sequence[Package]) -> list[Package]:
    """Put `new` first, so that it wins a conflict, and drop older requests for its packages."""
    named = {(package.ecosystem, package.name) for package in new}
    return [*new, *(package for package in old if (package.ecosystem, package.name) not in named)]


def _refusals(skill: Pinned, analysis: needs.Analysis) -> list[str]:
    """Return a warning for all that a skill's manifests ask for, other than packages by name."""
    refusals = []
    overruled = list(filter(signs.configures_an_installer, skill.files))
    for manifest in analysis.manifests:
        file, is_node = manifest.file, manifest.file.endswith(".json")
        if manifest.error:
            refusals.append(f"{file} cannot be parsed, so its packages are not installed.")
        if not is_node and signs.names_a_source(file, decode(skill.read(file)) or ""):
            overruled.append(file)
        for need in manifest.needs:
            try:
                wanted.package_of(need)
            except SkillyardError as error:
                refusals.append(f"{file}: {error.message}")
    return refusals + [
        f"the options, paths and URLs in {file} are ignored: packages come by name from your index."
        for file in overruled
    ]
