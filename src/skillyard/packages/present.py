"""Tells which packages and programs this machine has already, so that none is installed twice."""

import os
import shutil
import site
import sys

from skillyard.sandbox.readable import host_programs


def has(distribution: str) -> bool:
    """Whether the interpreter has a package of its own, outside Skillyard's environment."""
    from importlib import metadata

    folders = site.getsitepackages([sys.base_prefix])
    return any(metadata.distributions(name=distribution, path=folders))


def has_program(name: str) -> bool:
    return bool(shutil.which(name, path=os.pathsep.join(map(str, host_programs().path))))
