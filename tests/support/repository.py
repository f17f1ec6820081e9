"""Makes git repositories, and says all that an undo must bring back of one."""

import os
import stat
import subprocess
from pathlib import Path

from tests.support.files import write_files

IDENTITY = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]


def git(folder, *words, check=True, stdin=None):
    command = ["git", *IDENTITY, "-c", "protocol.file.allow=always", *map(str, words)]
    done = subprocess.run(command, cwd=folder, capture_output=True, input=stdin)
    assert not (check and done.returncode), done.stderr
    return os.fsdecode(done.stdout)


def repository(folder, files):
    """With one commit of `files`."""
    folder = write_files(Path(folder), files).absolute()
    git(folder, "init", "-qb", "main")
    git(folder, "add", "-Af")
    git(folder, "commit", "-qm", "Begin")
    return folder


def files_in(folder):
    """The mode and contents of each file, link and folder, outside `.git`."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(parent, name) for name in (*folders, *files)):
            mode = path.lstat().st_mode
            read = {stat.S_IFLNK: path.readlink, stat.S_IFREG: path.read_bytes}
            found[str(path.relative_to(folder))] = mode, read.get(stat.S_IFMT(mode), str)()
    return found


def state_of(folder):
    """Its files, and what git says of it. The history is read, so its objects must be there."""
    questions = (
        ["--no-optional-locks", "status", "-uall"],
        ["log", "--all", "--reflog", "-p", "--decorate"],
        ["reflog"],
        ["stash", "list"],
        ["diff", "--cached"],
    )
    return files_in(folder), [git(folder, *words, check=False) for words in questions]
