"""Gives each command the packages that it should have, and the `install_packages` tool."""

import asyncio
import json
import os
import time
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.events import Event, PackagesAdded, PackagesReady
from skillyard.core.settings import Settings
from skillyard.core.text import decode, some_of
from skillyard.packages import cache
from skillyard.packages import names as signs
from skillyard.packages.environments import Environment, PackageRequest, environment_for
from skillyard.packages.names import Ecosystem, Package, parse_package
from skillyard.packages.provision import Provision, provision_of
from skillyard.sandbox.policy import Outcome
from skillyard.skills import requirements
from skillyard.storage.journal import Journal
from skillyard.tools.function import ToolSet
from skillyard.tools.session_skills import Pinned, SessionSkills
from skillyard.tools.tool import Output, Traits


def _parse_names(names: list[str]) -> list[Package]:
    if not names:
        raise bad_input("package_invalid", "No package is named.", "Give at least one.")
    return list(map(parse_package, names))


class Packages:
    """A session's packages: those that the user gave, a skill declares, or the model added."""

    tools = ToolSet()

    def __init__(
        self, skills: SessionSkills, journal: Journal, settings: Settings, earlier: Sequence[Event]
    ) -> None:
        self._skills, self._journal, self._settings = skills, journal, settings
        self._added: list[Package] = []
        self._declared: dict[str, list[Package]] = {}
        self._environments: dict[PackageRequest, Environment] = {}
        self._provisions: dict[object, Provision] = {}
        self._seconds_spent = 0.0
        for event in (*earlier, *journal.events):
            self._apply(event)
        journal.watch(self._apply)

    async def provide(self, skill: str | None) -> Provision:
        """Install what a command of `skill` needs. Only a package of the user's can fail it."""
        python = await self._environment("python", skill)
        node = await self._environment("node", skill)
        known = self._provisions.get(folders := (python.folder, node.folder))
        if not (known and all(map(os.path.exists, known.readable))):
            self._provisions[folders] = await provision_of(*folders)
        return self._provisions[folders]

    def needs_approval(self, arguments: dict[str, Any]) -> bool:
        names, allowed = arguments.get("names"), self._settings.allow_install
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            return True
        try:
            return not all(parse_package(name).matches(allowed) for name in names)
        except SkillyardError:
            return True

    @tools.add(Traits(begins_itself=True), check=_parse_names, is_risky=needs_approval)
    async def install_packages(self, names: list[str]) -> Output:
        """Install packages for the rest of the session. Commands cannot install any.

        Each name is a Python requirement (openpyxl, pandas>=2), or npm:NAME for Node
        (npm:pptxgenjs, npm:docx@9). No URLs or paths.
        """
        new = _parse_names(names)
        lines: list[str] = []
        for ecosystem in dict.fromkeys(package.ecosystem for package in new):
            ready = await self._environment(ecosystem, self._skills.active, new)
            lines += [f"Now installed: {some_of(list(ready.versions), 40)}.", *ready.warnings]
        return Output("\n".join(lines), facts=(PackagesAdded(tuple(map(str, new))),))

    def hint(self, outcome: Outcome, can_install: bool) -> str:
        """Say how to get a missing module. `can_install` means that the reader has the tool."""
        missing = signs.missing_module(outcome)
        if missing is None:
            return ""
        ecosystem, module = missing
        name = f"npm:{module}" if ecosystem == "node" else requirements.distribution_of(module)
        by_tool = f"call install_packages with {json.dumps([name])}, or " if can_install else ""
        return (
            f"The module {module} is not installed. If its package is {name},"
            f" {by_tool}run Skillyard with --with {name}."
        )

    def _apply(self, event: Event) -> None:
        if isinstance(event.data, PackagesAdded):
            self._added = _updated(self._added, list(map(parse_package, event.data.names)))

    async def _environment(
        self, ecosystem: Ecosystem, skill: str | None, new: Sequence[Package] = ()
    ) -> Environment:
        granted = list(map(parse_package, self._settings.grants_for(skill).packages))
        added = _updated(self._added, new)
        required, optional = [*granted, *new], [*added, *await self._declared_by(skill)]
        request = PackageRequest(
            ecosystem,
            tuple(package for package in required if package.ecosystem == ecosystem),
            tuple(package for package in optional if package.ecosystem == ecosystem),
        )
        ready = self._environments.get(request)
        if ready is None or (ready.folder and not cache.use(ready.folder)):
            ready = await self._install(request)
            whose = dict.fromkeys(added, "the model's") | dict.fromkeys(granted, "your")
            notes = [_replacement(*pair, whose) for pair in ready.replaced]
            ready = replace(ready, warnings=(*notes, *ready.warnings))
            self._environments[request] = ready
            await self._report(ready, skill)
        return ready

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

    async def _declared_by(self, skill: str | None) -> list[Package]:
        if skill is None:
            return []
        pinned = await self._skills.open(skill)
        if pinned.digest not in self._declared:
            packages, refusals = await asyncio.to_thread(_declarations, pinned)
            for refusal in refusals:
                await self._journal.warn(f"In the skill {pinned.name}, {refusal}")
            self._declared[pinned.digest] = packages
        return self._declared[pinned.digest]


def _replacement(old: Package, new: Package, whose: dict[Package, str]) -> str:
    winner, loser = (whose.get(package, "the skill's") for package in (new, old))
    return f"{winner.capitalize()} {new} replaces {loser} {old}."


def _updated(old: Sequence[Package], new: Sequence[Package]) -> list[Package]:
    """Put `new` first, so that it wins a conflict, and drop older requests for its packages."""
    named = {(package.ecosystem, package.name) for package in new}
    return [*new, *(package for package in old if (package.ecosystem, package.name) not in named)]


def _declarations(skill: Pinned) -> tuple[list[Package], list[str]]:
    """Return the packages that a skill declares by name, and a refusal of all else it asks for."""
    packages, refusals = [], []
    overruled = list(filter(signs.configures_an_installer, skill.files))
    for manifest in requirements.declared(skill.files, skill.read):
        file, is_node = manifest.file, manifest.ecosystem == "node"
        if manifest.error:
            refusals.append(f"{file} cannot be parsed, so its packages are not installed.")
        if not is_node and signs.names_a_source(file, decode(skill.read(file)) or ""):
            overruled.append(file)
        for each in manifest.requirements:
            text = f"npm:{each.name}@{each.specifier}" if is_node else each.name + each.specifier
            try:
                packages.append(parse_package(text))
            except SkillyardError as error:
                refusals.append(f"{file}: {error.message}")
    refusals += [
        f"the options, paths and URLs in {file} are ignored: packages come by name from your index."
        for file in overruled
    ]
    return packages, refusals
