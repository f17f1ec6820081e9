import os
import subprocess
import sys

WAITS = """
import asyncio, sys
from pathlib import Path
from skillyard.packages.installer import run

asyncio.run(run(["/bin/sh", "-c", "exec >pipe; echo; /bin/sleep 600"], Path(sys.argv[1]), {}))
"""


def test_an_installer_ends_when_skillyard_is_killed(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    argv = [sys.executable, "-c", WAITS, tmp_path]
    with subprocess.Popen(argv) as owner, open(tmp_path / "pipe") as pipe:
        assert pipe.readline() == "\n"
        owner.kill()
        assert pipe.read() == ""  # its end comes when the last process that holds it is gone
