"""An ephemeral run over HTTP. Nothing can be fetched later, so the answer holds all of it."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec.structs import asdict, replace

from skillyard.api.yard import Skillyard
from skillyard.core.errors import Failure, bad_input
from skillyard.core.results import Artifact, RunResult
from skillyard.core.text import counted, some_of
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
    """Put each file's content in the result. The run fails if they do not all fit."""
    artifacts, lost = list[Artifact](), list[str]()
    room = yard.settings.limits.request_bytes
    for artifact in result.artifacts:
        content = None
        if artifact.size <= room:
            chunks = await yard.runs.aartifact(result.run_id, artifact.path)
            content, room = await asyncio.to_thread(b"".join, chunks), room - artifact.size
        else:
            lost.append(artifact.path)
        artifacts.append(Inlined(**asdict(artifact), content=content))
    result = replace(result, artifacts=artifacts)
    return _with_loss(result, lost) if lost else result


def _with_loss(result: RunResult, lost: list[str]) -> RunResult:
    """Fail a run whose files are lost. One that failed already keeps its error, and warns."""
    message = (
        f"Lost {counted(len(lost), 'file')} that would take the answer past"
        f" limits.request_bytes: {some_of(lost)}."
    )
    if result.status != "completed":
        return replace(result, warnings=[*result.warnings, message])
    fix = "Leave out `ephemeral`, and download the files."
    error = Failure("delivery_incomplete", message, fix, reason="request_bytes")
    sandbox = result.sandbox and replace(result.sandbox, failure_stage="delivery")
    return replace(result, status="failed", error=error, sandbox=sandbox)
