"""Files in and out: uploads, and a run's inputs and artifacts."""

import mimetypes
import posixpath
from collections.abc import Iterator
from urllib.parse import quote

import msgspec
from litestar import get, post
from litestar.datastructures import UploadFile
from litestar.params import FromPath, MultipartBody
from litestar.response import Stream

from skillyard.core.results import Artifact
from skillyard.server import policy
from skillyard.server.context import Cursor, Limit, Yard, page

# A browser runs none of these. Any other kind, HTML and SVG among them, is sent as plain bytes.
_INERT = (
    *("image/png", "image/jpeg", "image/gif", "image/webp"),
    *("text/plain", "text/csv", "text/markdown", "application/json", "application/pdf"),
)
_BYTES = "application/octet-stream"


class Form(msgspec.Struct):
    file: UploadFile


class Upload(msgspec.Struct):
    upload_id: str
    name: str
    size: int
    sha256: str


class ArtifactPage(msgspec.Struct):
    artifacts: list[Artifact]
    next_cursor: str | None


@post("/uploads", opt={"fix": "Send one file, as in `curl -F file=@PATH`."})
async def upload(yard: Yard, data: MultipartBody[Form]) -> Upload:
    """Store the multipart field `file` for a day. Its `upload_id` goes in a run's `files`."""
    stored = await yard.uploads.astore(policy.file_name(data.file.filename), data.file.file)
    return Upload(stored.upload_id, stored.name, stored.size, stored.sha256)


@get("/runs/{run_id:str}/artifacts")
async def list_artifacts(
    yard: Yard, run_id: FromPath[str], limit: Limit = 100, cursor: Cursor = "0"
) -> ArtifactPage:
    """List the files that a run made or changed."""
    return ArtifactPage(*page((await yard.runs.aresult(run_id)).artifacts, limit, cursor))


@get("/runs/{run_id:str}/artifacts/{path:path}", media_type=_BYTES)
async def download_artifact(yard: Yard, run_id: FromPath[str], path: FromPath[str]) -> Stream:
    """Download one of those files."""
    return _download(path, await yard.runs.aartifact(run_id, path.removeprefix("/")))


@get("/runs/{run_id:str}/inputs/{path:path}", media_type=_BYTES)
async def download_input(yard: Yard, run_id: FromPath[str], path: FromPath[str]) -> Stream:
    """Download a file that a run was given."""
    return _download(path, await yard.runs.ainput(run_id, path.removeprefix("/")))


def _download(path: str, chunks: Iterator[bytes]) -> Stream:
    kind, packing = mimetypes.guess_type(path)
    name = quote(posixpath.basename(path), safe="")
    headers = {
        "content-disposition": f"attachment; filename*=UTF-8''{name}",
        "content-security-policy": "sandbox; default-src 'none'",
    }
    return Stream(
        chunks, media_type=kind if kind in _INERT and not packing else _BYTES, headers=headers
    )
