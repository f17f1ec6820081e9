"""Remembers for an hour that a backend passed its check, which would cost each start a sandbox.

A pass counts only for the same backend and program, on the same boot, in a process with the same
namespaces and rights. Without Linux's /proc, nothing is remembered.
"""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from skillyard.core.fs.write import private_folder, write_file
from skillyard.core.paths import cache_dir
from skillyard.sandbox.policy import Sandbox

_SECONDS = 3600


def has_passed(sandbox: Sandbox) -> bool:
    with suppress(OSError):
        age = time.time() - _file(sandbox).stat().st_mtime
        return 0 <= age < _SECONDS and _file(sandbox).read_bytes() == _conditions(sandbox)
    return False


def remember(sandbox: Sandbox, *, passed: bool) -> None:
    with suppress(OSError):  # it only saves time
        if passed:
            private_folder(cache_dir())
            write_file(_file(sandbox), _conditions(sandbox), 0o600)
        elif has_passed(sandbox):
            _file(sandbox).unlink()


def _file(sandbox: Sandbox) -> Path:
    return cache_dir() / f"{sandbox.name}.passed"


def _conditions(sandbox: Sandbox) -> bytes:
    status = Path("/proc/self/status").read_text(errors="replace")
    conditions = (
        sandbox,
        os.stat(getattr(sandbox, "program", __file__)).st_ctime_ns,
        Path("/proc/sys/kernel/random/boot_id").read_text(),
        [os.readlink(f"/proc/self/ns/{name}") for name in ("user", "mnt")],
        re.findall(r"(?m)^(?:Uid|Cap|NoNewPrivs|Seccomp).*", status),
    )
    return ascii(conditions).encode()
