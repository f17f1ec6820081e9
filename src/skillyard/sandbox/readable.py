"""What of the host every command may read: the interpreters, and the system's public files.

The user's own folders are hidden where they lie inside those, as under /usr in many containers.
"""

import functools
import os
import shutil
import stat
import subprocess
import sys
import sysconfig
import time
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from skillyard.core.paths import cache_dir, config_dir, data_dir, project_dirs
from skillyard.sandbox.cgroup import limit_files
from skillyard.sandbox.policy import Policy

SYSTEM_PATH = tuple(map(Path, ("/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin")))
HOMEBREW_PATH = (Path("/opt/homebrew/bin"),) if sys.platform == "darwin" else ()
ETC = Path("/etc")
FOLDERS = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"),
    "/sys/devices/system/cpu",  # Numerical libraries size their thread pools from it.
    "/var/cache/fontconfig",
)
_PARTS_OF_A_PREFIX = ("bin", "sbin", "lib", "lib64", "libexec", "include", "share")


class Programs(msgspec.Struct, frozen=True):
    """The host's Python and Node, as commands get them."""

    readable: tuple[Path, ...]
    """What the interpreters need, beyond the system folders that every backend gives."""
    path: tuple[Path, ...]
    """The folders of a command's `PATH`."""
    python: Path
    """The real interpreter that Skillyard runs on, not a virtual environment's or a shim."""
    installs: tuple[Path, ...]
    """The folder or files of each interpreter, including any in the system folders."""


@functools.cache
def host_programs() -> Programs:
    python = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    installs = _python_install(python)
    if node := _real_node():
        installs += _node_install(node)
    readable = [path for path in installs if not path.is_relative_to("/usr")]
    # Only a whole prefix goes before the system's folders. In a shared one such as ~/.local/bin, a
    # program that the command may not read would hide the system's program of that name.
    own = [each.parent for each in (python, node) if each and each.parent not in SYSTEM_PATH]
    first = [each for each in own if each.parent in readable or each.is_relative_to("/usr")]
    path = (*first, *HOMEBREW_PATH, *SYSTEM_PATH, *own)
    return Programs(
        tuple(dict.fromkeys(readable)), tuple(dict.fromkeys(path)), python, tuple(installs)
    )


def _python_install(python: Path) -> list[Path]:
    prefix = Path(sys.base_prefix).resolve()
    if not _is_broad(prefix):
        return [prefix] if python.is_relative_to(prefix) else [prefix, python]
    parts = [python, Path(sysconfig.get_path("stdlib")), *prefix.glob("lib/libpython3*.so*")]
    return [part.resolve() for part in parts]


def _node_install(node: Path) -> list[Path]:
    """Return the folder above `bin` if Node's other files are in it, and else only the program."""
    prefix = node.parent.parent
    is_own = (prefix / "include/node").is_dir() or (prefix / "lib/node_modules").is_dir()
    return [prefix] if is_own and not _is_broad(prefix) else [node]


def _real_node() -> Path | None:
    found = shutil.which("node")
    if not found or not os.path.isabs(found):
        return None
    node = Path(found).resolve()
    try:
        with node.open("rb") as file:
            if node.name == "node" and file.read(2) != b"#!":
                return node
        # A shim (asdf, Volta, mise, snap). Asked from the root, where no project can steer it.
        answer = subprocess.check_output(
            [found, "-p", "process.execPath"],
            cwd="/",
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=10,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    node = Path(os.fsdecode(answer.strip()))
    return node.resolve() if node.is_absolute() and node.is_file() else None


def _is_broad(folder: Path) -> bool:
    """Whether a folder holds more than an interpreter: a home, /opt or Skillyard's data."""
    home = Path(os.path.expanduser("~"))
    shared = (home / ".local/share", home / ".config", data_dir(), Path("/opt"))
    return any(each.resolve().is_relative_to(folder) for each in (home, *shared))


class System(msgspec.Struct, frozen=True):
    """The system's folders. Landlock needs the public parts of /etc, and bubblewrap the private."""

    folders: tuple[Path, ...]
    links: dict[Path, Path]
    """The usual names that are links here, as /bin is to /usr/bin."""
    etc: Path
    public: tuple[Path, ...]
    """The files, and whole folders, of /etc that everyone may read."""
    private_files: tuple[Path, ...]
    private_folders: tuple[Path, ...]
    scanned_at: float = 0
    limit_files: dict[Path, Path] = {}
    """Where programs look for a container's limits, and the host's file to show there."""


def system(*, cached: bool = False) -> System:
    """Describe the system's folders. /etc is scanned again only if one of its folders changed."""
    global _last_scan
    scan = _last_scan
    if scan is None or (not cached and scan.is_stale()):
        scan = _last_scan = _Scan()
    return scan.system


class _Scan:
    """One walk through /etc, which sorts its files into public and private ones."""

    def __init__(self) -> None:
        self._stamps: dict[str, int] = {}
        self._private_files: list[Path] = []
        self._private_folders: list[Path] = []
        public = self._public_parts(str(ETC))
        real = {Path(name): Path(name).resolve() for name in FOLDERS if os.path.isdir(name)}
        folders = sorted(set(real.values()))
        self.system = System(
            folders=tuple(each for each in folders if not set(each.parents) & set(folders)),
            links={name: target for name, target in real.items() if name != target},
            etc=ETC,
            public=tuple(map(Path, public)),
            private_files=tuple(self._private_files),
            private_folders=tuple(self._private_folders),
            scanned_at=time.monotonic(),
            limit_files=limit_files(),
        )

    def is_stale(self) -> bool:
        return self.system.etc != ETC or any(
            _stamp(folder) != stamp for folder, stamp in self._stamps.items()
        )

    def _public_parts(self, folder: str) -> list[str]:
        """Return the folder itself if all in it is public, and else its public parts."""
        self._stamps[folder] = _stamp(folder)
        try:
            entries = list(os.scandir(folder))
        except OSError:
            return []
        private_before = len(self._private_files) + len(self._private_folders)
        parts = []
        for entry in entries:
            if entry.is_symlink():
                continue  # Access to a link is decided at its target.
            try:
                mode = entry.stat(follow_symlinks=False).st_mode
            except OSError:
                continue
            if stat.S_ISDIR(mode) and mode & stat.S_IROTH and mode & stat.S_IXOTH:
                parts += self._public_parts(entry.path)
            elif stat.S_ISDIR(mode):
                self._private_folders.append(Path(entry.path))
            elif stat.S_ISREG(mode) and mode & stat.S_IROTH:
                parts.append(entry.path)
            else:
                self._private_files.append(Path(entry.path))
        all_public = private_before == len(self._private_files) + len(self._private_folders)
        return [folder] if all_public else parts


_last_scan: _Scan | None = None


def _stamp(folder: str) -> int:
    try:
        return os.stat(folder).st_ctime_ns
    except OSError:
        return 0


def exposed_folders(more: Iterable[str]) -> list[Path]:
    """Return which of the home, the project, our folders and `more` lie in a system folder."""
    folders: list[str | Path] = [
        os.path.expanduser("~"),
        data_dir(),
        cache_dir(),
        config_dir(),
        *more,
    ]
    with suppress(FileNotFoundError):  # the working directory was removed
        folders.append(project_dirs()[-1])
    readable = [*map(Path, FOLDERS), ETC, *host_programs().readable]
    real = map(_real, filter(os.path.isdir, folders))
    return [folder for folder in real if is_within(folder, readable)]


def with_hidden_folders(policy: Policy, folders: Iterable[Path]) -> Policy:
    """Add `exposed_folders` to a policy's hidden ones. Interpreters in them stay readable."""
    mounted = (path for path in policy.readable if path not in host_programs().readable)
    shown = (*policy.writable, *mounted)
    exposed = {folder for folder in folders if not is_within(folder, shown)}
    if not exposed:
        return policy
    needed = _needed()
    hidden = tuple(sorted({*policy.hidden, *(exposed - needed)}))
    kept = sorted(path for path in {*needed, *host_programs().installs} if is_within(path, hidden))
    given = (path for path in (*policy.readable, *kept) if path not in hidden)
    return replace(policy, hidden=hidden, readable=tuple(given))


def identity(path: Path) -> Hashable:
    """Return a value that changes when the file at `path` is replaced."""
    try:
        found = os.lstat(path)
    except OSError:
        return path
    return path, found.st_dev, found.st_ino


def is_within(path: Path, folders: Iterable[Path]) -> bool:
    """Whether `path` is or lies in one of `folders`. Far quicker than `Path.is_relative_to`."""
    return f"{path}/".startswith(tuple(f"{folder}".rstrip("/") + "/" for folder in folders))


def without_hidden(paths: Iterable[Path], hidden: Collection[Path]) -> Iterator[Path]:
    """Yield the largest parts of `paths` that hold nothing hidden, as Landlock has no deny rule."""
    for path in paths:
        if not any(folder.is_relative_to(path) for folder in hidden):
            yield path
        elif path not in hidden:
            with suppress(OSError):  # Access to a link is decided at its target.
                yield from without_hidden((p for p in path.iterdir() if not p.is_symlink()), hidden)


def _needed() -> set[Path]:
    """Return the paths that programs need, which stay visible even if one is a home or project."""
    installs = host_programs().installs
    prefixes = (Path("/usr"), Path("/usr/local"), *installs)
    paths: list[str | Path] = [
        *(*FOLDERS, ETC, ETC / "alternatives", ETC / "ssl", sysconfig.get_path("stdlib")),
        f"/usr/lib/{sysconfig.get_config_var('MULTIARCH') or ''}",
        *(prefix / part for prefix in prefixes for part in _PARTS_OF_A_PREFIX),
        *filter(os.path.isfile, installs),
    ]
    return set(map(_real, filter(os.path.exists, paths)))


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))
