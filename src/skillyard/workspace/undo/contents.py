"""Keeps files' old contents for a session's records, as copies or as hard links to git's objects.

git is asked only about those links, in a git folder of ours, and in the sandbox.
"""

import hashlib
import os
import stat
import tempfile
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from skillyard.core.aio import interruptible, stop_if_cancelled
from skillyard.core.fs.safe_dir import CHUNK, SafeDir, remove_tree
from skillyard.core.fs.write import move_into_place, sync_path
from skillyard.core.limits import Limits
from skillyard.sandbox.policy import Policy, Sandbox
from skillyard.sandbox.readable import host_programs

FindSandbox = Callable[[], Awaitable[Sandbox | None]]
_GIT_SECONDS = 3600
_UNLIMITED = 1 << 50


class Contents:
    def __init__(self, folder: Path, find_sandbox: FindSandbox) -> None:
        self.copies, self.objects = folder / "copies", folder / "git/objects"
        self._folder, self._find_sandbox = folder, find_sandbox

    def prepare(self) -> None:
        for each in (self.copies, self.objects / "pack", self.objects.with_name("refs")):
            each.mkdir(0o700, parents=True, exist_ok=True)
        self.objects.with_name("HEAD").write_text("ref: refs/heads/none\n")

    def link(self, path: str, name: str) -> bool:
        """Keep one of git's objects at no cost. Return False if it has to be copied."""
        try:
            (self.objects / name).parent.mkdir(parents=True, exist_ok=True)
            os.link(path, self.objects / name, follow_symlinks=False)
        except OSError:
            return (self.objects / name).exists()
        return True

    @contextmanager
    def copying(self) -> Iterator[Callable[[int, Iterable[bytes], str | None], bytes]]:
        """Yield a function that keeps a file's contents, or an object's, and gives their id.

        All are synced together at the end, which is much quicker than one by one.
        """
        places: dict[Path, Path] = {}

        def copy(size: int, chunks: Iterable[bytes], object_name: str | None) -> bytes:
            with open(new := scratch / str(len(places)), "wb") as file:
                id = id_of(size, chunks, file)
            places[new] = self.objects / object_name if object_name else self.copies / id.hex()
            return id

        with self._scratch() as scratch:
            yield copy
            for new in places:
                stop_if_cancelled()
                sync_path(new)
            for new, place in places.items():
                move_into_place(new, place)
            for folder in {place.parent for place in places.values()}:
                with suppress(OSError):  # some file systems cannot sync a folder
                    sync_path(folder)

    async def sizes(self, ids: Collection[bytes]) -> list[bytes]:
        """Return a line for each id. It is the object's size if git has it."""
        with self._scratch() as scratch:
            lines = await self._cat_file("--batch-check=%(objectsize)", ids, scratch)
            return (lines.read_bytes().split(b"\n") + [b""] * len(ids))[: len(ids)]

    async def extract(self, ids: Collection[bytes]) -> None:
        """Make a plain copy of each of these contents that only git's objects hold."""
        if not (wanted := [id for id in set(ids) if not self.has(id)]):
            return
        with self._scratch() as scratch:
            await interruptible(self._split, await self._cat_file("--batch", wanted, scratch))

    def has(self, id: bytes) -> bool:
        return (self.copies / id.hex()).exists()

    def chunks(self, id: bytes) -> Iterator[bytes]:
        """Yield a copy. One that is damaged counts as missing."""
        copies, name = SafeDir(self.copies), id.hex()
        if id_of((self.copies / name).stat().st_size, copies.chunks(name)) != id:
            raise FileNotFoundError(name)
        return copies.chunks(name)

    def takes_space(self) -> bool:
        """Whether we have the only link to a pack: it was copied, or the repository dropped it."""
        return any(each.stat().st_nlink == 1 for each in self.objects.glob("pack/*.pack"))

    def prune(self, ids: Collection[bytes], objects: Collection[str]) -> None:
        for name in os.listdir(self.copies):
            if bytes.fromhex(name) not in ids:
                (self.copies / name).unlink()
        for folder, _, names in os.walk(self.objects):
            inner = os.path.relpath(folder, self.objects)
            for name in names:
                if f"{inner}/{name}" not in objects:
                    os.unlink(f"{folder}/{name}")

    def discard_scratch(self) -> None:
        """Remove what a killed process left."""
        for each in self._folder.glob("scratch-*"):
            remove_tree(each)

    def _split(self, batch: Path) -> None:
        with batch.open("rb") as file, self.copying() as copy:
            for line in file:
                if (words := line.split())[1:2] == [b"blob"]:
                    copy(size := int(words[2]), _first(file, size), None)

    async def _cat_file(self, option: str, ids: Collection[bytes], scratch: Path) -> Path:
        """Return a file with git's answers. It is empty if there is no git, or no sandbox."""
        (scratch / "in").write_text("\n".join([*map(bytes.hex, ids), ""]))
        (scratch / "out").touch()
        if sandbox := await self._find_sandbox():
            programs, git = host_programs(), self.objects.parent
            policy = Policy(
                cwd=scratch,
                readable=(*programs.readable, git),
                writable=(),
                tmp=scratch,
                environment={"PATH": os.pathsep.join(map(str, programs.path)), "GIT_DIR": str(git)},
                timeout_s=_GIT_SECONDS,
                limits=Limits(file_bytes=_UNLIMITED),
            )
            script = 'exec git cat-file --buffer "$0" <in >out'
            await sandbox.run(["/bin/sh", "-c", script, option], policy)
        return scratch / "out"

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        scratch = Path(tempfile.mkdtemp(prefix="scratch-", dir=self._folder))
        try:
            yield scratch
        finally:
            remove_tree(scratch)


def id_of(size: int, chunks: Iterable[bytes], copy: IO[bytes] | None = None) -> bytes:
    """Return git's name for these contents."""
    digest = hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)
    for chunk in chunks:
        digest.update(chunk)
        if copy:
            copy.write(chunk)
    return digest.digest()


@contextmanager
def reading(area: SafeDir, path: str, mode: int) -> Iterator[tuple[int, Iterable[bytes]]]:
    """Yield the size and the contents of a file, or of a link: its target."""
    if stat.S_ISLNK(mode):
        target = os.fsencode(area.link_target(path) or "")
        yield len(target), [target]
        return
    with area.open(path) as file:
        yield (size := os.fstat(file.fileno()).st_size), _first(file, size)


def _first(file: IO[bytes], size: int) -> Iterator[bytes]:
    while size and (chunk := file.read(min(size, CHUNK))):
        stop_if_cancelled()
        size -= len(chunk)
        yield chunk
