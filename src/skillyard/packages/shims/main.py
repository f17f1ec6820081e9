"""Runs the shim that the program is named for."""

import os
import sys

from . import npm, pip, uv

_PROGRAMS = {
    "pip": pip.main,
    "pip3": pip.main,
    "uv": uv.main,
    "uvx": uv.run_tool,
    "npm": npm.main,
    "npx": npm.run_tool,
}


def main() -> None:
    name = os.path.basename(sys.argv[0])
    try:
        _PROGRAMS[name](sys.argv[1:])
    except (OSError, ValueError) as error:
        sys.exit(f"{name}: {error}")
