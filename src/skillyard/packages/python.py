"""The installer of Python packages: uv unpacks wheels, and we make a virtual environment of them.

The order matters. The environment has no interpreter while uv runs on the host, since starting one
would run the `.pth` files of its packages outside the sandbox.
"""

import os
import re
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from skillyard.packages import cache
from skillyard.packages.installer import InstallFailed, run
from skillyard.packages.names import Package
from skillyard.sandbox.readable import host_programs

# Variables that would bring in a project's settings, change the target, or allow source builds.
_WITHHELD = re.compile(
    r"PYTHON.*|VIRTUAL_ENV|CONDA_PREFIX"
    r"|UV_(PROJECT.*|WORKING_DIR.*|.*PYTHON.*|NO_BINARY.*|NO_BUILD.*|COMPILE_BYTECODE|.*HASHES)"
)
_PIN = re.compile(r"[\w.-]+==[\w.!+-]+")
# Each undoes what the user's uv.toml may turn on.
_ONLY_PINS = (
    *("--annotate", "--annotation-style=line"),  # only then does uv say that it left a package out
    *("--no-header", "--strip-extras"),
    *("--no-generate-hashes", "--no-emit-index-url", "--no-emit-find-links"),
    *("--no-emit-build-options", "--no-emit-marker-expression", "--no-emit-index-annotation"),
)
# The second form is uv's for an interpreter whose path is long or has a space.
_SHEBANG = re.compile(rb"#!(?:.*python.*|/bin/sh\n'''exec' .*\n' ''')\n")
_PIP_MAIN = 'import os, sys\n\nos.execvp("pip", ["pip", *sys.argv[1:]])\n'


class Python(msgspec.Struct, frozen=True):
    """An interpreter, as the `Installer` of its environments."""

    executable: Path
    version: str
    """Such as `3.12.4`."""
    folder: Path | None = None
    """The folder of a downloaded interpreter. It is never run outside the sandbox."""
    universal: bool = False
    """It resolves for every platform and every later Python, so a package may get two versions."""

    def identity(self) -> tuple[str, ...]:
        tag = self.version if self.folder else sys.implementation.cache_tag
        return str(self.executable), tag, os.uname().machine

    async def resolve(self, packages: Sequence[Package], preferred: Sequence[Package] = ()) -> str:
        # uv keeps the versions that its output file has, wherever they fit.
        files = {"wanted.txt": _lines(packages), "kept.txt": _lines(preferred)}
        scope = "--universal" if self.universal else "--no-universal"
        options = (*_ONLY_PINS, "--no-strip-markers", scope)  # uv strips none from a universal lock
        printed = await self._uv(files, "compile", "wanted.txt", "-o", "kept.txt", *options)
        lock = re.sub(r" +(;|# via ).*", "", printed)
        if not all(map(_PIN.fullmatch, lock.splitlines())):
            reason = "uv's answer has a line that is not a name and a version."
            raise InstallFailed(reason, "Check the [pip] table of your uv.toml.")
        return lock

    async def install(self, lock: str, folder: Path) -> None:
        site = self.site_packages(folder)
        if lock:
            # Copied: through a hard link, a change to one environment would reach all the others.
            options = ("--no-deps", "--link-mode=copy", "--no-compile-bytecode")
            await self._uv(
                {"lock.txt": lock}, "install", "-rlock.txt", *options, f"--prefix={folder}"
            )
            if self.folder:  # uv names the folder for the interpreter that it asked, which is ours
                site.parent.mkdir(parents=True, exist_ok=True)
                current().site_packages(folder).rename(site)
            else:
                await _compile(site)
        self._make_virtual(folder)

    def versions(self, lock: str, folder: Path | None) -> tuple[str, ...]:
        return tuple(lock.split())

    def site_packages(self, folder: Path) -> Path:
        if self.folder:
            return folder / "lib" / self._name / "site-packages"
        return Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))

    @property
    def _name(self) -> str:
        return f"python{self.version.rpartition('.')[0]}"

    async def _uv(self, files: Mapping[str, str], *arguments: str) -> str:
        """Run `uv pip` in a folder with these files. uv is only ever given our own interpreter."""
        from uv import find_uv_bin

        from skillyard.packages.index import certificate_settings, index_settings

        index_options, variables = index_settings()
        inherited = {
            name: text for name, text in os.environ.items() if not _WITHHELD.fullmatch(name)
        }
        async with cache.downloads("uv") as (downloads, scratch):
            # A project of its own ends uv's search of the folders above for settings.
            for name, text in {"pyproject.toml": "[tool.uv.workspace]\n", **files}.items():
                (scratch / name).write_text(text, "utf-8")
            argv = (
                *(find_uv_bin(), "pip", *arguments, *index_options, f"--cache-dir={downloads}"),
                *("--only-binary=:all:", "--no-sources", "--no-python-downloads", "--color=never"),
                *(f"--python={host_programs().python}", f"--python-version={self.version}"),
            )
            return await run(argv, scratch, certificate_settings() | variables | inherited)

    def _make_virtual(self, folder: Path) -> None:
        site, programs = self.site_packages(folder), folder / "bin"
        programs.mkdir(exist_ok=True)
        for script in filter(Path.is_file, programs.iterdir()):
            content = script.read_bytes()
            if shebang := _SHEBANG.match(content):
                script.write_bytes(b"#!/usr/bin/env python3\n" + content[shebang.end() :])
        for name in ("python", "python3", self._name):
            (programs / name).unlink(missing_ok=True)
            (programs / name).symlink_to(self.executable)
        # With the interpreter's own packages, so that to add one never takes another away.
        settings = f"home = {self.executable.parent}\ninclude-system-site-packages = true\n"
        (folder / "pyvenv.cfg").write_text(settings, "utf-8")
        # `python -m pip` is to reach the shim too.
        (site / "pip").mkdir(parents=True, exist_ok=True)
        (site / "pip/__init__.py").touch()
        (site / "pip/__main__.py").write_text(_PIP_MAIN)


def current() -> Python:
    """Return the interpreter that Skillyard runs on."""
    return Python(host_programs().python, ".".join(map(str, sys.version_info[:3])))


def for_any_machine() -> Python:
    """Return an installer whose versions are the same wherever Skillyard runs, for a lock file."""
    return Python(host_programs().python, "3.11", universal=True)


async def _compile(site: Path) -> None:
    """Compile the packages, since commands cannot write there. None of their code is run."""
    compile_all = ("-I", "-S", "-m", "compileall", "-qq", "-j0", "-x", "/tests/", site)
    with suppress(InstallFailed):  # wheels do hold files that are not valid Python
        await run((host_programs().python, *compile_all), Path("/"), {})


def _lines(packages: Sequence[Package]) -> str:
    return "".join(f"{package}\n" for package in packages)
