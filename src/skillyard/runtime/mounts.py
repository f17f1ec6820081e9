"""Refuses a `--mount` that would not work, or would give more than a folder of the user's."""

import os
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from skillyard.core.errors import bad_input, did_you_mean
from skillyard.core.mounted import MountedFolder, invalid_mount, own_folders
from skillyard.core.settings import Settings
from skillyard.core.settings_sources import user_file
from skillyard.sandbox.mounts import TMP
from skillyard.sandbox.policy import Sandbox, StaysOpen
from skillyard.sandbox.readable import ETC, FOLDERS, host_programs, is_within
from skillyard.skills.catalog import Catalog
from skillyard.tools.environment import standing_enforcement

_KERNEL = (Path("/proc"), Path("/dev"))
_NARROWER = "Mount a narrower folder."


def real_mounts(settings: Settings, workspace: Path | None, catalog: Catalog) -> tuple[str, ...]:
    """Return the mounts as a new run records them: by real paths, which no link can redirect."""
    given = settings.mounted
    real = [each.resolved() for each in given]
    writable = [each.host for each in real if each.writable]
    for mount in given:
        _refuse_planted_link(mount.host, [*writable, workspace] if workspace else writable)
    for folder in writable:
        _refuse_skills(folder, catalog)
    return tuple(dict.fromkeys(map(str, real)))


def check_mounts(mounts: Sequence[MountedFolder], workspace: Path | None) -> None:
    """Check mounts that have their real paths, against this machine as it is now."""
    for mount in mounts:
        others = [each for each in mounts if each is not mount]
        _require_folder(mount.host)
        _refuse_own_files(mount)
        _refuse_covering(mount, others, workspace)
        _refuse_mixed_rights(mount, others, workspace)


def require_namespaces(mounts: Sequence[MountedFolder], sandbox: Sandbox) -> None:
    """Refuse an INSIDE where the sandbox can show a folder only at its own path."""
    if not (moved := next((each for each in mounts if each.is_moved), None)):
        return
    if isinstance(sandbox, StaysOpen) and "process_list" in standing_enforcement(sandbox).applied:
        return
    in_place = MountedFolder(moved.host, moved.host, moved.writable)
    raise bad_input(
        "mount_unsupported",
        f"The sandbox '{sandbox.name}' has no namespaces here, "
        f"so it cannot show {moved.host} as {moved.inside}.",
        f"Use --mount {shlex.quote(str(in_place))}, or see `skillyard doctor`.",
    )


def _refuse_planted_link(host: Path, writable: Sequence[Path]) -> None:
    for step in (host, *host.parents):
        if os.path.islink(step) and is_within(step.parent.resolve(), writable):
            raise invalid_mount(
                f"{step} is a link in a folder that commands can change.",
                f"If you mean where it leads, mount {os.path.realpath(host)}.",
            )


def _refuse_skills(folder: Path, catalog: Catalog) -> None:
    """A command that could write to a skill's source would choose what later runs pin."""
    skills = (Path(entry.path).resolve() for entry in catalog.skills.values())
    roots = (Path(root).resolve() for root in catalog.roots)
    if found := _covered(folder, roots) or _overlapping(folder, skills):
        message = f"Commands that write to {folder} could change the skills in {found}."
        raise invalid_mount(message, "Mount a narrower folder, or leave out :rw.")


def _require_folder(host: Path) -> None:
    if os.path.isfile(host):
        fix = f"Mount its folder, or give a copy with -f {shlex.quote(str(host))}."
        raise invalid_mount(f"{host} is a file, and only a folder can be mounted.", fix)
    if not os.path.isdir(host):
        can_list = os.path.isdir(host.parent) and os.access(host.parent, os.R_OK)
        near = did_you_mean(host.name, os.listdir(host.parent) if can_list else [])
        message = f"There is no folder {host} to mount."
        raise bad_input("mount_not_found", message, f"{near}Check the path, or make it first.")
    if os.path.realpath(host) != str(host):
        message = f"The mount {host} has been replaced by a link since the run was made."
        raise invalid_mount(message, "Put the folder back, or start a new run.")
    if not os.access(host, os.R_OK | os.X_OK):
        raise invalid_mount(f"You may not read {host}.", "Check its permissions.")


def _refuse_own_files(mount: MountedFolder) -> None:
    """Skillyard's folders can be hidden only in a mount that is read-only and holds them whole."""
    host, own = mount.host, own_folders()
    if kernel := _overlapping(host, _KERNEL):
        raise invalid_mount(f"{host} would give commands the host's {kernel}.", _NARROWER)
    settings = user_file().resolve()  # it may be a link into someone's dotfiles
    if is_within(host, own) or (settings.is_relative_to(host) and not is_within(settings, own)):
        message = f"{host} would show commands Skillyard's own data or settings."
        raise invalid_mount(message, "Mount another folder, or give a copy with -f.")
    code = [Path(__file__).resolve().parents[1], host_programs().python]
    if mount.writable and (found := _overlapping(host, [*own, *code])):
        message = f"Commands that write to {host} could change Skillyard's own files in {found}."
        raise invalid_mount(message, "Mount a narrower folder, or leave out :rw.")


def _refuse_covering(
    mount: MountedFolder, others: Sequence[MountedFolder], workspace: Path | None
) -> None:
    found = _covered(mount.inside, [Path("/usr"), ETC, TMP])
    if mount.is_moved:
        system = [*map(Path, FOLDERS), ETC, *_KERNEL, Path("/sys"), *host_programs().readable]
        taken = [*system, *own_folders(), *(each.inside for each in others)]
        found = found or _overlapping(mount.inside, [*taken, workspace] if workspace else taken)
    if found:
        raise invalid_mount(
            f"A mount at {mount.inside} would overlap {found}, which the sandbox has already.",
            f"Give it a place of its own, as in --mount {shlex.quote(f'{mount.host}:/mnt/data')}.",
        )


def _refuse_mixed_rights(
    mount: MountedFolder, others: Sequence[MountedFolder], workspace: Path | None
) -> None:
    """Not every backend can keep a folder read-only inside one that commands may write to."""
    writable = [each.host for each in others if each.writable and not each.is_moved]
    writable += [workspace] if workspace else []
    if not (mount.writable or mount.is_moved) and is_within(mount.host, writable):
        message = f"{mount.host} cannot be read-only: it lies in a folder that commands may change."
        raise invalid_mount(message, "Leave this mount out, since commands have it already.")
    if mount.writable and mount.is_moved and workspace and _overlapping(mount.host, [workspace]):
        message = f"{mount} would be a second way to write to the workspace."
        raise invalid_mount(message, "Leave out :rw, or mount another folder.")


def _covered(folder: Path, others: Iterable[Path]) -> Path | None:
    return next((each for each in others if each.is_relative_to(folder)), None)


def _overlapping(folder: Path, others: Iterable[Path]) -> Path | None:
    found = (each for each in others if each.is_relative_to(folder) or folder.is_relative_to(each))
    return next(found, None)
