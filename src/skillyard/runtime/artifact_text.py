"""Joins a run's text artifacts into the `output_text` that callers written for ksadk expect."""

from collections.abc import Iterable
from pathlib import PurePosixPath

from skillyard.core.events import ArtifactText
from skillyard.core.limits import KIB
from skillyard.core.results import Artifact
from skillyard.core.text import decode
from skillyard.storage.journal import Journal

_MOST_BYTES = 64 * KIB
_MOST_READ = 8 * _MOST_BYTES  # it fills the limit in any encoding
_ENDINGS = tuple(".csv .tsv .json .jsonl .log .md .rst .txt .xml .yaml .yml".split())  # noqa: SIM905


def text_of(artifacts: Iterable[Artifact], journal: Journal) -> ArtifactText:
    """Join them in the order of their paths. It blocks on the disk."""
    files = {each.path: each.sha256 for each in artifacts if each.path.lower().endswith(_ENDINGS)}
    joined = b""
    for path, sha256 in sorted(files.items()):
        text = _start_of(journal.blobs.chunks(sha256))
        if len(files) > 1:
            text = f"--- {PurePosixPath(path).name} ---\n{text}"
        joined += (b"\n\n" if joined else b"") + journal.redactor.text(text).encode()
        if len(joined) > _MOST_BYTES:
            break
    return ArtifactText(joined[:_MOST_BYTES].decode(errors="ignore"), len(joined) > _MOST_BYTES)


def _start_of(chunks: Iterable[bytes]) -> str:
    data = b""
    for chunk in chunks:
        if len(data := data + chunk) >= _MOST_READ:
            break
    return decode(data[:_MOST_READ]) or ""
