"""Blobs in an S3 bucket, with a folder as their cache.

A cached file has its object's modification time. So putting a recent blob again needs no request,
and one that a sweep might soon remove is uploaded again.
"""

import hashlib
import os
import secrets
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property
from pathlib import Path

from obstore.exceptions import BaseError, PermissionDeniedError
from obstore.store import S3Store

from skillyard.core.errors import bad_input
from skillyard.core.fs.faults import StorageFault
from skillyard.core.fs.safe_dir import CHUNK
from skillyard.storage.blobs import GRACE_S, Blob, Blobs

_MARK = "cluster"
_AT_ONCE = 16
_PARTS_AT_ONCE = 2  # each 5 MiB of an upload must be answered within the read time-out
_PERMISSIONS = "s3:GetObject, s3:PutObject, s3:DeleteObject and s3:ListBucket"
_CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_")


class Bucket(Blobs):
    """An S3 bucket. The endpoint and the keys come from the usual AWS_ variables."""

    is_shared = True

    def __init__(self, url: str, folder: Path, patience: timedelta = timedelta(seconds=30)) -> None:
        super().__init__(folder)
        self._url = url
        self._has_failed = False
        try:
            if not url.startswith("s3://"):
                raise ValueError
            self._store = S3Store.from_url(
                url,
                disable_bulk_delete=True,  # some S3 clones lack that call
                client_options={
                    "allow_http": True,  # only an endpoint that says so uses it
                    "read_timeout": patience,
                    "timeout": timedelta(days=1),  # it covers the body, however large
                },
                retry_config={"retry_timeout": patience},
            )
        except (BaseError, ValueError):
            fix = "Write it as s3://BUCKET/PREFIX."
            raise bad_input("settings_invalid", "The blobs setting is no URL.", fix) from None

    def claim(self, *, is_new: bool) -> None:
        """Check that this is the database's own bucket, or mark it as that if `is_new`."""
        with self._explaining():
            if self._time_of(_MARK) is not None:
                return
            if not is_new:
                message = f"The database's blobs are not at {self._url}."
                fix = "Give every machine the same `blobs` setting and AWS_ENDPOINT_URL."
                raise StorageFault("blobs_mismatch", message, fix)
            self._store.put(_MARK, b"Skillyard keeps a cluster's blobs here.\n")

    def probe(self) -> None:
        """Make sure that an object can be written, read, deleted and then found missing."""
        with self._explaining():
            self._store.put(key := f"probe-{secrets.token_hex(8)}", b"probe")
            self._store.get(key).bytes()
            self._store.delete(key)
            self._time_of(key)  # without the right to list, S3 answers 403 for a missing key
            self._store.list_with_delimiter(key)

    def check(self) -> None:
        """Read the bucket's mark. Only after a failure does it write too, since that costs more."""
        super().check()
        self._impatient.claim(is_new=False)
        if self._has_failed:
            self._impatient.probe()
            self._has_failed = False

    @cached_property
    def _impatient(self) -> "Bucket":
        return Bucket(self._url, self._folder, timedelta(seconds=1))

    def confirm(self, sha256: str) -> None:
        """Verify a blob in the bucket. A bad one leaves the cache, so the next put uploads it."""
        digest = hashlib.sha256()
        with self._explaining(), suppress(FileNotFoundError):
            for chunk in self._store.get(_key(sha256)).stream(CHUNK):
                digest.update(chunk)
            if digest.hexdigest() == sha256:
                return
        self._path(sha256).unlink(missing_ok=True)
        message = f"{self._location(sha256)} is missing, or is not what was sent."
        raise StorageFault("blob_damaged", message, "Try again, which sends it anew.")

    def size(self, sha256: str) -> int:
        self.fetch([sha256])
        return self._path(sha256).stat().st_size

    def put_chunks(self, chunks: Iterable[bytes]) -> Blob:
        with self._writing(chunks) as (blob, file):
            if (sent_at := self._recently_sent(blob.sha256)) is None:
                with self._explaining():
                    self._store.put(_key(blob.sha256), file, max_concurrency=_PARTS_AT_ONCE)
            else:
                os.utime(file, (sent_at, sent_at))
            return blob

    @contextmanager
    def batch(self) -> Iterator[Callable[[bytes], str]]:
        yield lambda data: self.put(data).sha256

    def chunks(self, sha256: str) -> Iterator[bytes]:
        if not self._is_intact(sha256):
            self._download(sha256)
        yield from super().chunks(sha256)

    def fetch(self, hashes: Iterable[str]) -> None:
        if missing := {sha256 for sha256 in hashes if not self._path(sha256).exists()}:
            with ThreadPoolExecutor(_AT_ONCE) as threads:
                list(threads.map(self._download, missing))

    def holds(self, sha256: str) -> bool:
        with self._explaining():
            return bool(self._recently_sent(sha256) or self._time_of(_key(sha256)))

    @contextmanager
    def sweeping(self) -> Iterator[float]:
        """Always allow the grace period, since no lock reaches the other machines."""
        yield time.time() - GRACE_S

    def sweep(self, used: Collection[str], older_than: float, *, dry_run: bool) -> int:
        freed = super().sweep((), older_than, dry_run=dry_run)
        with self._explaining():
            for found in (each for page in self._store.list() for each in page):
                key = found["path"]
                if key == _MARK or key.replace("/", "") in used:
                    continue
                # The listing may be old, and the object sent anew since.
                if found["last_modified"].timestamp() < older_than > (self._time_of(key) or 0):
                    if not dry_run:
                        self._store.delete(key)
                    freed += found["size"]
        return freed

    def _renew(self, sha256: str) -> bool:
        return self._recently_sent(sha256) is not None

    def _recently_sent(self, sha256: str) -> float | None:
        with suppress(FileNotFoundError):
            if (sent_at := self._path(sha256).stat().st_mtime) > time.time() - GRACE_S / 2:
                return sent_at
        return None

    def _download(self, sha256: str) -> None:
        with self._explaining():
            try:
                found = self._store.get(_key(sha256))
            except FileNotFoundError:
                raise self._damaged(sha256) from None
            sent_at = found.meta["last_modified"].timestamp()
            with self._writing(map(bytes, found.stream(CHUNK))) as (blob, file):
                if blob.sha256 != sha256:
                    raise self._damaged(sha256)
                os.utime(file, (sent_at, sent_at))

    def _time_of(self, key: str) -> float | None:
        with suppress(FileNotFoundError):
            return self._store.head(key)["last_modified"].timestamp()
        return None

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, FileNotFoundError) as error:
            self._has_failed = True
            reason = str(error).partition("\n")[0].rstrip(".")
            fix = "Check the `blobs` setting, AWS_ENDPOINT_URL and the AWS_ keys."
            if isinstance(error, PermissionDeniedError):
                fix = f"Check that the AWS_ keys are right, and allow {_PERMISSIONS}."
            message = f"Cannot use {self._url}: {reason}."
            raise StorageFault("blobs_unreachable", message, fix) from None

    def _location(self, sha256: str) -> str:
        return f"{self._url}/{_key(sha256)}"


def profile_warning(variables: Mapping[str, str]) -> str:
    """Say so if a profile is set with no keys: the S3 client then uses the instance's role."""
    if not variables.get("AWS_PROFILE") or any(name.startswith(_CREDENTIALS) for name in variables):
        return ""
    return (
        "AWS_PROFILE is ignored, so S3 is used with this instance's role, if it has one."
        " `aws configure export-credentials --format env` prints the profile's keys."
    )


def _key(sha256: str) -> str:
    return f"{sha256[:2]}/{sha256[2:]}"
