"""The starter model: which files it is made from, and making it exactly once."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.fs.locks import try_lock
from skillyard.core.fs.safe_dir import remove_tree
from skillyard.core.fs.write import move_into_place
from skillyard.core.limits import format_size
from skillyard.core.paths import cache_dir
from skillyard.core.results import Progress
from skillyard.models.local.download import RemoteFile, download, missing_bytes
from skillyard.models.local.steps import Steps

_ELSEWHERE = "Make room there, or set SKILLYARD_HOME to another folder."


class Source(msgspec.Struct, frozen=True):
    """A Llama-architecture model on the Hugging Face Hub, pinned file by file."""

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


SMOLLM2 = Source(
    "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "31b70e2e869a7173562077fd711b654946d38674",
    (
        RemoteFile(
            "config.json", 908, "994f50b16abb4ae00880baefe03c10260b5bd608d2bf586f7056ca05a534feea"
        ),
        RemoteFile(
            "tokenizer.json",
            2_104_556,
            "9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c",
        ),
        RemoteFile(
            "model.safetensors",
            3_422_777_952,
            "f55217be716b6a997b97b9d8d7eb6fad02e00858f5010ec24f64603c3a98a0e8",
        ),
    ),
    converted_bytes=1_020_000_000,
    context=8_192,
)


def pending_bytes(source: Source) -> int:
    return 0 if os.path.exists(source.path) else missing_bytes(source.files, source.work_dir)


def install(source: Source) -> Steps[None]:
    """Make `source.path`, going on from whatever an earlier attempt left."""
    if os.path.exists(source.path) and not os.path.exists(source.work_dir):
        return
    total = sum(file.size for file in source.files)
    try:
        source.path.parent.mkdir(parents=True, exist_ok=True)
        while not (lock := try_lock(source.path.with_suffix(".lock"))):
            label = f"Waiting for another run to prepare {source.name}"
            yield Progress(label, total - pending_bytes(source), total)
            time.sleep(0.1)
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
    hub = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    base_url = f"{hub}/{source.repository}/resolve/{source.revision}"
    yield from download(base_url, source.files, source.work_dir, source.name)
    yield from convert(source.work_dir, draft, source.name)
    move_into_place(draft, source.path, durable=True)
