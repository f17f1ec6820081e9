"""All that is checked and stored before a run exists, so that bad input never makes one."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.events import RunStarted, SkillPinned, Turn, Warned
from skillyard.runtime.inputs import listed, own_workspace, require_writable, store_inputs
from skillyard.runtime.options import Host, RunOptions
from skillyard.sandbox.environment import given_variables
from skillyard.skills.catalog import Catalog
from skillyard.tools.session_skills import pin

_SHORTEST_DIGEST = 12


def admit(
    host: Host, run_id: str, job: Turn, catalog: Catalog, options: RunOptions
) -> list[msgspec.Struct]:
    """The run's first facts. Blocks on the disk."""
    given_variables(host.settings.env)
    workspace = own_workspace(given) if (given := options.get("workspace")) else None
    out = options.get("out") or workspace or Path("skillyard-out", run_id)
    out_dir = Path(out).expanduser().resolve()
    if not host.settings.read_only:
        require_writable(out_dir, "--out")
    pins, warnings = _pin_chosen(host, job.skills, catalog)
    notes = [*host.warnings, *_problems(catalog)]
    files = listed(options.get("files", ()))
    started = RunStarted(
        job=msgspec.structs.replace(job, skills=tuple(pinned.name for pinned in pins)),
        settings=host.settings,
        out_dir=str(out_dir),
        inputs=store_inputs(files, workspace, host.ledger.blobs, notes),
        workspace=str(workspace) if workspace else None,
    )
    return [started, *pins, *warnings, *map(Warned, notes)]


def _pin_chosen(
    host: Host, chosen: Sequence[str], catalog: Catalog
) -> tuple[list[SkillPinned], list[Warned]]:
    pins: dict[str, SkillPinned] = {}
    warnings: list[Warned] = []
    for reference in chosen:
        name, has_digest, digest = reference.partition("@")
        pinned, notes = pin(catalog.require(name), host.ledger.blobs, host.settings.limits)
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
        pins[pinned.name] = pinned
        warnings += notes
    return list(pins.values()), warnings


def _problems(catalog: Catalog) -> list[str]:
    skipped = [problem.path for problem in catalog.problems if problem.code != "shadowed"]
    if not skipped:
        return []
    others = f" and {len(skipped) - 1:,} more" if len(skipped) > 1 else ""
    return [f"Skipped the skill in {skipped[0]}{others}. `skillyard list` says why."]
