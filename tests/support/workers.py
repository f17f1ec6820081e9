"""Real `skillyard worker` processes, each with a home of its own and no skills."""

import os
import signal
import subprocess
import sys


class Workers:
    def __init__(self, folder):
        self._folder, self._started = folder, []

    def start(self, *flags, **variables):
        """Gives the process. `process.home` is its home, and `process.log` its log's path."""
        home = self._folder / f"worker-{len(self._started)}"
        home.mkdir()
        with (home / "log").open("w") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "skillyard", "worker", *map(str, flags)],
                cwd=home,
                env=os.environ | {"SKILLYARD_HOME": str(home)} | variables,
                stderr=log,
            )
        process.home, process.log = home, home / "log"
        self._started.append(process)
        return process

    def stop(self, process):
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0, process.log.read_text()

    @property
    def logs(self):
        return "".join(f"\n{each.home.name}:\n{each.log.read_text()}" for each in self._started)

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()
