"""Explains a path that a command could not use, and names the `--mount` that would give it.

A command can print any path, and the model reads the hint. So only a few paths are looked up on the
host, only to see whether their folder exists, and none where keys are kept.
"""

import os
import re
import shlex
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from skillyard.core.mounted import MountedFolder, own_folders
from skillyard.sandbox.policy import Moved, Policy
from skillyard.sandbox.readable import ETC, FOLDERS, host_programs, is_within

_SIGNS = (
    r"no such file|permission denied|operation not permitted|read-only file system"
    r"|(:|command|required file) not found|cannot find module|no module named|can't cd to"
)
_MOST_PATHS = 3
_MOST_LINKS = 8
_CANNOT_EXECUTE = 126
_TOOLCHAINS = (".venv/bin", "node_modules/.bin")
_NOT_WRITABLE = r"(?i)read-only file system|permission denied|operation not permitted"
_PROGRAM = r"^/\S+: (?=.*: )"
# In quotes, between two colons, or a bare word.
_PATH = r"""(?<!\w)['"‘`]([^'"’`]+)['"’`]|(?<=: )(/[^:]+)(?=: )|([^\s:'"(]*/[^\s:'",)]*)"""
_KEYS = re.compile(
    r"(?i)\.(ssh|gnupg|aws|azure|kube|docker|config|password-store|git|env|netrc|npmrc|pypirc)\b.*"
    r"|\W*(key(s|rings|chains)?|secrets?|.*credentials?|certs|ssl|pki)(\.\w+)?|id_\w+|.*\.(pem|key)"
)
_SHARED = ("/tmp", "/var/tmp", "/var/lib", "/opt", "/home", "/Users", "/root", "/mnt", "/media")
_KERNEL = (Path("/proc"), Path("/dev"), Path("/sys"))
_SOCKETS = (Path("/run"), Path("/var/run"))
_SYSTEM = (*map(Path, FOLDERS), ETC)


def path_hint(printed: str, exit_code: int, policy: Policy, has_namespaces: bool) -> str:
    """Explain the first path in a command's error messages that the sandbox kept from it."""
    for path, line in islice(_complaints(printed, policy.cwd), _MOST_PATHS):
        may_be_write = exit_code != _CANNOT_EXECUTE and bool(re.search(_NOT_WRITABLE, line))
        if hint := _explain(path, may_be_write, policy, has_namespaces):
            return hint
    return ""


def _complaints(printed: str, cwd: Path) -> Iterator[tuple[Path, str]]:
    """Yield the last path of each line that complains of one, from the last line up."""
    for line in dict.fromkeys(reversed(printed.splitlines())):
        if not (re.search(_SIGNS, line, re.IGNORECASE) and line.isprintable()):
            continue
        if "No module named" in line:  # a shell passes over a python that it cannot reach
            yield cwd / ".venv/bin/python", ""
        elif program := re.search(r": ([\w.-]+): (command )?not found", line):
            yield from ((cwd / folder / program[1], "") for folder in _TOOLCHAINS)
        elif words := re.findall(_PATH, re.sub(_PROGRAM, "", line)):
            path = Path(os.path.normpath(cwd / "".join(words[-1])))
            yield path, line
            if "required file not found" in line:  # the script's interpreter, in a .venv
                yield path.with_name("python"), ""


def _explain(path: Path, may_be_write: bool, policy: Policy, has_namespaces: bool) -> str:
    if is_within(path, (*policy.writable, policy.tmp)):
        if targets := _outside_targets(path, policy):
            return _link_hint(path, targets, has_namespaces)
    elif not _is_given(path, policy):
        return _outside_hint(path, may_be_write, policy)
    return _read_only_hint(path, policy) if may_be_write else ""


def _is_given(path: Path, policy: Policy) -> bool:
    """Whether commands can see `path`: the innermost folder named around it is not hidden."""
    moved = (each.inside for each in policy.moved)
    given = (*_SYSTEM, *_KERNEL, *moved, *policy.readable, *policy.writable, policy.tmp)
    around = [folder for folder in (*given, *policy.hidden) if path.is_relative_to(folder)]
    return bool(around) and max(around) not in policy.hidden


def _outside_hint(path: Path, may_be_write: bool, policy: Policy) -> str:
    outside = f"{path} is outside the sandbox."
    if _may_hold_keys(path):
        return outside
    folder = path if os.path.isdir(path) else path.parent
    if os.path.isdir(folder) and _may_suggest(folder):
        real = Path(os.path.realpath(path))
        if _is_given(real, policy):
            return f"The sandbox has {path} only by its real path, {real}."
        flag = _flag(Path(os.path.realpath(folder)))
        return f"{outside} To give commands its folder, add {flag}, with :rw to write there."
    if os.path.isfile(path):
        return f"{outside} For a copy, add -f {shlex.quote(str(path))}, and call it {path.name}."
    if os.path.isdir(path):
        return f"{outside} Give commands the folder in it that they need, with --mount."
    return f"{outside} Write in the workspace or $TMPDIR." if may_be_write else ""


def _read_only_hint(path: Path, policy: Policy) -> str:
    kept = f"The sandbox does not let commands change {path}."
    if is_within(path, policy.read_only):
        return kept
    if is_within(path, (*policy.writable, policy.tmp, *_KERNEL)):
        return ""
    mounts = (*policy.moved, *(Moved(each, each) for each in policy.readable))
    around = (each for each in mounts if path.is_relative_to(each.inside))
    mount = max(around, key=lambda each: each.inside, default=None)
    if mount is None:
        return "The sandbox lets commands read only the system's public files, and change none."
    source = mount.host / path.relative_to(mount.inside)
    if mount.writable or (os.path.exists(source) and not os.access(source, os.R_OK)):
        return ""
    if not _may_suggest(mount.host) or mount.host in host_programs().readable:
        return kept
    return f"{kept} To allow that, use {_flag(mount.host, mount.inside, writable=True)}."


def _outside_targets(path: Path, policy: Policy) -> list[Path]:
    """List each path outside the sandbox that the links from `path` lead through."""
    targets = []
    for _ in range(_MOST_LINKS):
        link = next((each for each in (*path.parents[::-1], path) if os.path.islink(each)), None)
        if not link:
            break
        try:
            path = Path(os.path.normpath(link.parent / os.readlink(link) / path.relative_to(link)))
        except OSError:
            break
        if not _is_given(path, policy):
            targets.append(path)
            if _may_hold_keys(path):
                break
    return targets


def _link_hint(path: Path, targets: list[Path], has_namespaces: bool) -> str:
    outside = f"{path.name} is reached by a link that leads out of the sandbox."
    # Without namespaces the host's links are all there, and only where they end must be given.
    needed = targets if has_namespaces else targets[-1:]
    folders = list(dict.fromkeys(map(_installation, needed)))
    if any(map(_may_hold_keys, targets)) or not all(map(_may_suggest, folders)):
        return outside
    if not all(map(os.path.isdir, folders)):
        return ""
    flags = " ".join(_flag(Path(os.path.realpath(folder)), folder) for folder in folders)
    return f"{outside} To give commands what it leads to, add {flags}."


def _installation(target: Path) -> Path:
    """Return the folder that a linked program needs: its prefix, or all its `node_modules`."""
    if modules := [each for each in target.parents if each.name == "node_modules"]:
        return modules[-1]
    if target.parent.name == "bin" and _may_suggest(target.parent.parent):
        return target.parent.parent
    return target if os.path.isdir(target) else target.parent


def _may_hold_keys(path: Path) -> bool:
    """Whether a path's name suggests keys. It reads no disk, so it tells nothing of the host."""
    return any(map(_KEYS.fullmatch, path.parts)) or is_within(path, [*own_folders(), *_SOCKETS])


def _may_suggest(folder: Path) -> bool:
    """Whether a folder is safe to suggest as a mount: no home, settings or folder of keys."""
    home = Path(os.path.realpath(os.path.expanduser("~")))
    broad = [*map(Path, _SHARED), home / ".local/share", home / "Library", *own_folders()]
    return not any(
        ":" in str(each)
        or _may_hold_keys(each)
        or is_within(each, _KERNEL)
        or any(other.is_relative_to(each) for other in broad)
        or each.parent in (Path("/home"), Path("/Users"))
        or (each.parent == home and each.name.startswith("."))
        for each in (folder, Path(os.path.realpath(folder)))
    )


def _flag(host: Path, inside: Path | None = None, writable: bool = False) -> str:
    return f"--mount {shlex.quote(str(MountedFolder(host, inside or host, writable)))}"
