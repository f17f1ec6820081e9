"""Starts llama.cpp in a child process, once for each model, and keeps it for later runs."""

import atexit
import os
import re
import secrets
import select
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import IO

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.progress import Progress
from skillyard.models.local.steps import Steps

_POLL_SECONDS = 0.1


class Launch(msgspec.Struct, frozen=True):
    """What to serve. With no `template` file, the model's own chat template is used."""

    model: str
    context: int
    template: str = ""


class Running(msgspec.Struct, frozen=True):
    process: "subprocess.Popen[bytes]"
    base_url: str
    key: str


_servers: dict[Launch, Running] = {}
_starting = threading.Lock()


def start(launch: Launch) -> Steps[Running]:
    loading = Progress(f"Loading {Path(launch.model).name}")
    while not _starting.acquire(timeout=_POLL_SECONDS):
        yield loading
    try:
        if (running := _servers.get(launch)) and running.process.poll() is None:
            return running
        if running:
            _stop(running.process)
        _servers[launch] = yield from _spawn(launch, loading)
        return _servers[launch]
    finally:
        _starting.release()


@atexit.register
def stop_all() -> None:
    while _servers:
        _stop(_servers.popitem()[1].process)


def _spawn(launch: Launch, loading: Progress) -> Steps[Running]:
    key = secrets.token_urlsafe(32)  # Any user of this machine can reach a loopback port.
    with tempfile.TemporaryFile() as log:
        process = _start_child(msgspec.json.encode([launch, key]), log)
        assert process.stdout
        try:
            yield loading
            while not _readable(process.stdout):
                yield loading
            if not (address := process.stdout.readline().decode().strip()):
                raise _failure(launch, process.wait(), log)
        except BaseException:
            _stop(process)
            raise
    return Running(process, f"{address}/v1", key)


def _start_child(settings: bytes, log: IO[bytes]) -> "subprocess.Popen[bytes]":
    theirs, ours = os.pipe()
    lifeline = os.fdopen(ours, "wb", buffering=0)
    with os.fdopen(theirs, "rb") as stdin:
        lifeline.write(settings + b"\n")  # Before it starts: later, any news on stdin ends it.
        process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("child.py")],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,  # Ctrl-C ends a run, not the server that the next one uses.
        )
    process.stdin = lifeline
    return process


def _readable(pipe: IO[bytes]) -> bool:
    poll = select.poll()
    poll.register(pipe, select.POLLIN)
    return bool(poll.poll(_POLL_SECONDS * 1000))


def _stop(process: "subprocess.Popen[bytes]") -> None:
    with process:
        process.kill()


def _failure(launch: Launch, status: int, log: IO[bytes]) -> SkillyardError:
    log.seek(0)
    text = log.read().decode(errors="replace")
    found = re.search(r"error loading model: (.+)", text) or re.search(r"(.*\w.*)\s*\Z", text)
    cause = found[1].strip().rstrip(".") if found else f"it ended with status {status}"
    return SkillyardError(
        "model_file_invalid",
        f"llama.cpp could not load {launch.model}: {cause}.",
        "If the file is damaged, delete it and fetch it again; if memory is short, free some.",
    )
