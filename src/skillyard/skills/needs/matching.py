"""Decides which package an import or a program stands for, and on what basis. No I/O."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from skillyard.core.needs import Basis, Need
from skillyard.skills.needs import known
from skillyard.skills.needs.values import Ecosystem, Import, distinct


class Matcher:
    """Prefers the packages that a skill names to the well-known ones, and those to a guess."""

    def __init__(self, needs: Iterable[Need]) -> None:
        self._named: dict[tuple[str, str], Need] = {}
        self._by_module: dict[str, list[str]] = {}
        for need in distinct(needs):
            if need.kind in ("python", "npm") and need.basis in ("declared", "named"):
                self._named.setdefault((need.kind, known.name_of(need.kind, need.value)), need)
        for _, name in self._named:
            for module in _likely_modules(name):
                self._by_module.setdefault(module, []).append(name)

    def for_import(self, each: Import, file: str) -> Need:
        """Return the package that provides an import of `file`."""
        usual = known.packages_of(each.kind, each.module)
        top = known.top_module(each.kind, each.module)
        if named := self._first_named(each.kind, usual or self._named_like(each)):
            return named
        value = usual[0] if usual else top if each.kind == "npm" else known.distribution_of(top)
        basis: Basis = "known" if usual else "guessed"
        return Need(each.kind, value, file, each.line, basis, each.optional)

    def for_program(self, call: Need) -> Need:
        """Return the package that has a program, or else the program itself."""
        if package := known.package_with(call.value):
            kind, name = package
            usual = replace(call, kind=kind, value=name, basis="known")
            return self._first_named(kind, [name]) or usual
        if known.conda_package_of(call.value):
            return replace(call, basis="known")
        if call.value not in known.table("programs"):
            for (_, name), need in self._named.items():
                if name.rpartition("/")[2].removesuffix("-cli") == call.value:
                    return need
        return replace(call, basis="guessed")

    def for_request(self, asked: Need) -> Need:
        """Find the basis of a package that a command asks for. Asking alone gives it none."""
        kind: Ecosystem = "npm" if asked.kind == "npm" else "python"
        name = known.name_of(kind, asked.value)
        if named := self._first_named(kind, [name]):
            return named if asked.value.lower() == name else replace(asked, basis=named.basis)
        return replace(asked, basis="known" if known.is_known(kind, name) else "guessed")

    def _first_named(self, kind: Ecosystem, names: list[str]) -> Need | None:
        return next(
            (self._named[kind, name] for name in names if (kind, name) in self._named), None
        )

    def _named_like(self, each: Import) -> list[str]:
        """List the named packages that seem to provide a module which no table has."""
        top = known.top_module(each.kind, each.module)
        if each.kind == "npm":
            return [top]
        bare, parts = top.lower().replace("_", ""), set(re.split(r"[._]", each.module.lower()))
        alike = self._by_module.get(bare, [])
        # The closest first: google-cloud-vision before google-auth, for `google.cloud.vision`.
        return sorted(alike, key=lambda name: (len(set(name.split("-")) ^ parts), len(name)))


def _likely_modules(package: str) -> set[str]:
    """Guess the modules of `pyacme` or `acme-tools-sdk`, in lower case and with no separators."""
    whole = package.replace("-", "")
    core = re.sub(r"(python|py)?(sdk|client|api|core|lib)?\d?$", "", whole, count=1)
    return {whole, core, re.sub(r"^(python|py)", "", whole), *package.split("-")}
