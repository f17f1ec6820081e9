"""Gives a temporary folder a short path, since a Unix socket's path may not pass 107 bytes."""

import contextlib
import hashlib
import os
import stat
import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from skillyard.core.errors import NotStarted

SHARED_TMP = Path("/tmp")

# A session has one owner at a time, so all who use a link are in this process.
_users: Counter[Path] = Counter()
_lock = threading.Lock()


def short_name(folder: Path) -> Path:
    """Return the real path of a folder's link. On macOS, /tmp is itself a link."""
    name = hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
    return SHARED_TMP.resolve() / f"skillyard-{os.geteuid()}" / name


@contextlib.contextmanager
def short_path(folder: Path) -> Iterator[Path]:
    """Keep a link to `folder` for as long as anyone uses it. Its name is the same every time."""
    link = short_name(folder)
    with _lock:
        if not _users[link]:
            _make(link, folder)
        _users[link] += 1
    try:
        yield link
    finally:
        with _lock:
            _users[link] -= 1
            if not _users[link]:
                del _users[link]
                link.unlink(missing_ok=True)


@contextlib.contextmanager
def making_links(links: Path) -> Iterator[None]:
    """Create the private folder for our links. An `OSError` in the block is blamed on it."""
    try:
        with contextlib.suppress(FileExistsError):
            links.mkdir(mode=0o700)
        # Anyone may have made it first, to point our links where they please.
        found = links.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o77:
            raise _unusable(links, "it is not a private folder of yours")
        yield
    except OSError as error:
        raise _unusable(links, error.strerror or str(error)) from error


def _make(link: Path, folder: Path) -> None:
    with making_links(link.parent):
        for other in link.parent.iterdir():
            if other == link or not os.path.exists(other):  # Left by a Skillyard that was killed.
                other.unlink(missing_ok=True)
        link.symlink_to(folder)


def _unusable(links: Path, cause: str) -> NotStarted:
    return NotStarted(
        "sandbox_failed",
        f"The sandbox cannot use {links}: {cause}.",
        f"Remove it and see that {SHARED_TMP} is writable, or install bubblewrap.",
    )
