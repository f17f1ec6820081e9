"""All that is checked and stored before a run exists, so that bad input never makes one."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.events import Event, RunStarted, SkillPinned, Warned, facts_of
from skillyard.core.evidence import SkillSelected
from skillyard.core.jobs import Job
from skillyard.core.paths import this_project
from skillyard.core.settings import Settings
from skillyard.runtime.inputs import listed, own_workspace, require_writable, store_inputs
from skillyard.runtime.options import Host, RunOptions
from skillyard.sandbox.environment import granted_variables
from skillyard.sandbox.network.hosts import check_hosts
from skillyard.sandbox.packages.names import check_packages
from skillyard.skills.catalog import Catalog
from skillyard.tools.session_skills import Disclosure, pin, resets

_SHORTEST_DIGEST = 12


def check_grants(settings: Settings) -> None:
    """One skill's variables are looked for only when that skill runs a command."""
    granted_variables(settings)
    for grants in (settings, *settings.skills.values()):
        check_hosts(grants.allow_hosts)
        check_packages(grants.packages)


def admit(
    host: Host,
    run_id: str,
    job: Job,
    options: RunOptions,
    catalog: Catalog,
    earlier: Sequence[Event],
) -> list[msgspec.Struct]:
    """The run's first facts. `earlier` is its session so far. Blocks on the disk."""
    settings = host.settings
    inherited = [None, *(run.workspace for run in facts_of(earlier, RunStarted))][-1]
    workspace = own_workspace(given) if (given := options.get("workspace") or inherited) else None
    out = options.get("out") or workspace or Path("skillyard-out", run_id)
    out_dir = Path(out).expanduser().resolve()
    if not settings.read_only:
        require_writable(out_dir, "--out")
    chosen = dict(_choose(host, name, catalog) for name in listed(options.get("skills", ())))
    warnings = [*host.warnings, *_problems(catalog)]
    started = RunStarted(
        job=job,
        settings=settings,
        out_dir=str(out_dir),
        inputs=store_inputs(
            listed(options.get("files", ())),
            workspace,
            host.ledger.blobs,
            warnings,
            settings.read_only,
        ),
        workspace=str(workspace) if workspace else None,
        skills=tuple(chosen),
        project=this_project(),
        skill_roots=tuple(catalog.roots),
        tools=tuple(tool.spec.name for tool in host.tools),
        authorized=host.authorize is not None,
    )
    return [
        started,
        *resets(Disclosure(earlier), catalog, settings.limits),
        *(fact for facts in chosen.values() for fact in facts),
        *map(Warned, warnings),
    ]


def _choose(host: Host, reference: str, catalog: Catalog) -> tuple[str, list[msgspec.Struct]]:
    """Snapshot it now, so that the digest which is checked is the one that runs."""
    name, has_digest, digest = reference.partition("@")
    facts = pin(catalog.require(name), host.ledger.blobs, host.settings.limits)
    pinned = next(fact for fact in facts if isinstance(fact, SkillPinned))
    wanted = digest.lower().removeprefix("sha256:")
    if has_digest and len(wanted) < _SHORTEST_DIGEST:
        message = f"A digest needs {_SHORTEST_DIGEST} digits or more."
        raise bad_input("digest_invalid", message, f"`skillyard show {name}` prints it.")
    if not pinned.digest.startswith(f"sha256:{wanted}"):
        raise bad_input(
            "digest_mismatch",
            f"The skill '{pinned.name}' is {pinned.digest}, not {digest}.",
            "Restore its files, or review them and give the new digest.",
        )
    return pinned.name, [SkillSelected(pinned.name, "user"), *facts]


def _problems(catalog: Catalog) -> list[str]:
    skipped = [problem.path for problem in catalog.problems if problem.code != "shadowed"]
    if not skipped:
        return []
    others = f" and {len(skipped) - 1:,} more" if len(skipped) > 1 else ""
    return [f"Skipped the skill in {skipped[0]}{others}. `skillyard list` says why."]
