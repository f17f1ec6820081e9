"""The starter model: its pinned files, and downloading and converting them exactly once.

Each file's size and hash are known, and a download goes on from where an earlier one stopped.
"""

import hashlib
import os
import shutil
from contextlib import closing, suppress
from pathlib import Path
from time import monotonic, sleep
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.fs.locks import try_lock
from skillyard.core.fs.safe_dir import remove_tree
from skillyard.core.fs.write import move_into_place
from skillyard.core.http import sync_client
from skillyard.core.limits import MIB, format_size
from skillyard.core.paths import cache_dir
from skillyard.core.results import Progress
from skillyard.models.local import Steps

if TYPE_CHECKING:
    import httpx2

ATTEMPTS = 4
"""How many tries in a row may bring no new byte."""

_REPORT_SECONDS = 0.1
_ELSEWHERE = "Make room there, or set SKILLYARD_HOME to another folder."


class RemoteFile(msgspec.Struct, frozen=True):
    name: str
    size: int
    sha256: str


class Source(msgspec.Struct, frozen=True):
    """A model on the Hugging Face Hub, pinned file by file."""

    repository: str
    revision: str
    files: tuple[RemoteFile, ...]
    converted_bytes: int
    context: int

    @property
    def name(self) -> str:
        return self.repository.rpartition("/")[2]

    @property
    def path(self) -> Path:
        return cache_dir() / "models" / f"{self.name}-{self.revision[:8]}-Q4_0.gguf"

    @property
    def work_dir(self) -> Path:
        return self.path.with_suffix(".parts")


STARTER = Source(
    "HuggingFaceTB/SmolLM3-3B",
    "fcdab600285a1a9288ed2b08a38e2499bb9cca79",
    (
        RemoteFile(
            "config.json", 1_915, "c72b1031274ff4626e434d0019e88e95a767460135db9ee492eb80652b786af1"
        ),
        RemoteFile(
            "tokenizer.json",
            17_208_819,
            "7b6a500b662a34eb3f0374db856ba4ad7de4c81040571d78dc0d357238930005",
        ),
        RemoteFile(
            "model-00001-of-00002.safetensors",
            4_966_315_264,
            "e5eed4113a925264c33e3cdf76cd9f547c06a207ef2270914a7274a2bf685ffd",
        ),
        RemoteFile(
            "model-00002-of-00002.safetensors",
            1_183_919_744,
            "6c3ad90646457295723e4da5ee8afac47006e20407b122df5174693dd8d68a43",
        ),
    ),
    converted_bytes=1_880_000_000,
    context=8_192,
)


def pending_bytes(source: Source) -> int:
    if os.path.exists(source.path):
        return 0
    return sum(max(0, file.size - _size(source.work_dir / file.name)) for file in source.files)


def install(source: Source) -> Steps[None]:
    """Make `source.path`, going on from whatever an earlier attempt left."""
    if os.path.exists(source.path) and not os.path.exists(source.work_dir):
        return
    total = sum(file.size for file in source.files)
    try:
        source.path.parent.mkdir(parents=True, exist_ok=True)
        while not (lock := try_lock(source.path.with_suffix(".lock"), temporary=True)):
            label = f"Waiting for another run to prepare {source.name}"
            yield Progress(label, total - pending_bytes(source), total)
            sleep(0.1)
        with lock:
            if not source.path.exists():
                yield from _build(source)
            with suppress(OSError):  # The model is usable even if its parts stay.
                remove_tree(source.work_dir)
    except OSError as error:
        problem = f"Cannot write the model to {source.path.parent}: {error.strerror or error}."
        raise SkillyardError("cache_unwritable", problem, _ELSEWHERE) from None


def _build(source: Source) -> Steps[None]:
    from skillyard.models.local.convert import convert

    source.work_dir.mkdir(exist_ok=True)
    draft = source.work_dir / "draft.gguf"
    draft.unlink(missing_ok=True)
    needed = pending_bytes(source) + source.converted_bytes
    if (free := shutil.disk_usage(source.work_dir).free) < needed:
        raise SkillyardError(
            "disk_full",
            f"Preparing {source.name} takes {format_size(needed)}, "
            f"and {source.path.parent} has {format_size(free)} free.",
            _ELSEWHERE,
        )
    yield from _download(source)
    yield from convert(source.work_dir, draft, source.name)
    move_into_place(draft, source.path, durable=True)


def _download(source: Source) -> Steps[None]:
    """Download the files, and check each one's hash even if it was already there."""
    hub = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    total, before = sum(file.size for file in source.files), 0
    for file in source.files:
        url = f"{hub}/{source.repository}/resolve/{source.revision}/{file.name}"
        with closing(_obtain(url, file, source.work_dir / file.name)) as steps:
            for step in steps:
                yield Progress(f"{step.label} {source.name}", before + step.done, total)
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
