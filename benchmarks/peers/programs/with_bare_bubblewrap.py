"""Runs each argument under bubblewrap alone, and prints the results as a JSON list."""

import json
import os
import subprocess
import sys

BWRAP = [
    *("bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", "/", "/"),
    *("--proc", "/proc", "--dev", "/dev", "--bind", os.getcwd(), os.getcwd()),
]


def run(command: str) -> str:
    done = subprocess.run([*BWRAP, "bash", "-c", command], capture_output=True, text=True)
    return f"{done.stdout}{done.stderr}[exit code {done.returncode}]"


print(json.dumps([run(command) for command in sys.argv[1:]]))
