"""Folders for ephemeral runs. Each holds a ledger, blobs and workspaces, and is removed whole.

So nothing of such a run is ever in the lasting ledger, its log or its free pages, or in a cluster.
"""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from skillyard.core.fs.faults import writing_to
from skillyard.core.fs.locks import locked, try_lock
from skillyard.core.fs.safe_dir import remove_tree
from skillyard.core.fs.write import private_folder
from skillyard.core.paths import data_dir


@contextmanager
def ephemeral_folder() -> Iterator[Path]:
    """Yield a new folder. It is locked while it is in use, which keeps `sweep` from it."""
    root = data_dir() / "ephemeral"
    with ExitStack() as stack:
        with writing_to(root):
            data_dir().mkdir(0o700, parents=True, exist_ok=True)
            private_folder(root)
            with locked(root):
                folder = Path(tempfile.mkdtemp(prefix="", dir=root))
                stack.enter_context(locked(folder))
        try:
            yield folder
        finally:
            with writing_to(folder):
                remove_tree(folder)


def sweep(*, dry_run: bool) -> int:
    """Remove the folders whose process was killed, and return the bytes freed."""
    if not (root := data_dir() / "ephemeral").is_dir():
        return 0
    freed = 0
    with writing_to(root), locked(root):
        for folder in list(root.iterdir()):
            with suppress(FileNotFoundError):  # its owner has just removed it
                if lock := try_lock(folder):
                    with lock:
                        freed += remove_tree(folder, dry_run=dry_run)
    return freed
