"""A skill's files and a call's artifacts as MCP resources, and the URIs that name them."""

import asyncio
import base64
import mimetypes
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote, unquote

from mcp import types

from skillyard.api.mcp_toolbox import McpToolbox
from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.limits import MIB, format_size
from skillyard.core.text import shorten
from skillyard.mcp_server.catalog import for_models, page_of
from skillyard.tools.session_skills import Pinned

SKILL_MD = "SKILL.md"
# A client makes these URIs from the links in a SKILL.md too, so no more is escaped than must be.
_PLAIN = "/!$&'()*+,;=:@"
# Python's built-in table, so that the types do not depend on the machine.
_TYPES = mimetypes.MimeTypes().types_map[True] | {
    ".md": "text/markdown",
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
}
# A resource travels whole, in one JSON message. The skills extension stops at the same size.
_MOST_BYTES = 16 * MIB
_TEMPLATES = [
    types.ResourceTemplate(name="A file of a skill", uri_template="skill://{name}/{+path}"),
    types.ResourceTemplate(name="A file that a call made", uri_template="artifact://{run}/{+path}"),
]


async def listing(
    toolbox: McpToolbox, params: types.PaginatedRequestParams | None
) -> types.ListResourcesResult:
    catalog = await asyncio.to_thread(for_models, toolbox.yard.settings)
    entries, cursor = page_of(catalog, params)
    resources = [
        types.Resource(
            uri=skill_uri(each.name),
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
    match split_uri(params.uri):
        case "skill", name, path:
            chunks = await _read_skill_file(toolbox, name, path)
        case "artifact", run_id, path:
            chunks = await toolbox.yard.runs.aartifact(run_id, path)
        case _:
            message = f"There is no resource {shorten(params.uri, 200)}."
            raise bad_input("resource_not_found", message, "See resources/templates/list.")
    contents = await asyncio.to_thread(_contents, params.uri, path, chunks)
    return types.ReadResourceResult(contents=[contents])


async def _read_skill_file(toolbox: McpToolbox, name: str, path: str) -> Iterator[bytes]:
    """Read a skill's file: from the snapshot whose digests the client has, or else as it is now."""
    if not (toolbox.has_digests and (skill := toolbox.snapshots.get(name))):
        skill = await load_snapshot(toolbox, name)
    elif path == SKILL_MD:
        try:
            await toolbox.load(name, skill.digest)
        except SkillyardError as error:
            # If the skill has changed, the old instructions are sent, but it is not loaded.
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
    """Return a file as text if it is valid UTF-8, and otherwise as base64."""
    data, kind = bytearray(), media_type(path)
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


async def load_snapshot(toolbox: McpToolbox, name: str) -> Pinned:
    """Load a skill as it is now, and keep its snapshot."""
    catalog = await asyncio.to_thread(for_models, toolbox.yard.settings)
    if name not in catalog.skills:
        message = f"There is no skill '{shorten(name, 80)}'."
        raise bad_input("skill_not_found", message, "See skills/list.")
    _, skill = await toolbox.load(name)
    toolbox.snapshots[name] = skill
    return skill


def skill_uri(name: str, path: str = SKILL_MD) -> str:
    return f"skill://{quote(name)}/{quote(path, _PLAIN)}"


def artifact_uri(run_id: str, path: str) -> str:
    return f"artifact://{run_id}/{quote(path, _PLAIN)}"


def split_uri(uri: str) -> tuple[str, str, str]:
    """Return the scheme, the skill or run, and the path. These are looked up, never opened."""
    scheme, _, rest = uri.partition("://")
    owner, _, path = rest.partition("/")
    return scheme, unquote(owner), unquote(path)


def media_type(path: str) -> str | None:
    return _TYPES.get(posixpath.splitext(path)[1].lower())
