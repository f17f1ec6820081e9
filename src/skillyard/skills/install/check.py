"""`sync --check`: compares the installed skills with the lock file. It only reads."""

from collections.abc import Iterator

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.limits import Limits
from skillyard.skills import lock
from skillyard.skills.install.report import CheckReport, Mismatch
from skillyard.skills.lock import LOCK_NAME, Installation, Locked, recorded_needs
from skillyard.skills.needs import analyse
from skillyard.skills.snapshot import Snapshot, contents_of


def check(target: Installation, limits: Limits) -> CheckReport:
    if not target.lock.exists():
        fix = f"{target.command('add SOURCE')} starts one."
        raise bad_input("lock_not_found", f"There is no {LOCK_NAME} here.", fix)
    found = [
        mismatch
        for name, locked in sorted(lock.read(target).items())
        for mismatch in _mismatches(target, name, locked, limits)
    ]
    return CheckReport(not found, str(target.lock), found)


def _mismatches(
    target: Installation, name: str, locked: Locked, limits: Limits
) -> Iterator[Mismatch]:
    try:
        files = contents_of(target.skills / name, limits, [])
    except SkillyardError as error:
        absent = lock.missing(target, name, error.message)
        yield Mismatch(name, absent.code, absent.message, absent.fix)
        return
    if (hashes := Snapshot.of(files).files) != locked.files:
        fix = lock.fix_for_edits(target, name)
        for kind, paths in msgspec.structs.asdict(lock.difference(locked.files, hashes)).items():
            for path in paths:
                yield Mismatch(name, "skill_modified", f"The file {path} is {kind}.", fix)
    elif locked.needs is not None:
        asked = _each(recorded_needs(analyse(files, files.__getitem__).needs))
        listed = _each(locked.needs)
        fix = f"Record its needs again with {target.command(f'update {name} --accept')}."
        for need in sorted(asked - listed):
            message = f"It asks for {need}, which {LOCK_NAME} does not list."
            yield Mismatch(name, "needs_differ", message, fix)
        for need in sorted(listed - asked):
            message = f"{LOCK_NAME} lists {need}, which it does not ask for."
            yield Mismatch(name, "needs_differ", message, fix)


def _each(needs: dict[str, tuple[str, ...]]) -> set[str]:
    return {f"{kind} {value}" for kind, values in needs.items() for value in values}
