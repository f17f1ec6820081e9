"""A skill's files and a call's artifacts, as resources. Both are read from the store."""

import asyncio
import base64
from collections.abc import Iterator
from contextlib import suppress

from mcp import types

from skillyard.api import skill_files
from skillyard.api.mcp_toolbox import McpToolbox
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.limits import MIB, format_size
from skillyard.core.text import shorten
from skillyard.mcp_server import skills
from skillyard.mcp_server import skills as addresses
from skillyard.mcp_server.skills import SKILL_MD, page_of

# A resource travels whole, in one JSON message. The skills extension stops at the same size.
_MOST_BYTES = 16 * MIB
_TEMPLATES = [
    types.ResourceTemplate(name="A file of a skill", uri_template="skill://{name}/{+path}"),
    types.ResourceTemplate(name="A file that a call made", uri_template="artifact://{run}/{+path}"),
]


async def listing(
    toolbox: McpToolbox, params: types.PaginatedRequestParams | None
) -> types.ListResourcesResult:
    catalog = await asyncio.to_thread(skill_files.for_models, toolbox.yard.settings)
    entries, cursor = page_of(catalog, params)
    resources = [
        types.Resource(
            uri=addresses.of_skill(each.name),
            name=each.name,
            description=shorten(each.description, 1024),
            mime_type="text/markdown",
        )
        for each in entries
    ]
    return types.ListResourcesResult(resources=resources, next_cursor=cursor)


async def templates(
    toolbox: McpToolbox, _: types.PaginatedRequestParams | None
) -> types.ListResourceTemplatesResult:
    return types.ListResourceTemplatesResult(resource_templates=_TEMPLATES)


async def read(
    toolbox: McpToolbox, params: types.ReadResourceRequestParams
) -> types.ReadResourceResult:
    match addresses.split(params.uri):
        case "skill", name, path:
            chunks = await _of_skill(toolbox, name, path)
        case "artifact", run_id, path:
            chunks = await toolbox.yard.runs.aartifact(run_id, path)
        case _:
            message = f"There is no resource {shorten(params.uri, 200)}."
            raise bad_input("resource_not_found", message, "See resources/templates/list.")
    contents = await asyncio.to_thread(_contents, params.uri, path, chunks)
    return types.ReadResourceResult(contents=[contents])


async def _of_skill(toolbox: McpToolbox, name: str, path: str) -> Iterator[bytes]:
    if not (toolbox.has_digests and (skill := toolbox.held.get(name))):
        skill = await skills.hold(toolbox, name)
    elif path == SKILL_MD:
        try:
            await toolbox.load(name, skill.digest)
        except SkillyardError as error:
            # These instructions are not for the scripts that are there now, so it stays unloaded.
            if error.code != "digest_mismatch":
                raise
    file = skill.snapshot.skill_file if path == SKILL_MD else path
    if file not in skill.files:
        raise bad_input(
            "file_not_found", f"The skill '{name}' has no such file.", "See skills/get."
        )
    return iter([await asyncio.to_thread(skill.read, file)])


def _contents(
    uri: str, path: str, chunks: Iterator[bytes]
) -> types.TextResourceContents | types.BlobResourceContents:
    """Text only if it gives the very same bytes back."""
    data, kind = bytearray(), addresses.media_type(path)
    for chunk in chunks:
        data += chunk
        if len(data) > _MOST_BYTES:
            message = f"{path} is larger than the {format_size(_MOST_BYTES)} of one resource."
            fix = "Read it in pages with a tool, or take it from the output folder or the HTTP API."
            raise bad_input("resource_too_large", message, fix)
    if b"\0" not in data:
        with suppress(UnicodeDecodeError):
            text = data.decode()
            return types.TextResourceContents(uri=uri, mime_type=kind or "text/plain", text=text)
    blob, kind = base64.b64encode(data).decode(), kind or "application/octet-stream"
    return types.BlobResourceContents(uri=uri, mime_type=kind, blob=blob)
