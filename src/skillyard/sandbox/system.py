"""The part of the operating system that every command may read."""

import os
import stat
from pathlib import Path

import msgspec

ETC = Path("/etc")
FOLDERS = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"),
    "/sys/devices/system/cpu",  # Numerical libraries size their thread pools from it.
    "/var/cache/fontconfig",
)


class System(msgspec.Struct, frozen=True):
    """/etc is told twice over, since Landlock can only grant and a mount can only cover."""

    folders: tuple[Path, ...]
    links: dict[Path, Path]
    """The usual names that are links here, as /bin is to /usr/bin."""
    etc: Path
    public: tuple[Path, ...]
    """The files, and whole folders, of /etc that everyone may read."""
    private_files: tuple[Path, ...]
    private_folders: tuple[Path, ...]


def system() -> System:
    """Surveyed again only when a folder of /etc has changed: a check costs one `stat` for each."""
    global _survey
    survey = _survey
    if survey is None or survey.is_stale():
        survey = _survey = _Survey()
    return survey.system


class _Survey:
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
        )

    def is_stale(self) -> bool:
        return self.system.etc != ETC or any(
            _stamp(folder) != stamp for folder, stamp in self._stamps.items()
        )

    def _public_parts(self, folder: str) -> list[str]:
        """The folder alone if all in it is public, else its public parts."""
        self._stamps[folder] = _stamp(folder)
        try:
            entries = list(os.scandir(folder))
        except OSError:
            return []
        private_before = len(self._private_files) + len(self._private_folders)
        parts = []
        for entry in entries:
            if entry.is_symlink():
                continue  # A link is judged where it points.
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


_survey: _Survey | None = None


def _stamp(folder: str) -> int:
    try:
        return os.stat(folder).st_ctime_ns
    except OSError:
        return 0
