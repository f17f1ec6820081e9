"""What `local` and `local:FILE.gguf` mean, and how each becomes an endpoint."""

import asyncio
import os
from importlib.util import find_spec
from pathlib import Path

from skillyard.core.errors import bad_input, extra_missing
from skillyard.core.limits import Limits
from skillyard.core.progress import OnProgress, Progress
from skillyard.models.local import server, starter
from skillyard.models.local.steps import run_steps
from skillyard.models.providers import Endpoint
from skillyard.models.wire import chat

# A model's own window can be far larger than the memory at hand, and llama.cpp reserves it whole.
OWN_FILE_CONTEXT = 16_384


def check(name: str) -> None:
    needed = ("xllamacpp", "gguf", "numpy") if name == "local" else ("xllamacpp",)
    if not all(map(find_spec, needed)):
        others = "anthropic:NAME, openai:NAME, ollama:NAME, or openai-chat:NAME with --base-url"
        raise extra_missing("The local model", "local", f"choose another model with -m: {others}")
    if name != "local":
        _own_file(name)


async def start(name: str, limits: Limits, on_progress: OnProgress) -> Endpoint:
    if name == "local":
        source = starter.SMOLLM2
        await _install(source, limits, on_progress)
        template = Path(__file__).with_name("chat_template.jinja")
        launch = server.Launch(str(source.path.resolve()), source.context, str(template))
    else:
        launch = server.Launch(str(_own_file(name)), OWN_FILE_CONTEXT)
    running = await run_steps(server.start(launch), on_progress)
    return Endpoint(name, "local", chat, running.base_url, running.key, embedded=True)


async def _install(source: starter.Source, limits: Limits, on_progress: OnProgress) -> None:
    """Give each new percent `run_seconds`, so that a slow line finishes and a trickle does not."""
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
