"""Serves `local` and `local:FILE.gguf`: starts llama.cpp once for each model, and keeps it up."""

import asyncio
import atexit
import os
import re
import secrets
import select
import subprocess
import sys
import tempfile
import threading
from importlib.util import find_spec
from pathlib import Path
from typing import IO

import msgspec

from skillyard.core.errors import SkillyardError, bad_input, extra_missing
from skillyard.core.limits import Limits
from skillyard.core.results import OnProgress, Progress
from skillyard.models.local import Steps, run_steps, starter
from skillyard.models.providers import Endpoint
from skillyard.models.wire import chat

# A model's own window can be far larger than the memory at hand, and llama.cpp reserves it whole.
OWN_FILE_CONTEXT = 16_384
_POLL_SECONDS = 0.1
_starting = threading.Lock()


class ServerConfig(msgspec.Struct, frozen=True):
    """What to serve. With no `template` file, the model's own chat template is used."""

    model: str
    context: int
    template: str = ""


class Running(msgspec.Struct, frozen=True):
    process: "subprocess.Popen[bytes]"
    base_url: str
    key: str


_servers: dict[ServerConfig, Running] = {}


def check(name: str) -> None:
    needed = ("xllamacpp", "gguf", "numpy") if name == "local" else ("xllamacpp",)
    if not all(map(find_spec, needed)):
        others = "anthropic:NAME, openai:NAME, ollama:NAME, or openai-chat:NAME with --base-url"
        raise extra_missing("The local model", "local", f"choose another model with -m: {others}")
    if name != "local":
        _own_file(name)


async def start(name: str, limits: Limits, on_progress: OnProgress) -> Endpoint:
    if name == "local":
        source = starter.STARTER
        await _install(source, limits, on_progress)
        template = Path(__file__).with_name("chat_template.jinja")
        config = ServerConfig(str(source.path.resolve()), source.context, str(template))
    else:
        config = ServerConfig(str(_own_file(name)), OWN_FILE_CONTEXT)
    running = await run_steps(_running_for(config), on_progress)
    return Endpoint(name, "local", chat, running.base_url, running.key, embedded=True)


async def _install(source: starter.Source, limits: Limits, on_progress: OnProgress) -> None:
    """Get the starter model. Each percent gets `run_seconds`, so only a stall times out."""
    reached: set[tuple[str, int]] = set()

    def watch(progress: Progress) -> None:
        mark = (progress.label, 100 * progress.done // (progress.total or 1))
        if mark not in reached and not clock.expired():
            reached.add(mark)
            clock.reschedule(asyncio.get_running_loop().time() + limits.run_seconds)
        on_progress(progress)

    try:
        async with asyncio.timeout(limits.run_seconds) as clock:
            await run_steps(starter.install(source), watch)
    except TimeoutError:
        error = limits.exceeded("run_seconds", f"Getting the next 1% of {source.name}")
        error.fix = f"Run again to go on from there, or name a mirror in HF_ENDPOINT. {error.fix}"
        raise error from None


def _own_file(name: str) -> Path:
    given = name.removeprefix("local:")
    fix = "Give the path of a model in GGUF format, as in local:models/small.gguf."
    path = os.path.expanduser(given)
    if not os.path.isfile(path):
        raise bad_input("model_not_found", f"There is no model file '{given}'.", fix)
    try:
        with open(path, "rb") as file:
            magic = file.read(4)
    except OSError as error:
        problem = f"Cannot read '{given}': {error.strerror}."
        raise bad_input("model_file_invalid", problem, "Check its permissions.") from None
    if magic != b"GGUF":
        raise bad_input("model_file_invalid", f"'{given}' is not a GGUF file.", fix)
    return Path(path).resolve()


def _running_for(config: ServerConfig) -> Steps[Running]:
    loading = Progress(f"Loading {Path(config.model).name}")
    while not _starting.acquire(timeout=_POLL_SECONDS):
        yield loading
    try:
        if (running := _servers.get(config)) and running.process.poll() is None:
            return running
        if running:
            _stop(running.process)
        _servers[config] = yield from _spawn(config, loading)
        return _servers[config]
    finally:
        _starting.release()


@atexit.register
def stop_all() -> None:
    while _servers:
        _stop(_servers.popitem()[1].process)


def _spawn(config: ServerConfig, loading: Progress) -> Steps[Running]:
    key = secrets.token_urlsafe(32)  # Any user of this machine can reach a loopback port.
    with tempfile.TemporaryFile() as log:
        process = _start_child(msgspec.json.encode([config, key]), log)
        assert process.stdout
        try:
            yield loading
            while not _readable(process.stdout):
                yield loading
            if not (address := process.stdout.readline().decode().strip()):
                raise _failure(config, process.wait(), log)
        except BaseException:
            _stop(process)
            raise
    return Running(process, f"{address}/v1", key)


def _start_child(settings: bytes, log: IO[bytes]) -> "subprocess.Popen[bytes]":
    theirs, ours = os.pipe()
    keep_alive = os.fdopen(ours, "wb", buffering=0)
    with os.fdopen(theirs, "rb") as stdin:
        keep_alive.write(settings + b"\n")  # Before it starts: later, any data on stdin ends it.
        process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("child.py")],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,  # Ctrl-C ends a run, not the server that the next one uses.
        )
    process.stdin = keep_alive
    return process


def _readable(pipe: IO[bytes]) -> bool:
    poll = select.poll()
    poll.register(pipe, select.POLLIN)
    return bool(poll.poll(_POLL_SECONDS * 1000))


def _stop(process: "subprocess.Popen[bytes]") -> None:
    with process:
        process.kill()


def _failure(config: ServerConfig, status: int, log: IO[bytes]) -> SkillyardError:
    log.seek(0)
    text = log.read().decode(errors="replace")
    found = re.search(r"error loading model: (.+)", text) or re.search(r"(.*\w.*)\s*\Z", text)
    cause = found[1].strip().rstrip(".") if found else f"it ended with status {status}"
    return SkillyardError(
        "model_file_invalid",
        f"llama.cpp could not load {config.model}: {cause}.",
        "If the file is damaged, delete it and fetch it again; if memory is short, free some.",
    )
