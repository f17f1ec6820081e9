"""Decides which of a command's needs are installed for it."""

from collections.abc import Container, Iterable, Sequence
from contextlib import suppress

from skillyard.core.errors import SkillyardError
from skillyard.core.needs import Need
from skillyard.packages import present
from skillyard.packages.names import Package, parse_package
from skillyard.skills.needs import conda_package_of


def package_of(need: Need) -> Package | None:
    """Return the package that meets a need, if one is known. An invalid name raises."""
    match need.kind:
        case "python":
            return parse_package(need.value)
        case "npm":
            return parse_package(f"npm:{need.value}")
        case "program" if name := conda_package_of(need.value):
            return parse_package(f"conda:{name}")
        case _:
            return None


def with_packages(needs: Iterable[Need]) -> list[tuple[Need, Package]]:
    """Pair each need with the package that meets it, if there is one."""
    pairs = []
    for need in needs:
        with suppress(SkillyardError):  # a manifest's invalid name is warned of elsewhere
            if package := package_of(need):
                pairs.append((need, package))
    return pairs


def bare_name(package: Package) -> str:
    """Return a package's name without its versions, such as `pandas` or `npm:docx`."""
    return str(Package(package.ecosystem, package.name))


def to_install(
    needs: Iterable[Need],
    pins: Sequence[Package],
    approved: Container[str],
    *,
    auto_install: bool,
    is_own_python: bool,
) -> list[Package]:
    """Return the packages for these needs that the machine lacks, and that may be installed."""
    pinned = set(map(bare_name, pins))

    def is_present(need: Need, package: Package) -> bool:
        if need.kind == "program":
            return present.has_program(need.value)
        is_free = not package.specifier and bare_name(package) not in pinned
        return need.kind == "python" and is_free and is_own_python and present.has(package.name)

    def is_allowed(need: Need, package: Package) -> bool:
        in_manifest = need.basis == "declared" and need.kind != "program"
        is_known = auto_install and need.basis != "guessed"
        return in_manifest or is_known or bare_name(package) in approved

    return [pair[1] for pair in with_packages(needs) if not is_present(*pair) and is_allowed(*pair)]
