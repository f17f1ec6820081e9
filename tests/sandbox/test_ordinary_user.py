"""Runs the conformance suite once more as an ordinary user, when the tests run as root."""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

NOBODY = 65534
CHECKOUT = Path(__file__).parents[2]
NEEDED = "h11 msgspec platformdirs pytest _pytest py pluggy iniconfig packaging pygments"
AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": []}


def python_for_nobody():
    """One of our own version, for msgspec's sake. Ours may be in root's home."""
    for python in (sys.executable, "/usr/bin/python{}.{}".format(*sys.version_info)):
        try:
            subprocess.run([python, "-Sc", ""], check=True, cwd="/", **AS_NOBODY)
        except (OSError, subprocess.CalledProcessError):
            continue
        return python
    pytest.skip("No Python of this version can be run by an ordinary user.")


def copy_suite(folder):
    """The checkout and its packages may be closed to other users, so they get a copy."""
    for name in NEEDED.split():
        origin = Path(importlib.util.find_spec(name).origin)
        if origin.name == "__init__.py":
            shutil.copytree(origin.parent, folder / name)
        else:
            shutil.copy(origin, folder)
    for part in ("skillyard/core", "skillyard/sandbox"):
        shutil.copytree(CHECKOUT / "src" / part, folder / part)
    for part in ("tests/support", "tests/sandbox/conformance"):
        shutil.copytree(CHECKOUT / part, folder / part)
    for path in (folder, *folder.rglob("*")):
        os.chown(path, NOBODY, NOBODY)


if os.geteuid() == 0:  # For anyone else, the suite has just run as an ordinary user.

    def test_the_conformance_suite_passes_as_an_ordinary_user():
        python = python_for_nobody()
        with tempfile.TemporaryDirectory(dir="/tmp") as name:
            copy_suite(Path(name))
            suite = subprocess.run(
                [python, "-S", "-m", "pytest", "-qrfs", "--basetemp=scratch", "tests"],
                cwd=name,
                env={"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": name},
                capture_output=True,
                text=True,
                **AS_NOBODY,
            )
        assert suite.returncode == 0, suite.stdout + suite.stderr
        if "SKIPPED" in suite.stdout:
            pytest.skip(suite.stdout[suite.stdout.index("SKIPPED") :])
