"""Downloads files of known size and hash, going on from where an earlier attempt stopped."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from time import monotonic, sleep
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.http import sync_client
from skillyard.core.limits import MIB
from skillyard.core.results import Progress
from skillyard.models.local.steps import Steps

if TYPE_CHECKING:
    import httpx2

ATTEMPTS = 4
"""How many tries in a row may bring no new byte."""

_REPORT_SECONDS = 0.1


class RemoteFile(msgspec.Struct, frozen=True):
    name: str
    size: int
    sha256: str


def missing_bytes(files: Sequence[RemoteFile], folder: Path) -> int:
    return sum(max(0, file.size - _size(folder / file.name)) for file in files)


def download(base_url: str, files: Sequence[RemoteFile], folder: Path, title: str) -> Steps[None]:
    """Download the files into `folder`, and check each one's hash, even if it was there."""
    total, before = sum(file.size for file in files), 0
    for file in files:
        with closing(_obtain(f"{base_url}/{file.name}", file, folder / file.name)) as steps:
            for step in steps:
                yield Progress(f"{step.label} {title}", before + step.done, total)
        before += file.size


def _obtain(url: str, file: RemoteFile, path: Path) -> Steps[None]:
    # A crash can spoil what was on disk, which says nothing against the server: start over once.
    for _ in range(2 if _size(path) else 1):
        yield from _fetch(url, file, path)
        if (yield from _sha256(path)) == file.sha256:
            return
        path.unlink()
    raise SkillyardError(
        "download_corrupt",
        f"The download of {file.name} does not have the expected SHA-256.",
        "Run again to fetch it afresh. If that fails too, check HF_ENDPOINT and any proxy.",
    )


def _fetch(url: str, file: RemoteFile, path: Path) -> Steps[None]:
    import httpx2

    furthest, failures = _size(path), 0
    while _size(path) < file.size:
        yield Progress("Downloading", _size(path))
        try:
            yield from _append(url, file, path)
            cause, is_transient = "the file ended early", True
        except httpx2.HTTPStatusError as error:
            status = error.response.status_code
            cause, is_transient = f"HTTP {status}", status in (408, 429) or status >= 500
        except (httpx2.RequestError, httpx2.InvalidURL) as error:
            cause, is_transient = str(error).rstrip(".") or type(error).__name__, True
        if _size(path) > furthest:
            furthest, failures = _size(path), 0
            continue
        failures += 1
        if failures == ATTEMPTS or not is_transient:
            raise SkillyardError(
                "download_failed",
                f"Cannot download {file.name} from {urlsplit(url).hostname}: {cause}.",
                "Check the network, or name a mirror in HF_ENDPOINT. What has arrived is kept.",
            )
        sleep(2 ** (failures - 1))


def _append(url: str, file: RemoteFile, path: Path) -> Steps[None]:
    # Offsets into a compressed body would not be offsets into the file.
    headers = {"accept-encoding": "identity"}
    if have := _size(path):
        headers["range"] = f"bytes={have}-"
    with (
        sync_client(url, _read_seconds()) as client,
        closing(_get(client, url, headers)) as response,
    ):
        response.raise_for_status()
        with path.open("ab" if response.status_code == 206 else "wb") as out:
            shown_at = monotonic()
            for chunk in response.iter_bytes():
                out.write(chunk)
                if out.tell() > file.size:
                    return
                if monotonic() - shown_at >= _REPORT_SECONDS or out.tell() == file.size:
                    shown_at = monotonic()
                    yield Progress("Downloading", out.tell())


def _get(client: "httpx2.Client", url: str, headers: dict[str, str]) -> "httpx2.Response":
    """Follow redirects without reading their bodies, which the client would hold in memory."""
    response = client.send(client.build_request("GET", url, headers=headers), stream=True)
    for _ in range(client.max_redirects):
        if response.next_request is None:
            break
        response.close()
        response = client.send(response.next_request, stream=True)
    return response


def _sha256(path: Path) -> Steps[str]:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(16 * MIB):
            digest.update(chunk)
            if file.tell() > 16 * MIB:  # A small file is checked before a bar could be read.
                yield Progress("Checking", file.tell())
    return digest.hexdigest()


def _read_seconds() -> int:
    given = os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT", "")
    return (given.isdecimal() and int(given)) or 60


def _size(path: Path) -> int:
    return path.stat().st_size if os.path.exists(path) else 0
