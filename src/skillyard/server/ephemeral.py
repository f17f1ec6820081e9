"""An ephemeral run over HTTP. Nothing can be fetched later, so the answer holds all of it."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec.structs import asdict, replace

from skillyard.api.yard import Skillyard
from skillyard.core.errors import bad_input
from skillyard.core.results import Artifact, RunResult
from skillyard.server import policy
from skillyard.server.context import Server


class Inlined(Artifact, frozen=True):
    content: bytes | None = None
    """The file in base64. Null if it would take the answer's files past `request_bytes`."""


def check_request(asked: policy.Asking, uploads: list[str], key: str | None) -> None:
    """Refuse the fields that need storage, which an ephemeral run does not have."""
    for name, given in {
        "files": uploads,
        "session_id": asked.session_id,
        "Idempotency-Key": key,
    }.items():
        if given:
            message = f"An ephemeral run stores nothing, so it cannot have {name}."
            raise bad_input("usage", message, "Leave out one of the two.")


async def run_now(
    yard: Skillyard, server: Server, run: Callable[[Skillyard], Awaitable[RunResult]]
) -> RunResult:
    """Do `run` in this process, since no worker can see it."""
    if not server.ephemeral_slots:
        raise policy.forbidden("This server leaves all runs to workers.", "Leave out `ephemeral`.")
    async with server.ephemeral_slots.slot(yard.scope), yard.ephemeral() as own:
        return await _with_contents(own, await run(own))


async def _with_contents(yard: Skillyard, result: RunResult) -> RunResult:
    artifacts, warnings = list[Artifact](), list(result.warnings)
    room = yard.settings.limits.request_bytes
    for artifact in result.artifacts:
        content = None
        if artifact.size <= room:
            chunks = await yard.runs.aartifact(result.run_id, artifact.path)
            content, room = await asyncio.to_thread(b"".join, chunks), room - artifact.size
        else:
            warnings.append(f"{artifact.path} is lost: the files are past limits.request_bytes.")
        artifacts.append(Inlined(**asdict(artifact), content=content))
    return replace(result, artifacts=artifacts, warnings=warnings)
