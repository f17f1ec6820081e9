"""Lets git read the history of a workspace that is a linked work tree, a submodule or a subfolder.

Its repository lies outside it, and also holds credentials and the other work trees' indexes. So
commands get a view: a git folder of our own, with links to the objects and refs, copies of HEAD and
the index, and a plain config. A `git` on their PATH uses the view inside the workspace.
"""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.fs.write import write_file
from skillyard.sandbox.hints import GIT_VIEW
from skillyard.sandbox.readable import host_programs, is_within

_MOST_BYTES = 1 << 20
_LINKED = ("objects", "refs", "info")
_KEPT_SETTINGS = {
    "core": "repositoryformatversion filemode ignorecase symlinks precomposeunicode autocrlf eol",
    "extensions": "objectformat",
}
_SHIM = """\
#!/bin/sh
is_for_workspace() (
    [ -z "$GIT_DIR" ] || exit 1
    while :; do
        case $1 in
            -C) cd -P "${{2:-.}}" && shift 2 || exit 1 ;;
            -c) shift 2 || exit 1 ;;
            init | clone | --bare | --git-dir*) exit 1 ;;
            -*) shift ;;
            *) break ;;
        esac
    done
    cd -P . || exit 1
    until [ "$PWD" = {root} ]; do
        [ ! -e .git ] && [ "$PWD" != / ] && cd -P .. || exit 1
    done
    [ ! -d .git ]
)
if is_for_workspace "$@" 2>/dev/null; then
    export GIT_DIR={view} GIT_WORK_TREE={top}
    case "$*" in  # Given no path, status would list the folders above, which may not be readable.
        *" "[!-]*) ;;
        status | "status "*) set -- "$@" ":(literal)"{root}/ ;;
    esac
fi
exec {git} "$@"
"""


class _Repository(msgspec.Struct, frozen=True):
    top: Path
    """The root of the work tree."""
    own: Path
    """The git folder with this work tree's HEAD and index."""
    shared: Path
    """The one with the objects, refs and config."""

    def copied(self) -> list[Path]:
        own = [self.own / "HEAD", self.own / "index", *self.own.glob("sharedindex.*")]
        return _present([*own, self.shared / "packed-refs", self.shared / "shallow"])


def give_history(root: Path, bin: Path, mounted: Sequence[Path]) -> list[Path]:
    """Bring the view in `bin` up to date, and return what a command must read to use it.

    There is none if git needs none: the repository is in the workspace, or is `mounted`.
    """
    found, given = _repository_of(root), [root, *mounted]
    if found and not (is_within(found.top, given) and is_within(found.shared, given)):
        git = shutil.which("git", path=os.pathsep.join(map(str, host_programs().path)))
        if git and _refresh(bin, found, root, git):
            above = [folder for folder in root.parents if folder.is_relative_to(found.top)]
            rules = [folder / name for folder in above for name in (".gitignore", ".gitattributes")]
            return _present([*(found.shared / name for name in _LINKED), *rules])
    (bin / "git").unlink(missing_ok=True)
    shutil.rmtree(bin / GIT_VIEW, ignore_errors=True)
    return []


def _repository_of(root: Path) -> _Repository | None:
    """Find the repository as git would. A command may have planted `.git`, so believe none alone.

    A repository of the whole home folder is not the workspace's, nor is another user's.
    """
    top = next((each for each in (root, *root.parents) if os.path.lexists(each / ".git")), None)
    if not top or Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(top):
        return None
    entry = top / ".git"
    if entry.is_symlink():
        return None
    found = _Repository(top, entry, entry) if entry.is_dir() else _named_in(entry)
    if not found or found.own.is_relative_to(root):
        return None
    return found if found.shared.stat().st_uid == root.stat().st_uid else None


def _named_in(file: Path) -> _Repository | None:
    """Follow a `.git` file, but only to a git folder that names this work tree in return."""
    top = file.parent
    if not (own := _path_in(file, r"\Agitdir: (.+)")):
        return None
    if own.parent.name == "worktrees" and _path_in(own / "gitdir", r"\A(.+)") == file:
        return _Repository(top, own, own.parent.parent)
    is_submodule = _path_in(own / "config", r"(?m)^\s*worktree = (.+)") == top
    return _Repository(top, own, own) if is_submodule else None


def _refresh(bin: Path, repository: _Repository, root: Path, git: str) -> bool:
    """Make the view anew if its sources have changed. Return whether it is the workspace's."""
    view, shim = bin / GIT_VIEW, bin / "git"
    try:
        sources = [*repository.copied(), *_present([repository.shared / "config"])]
        stamp = ascii([root, *((path, path.stat().st_ctime_ns) for path in sources)])
        if _text(view / "stamp") != stamp:
            shim.unlink(missing_ok=True)
            _make_view(view, repository)
            if root == repository.top or _narrow(view, repository.top, root, git):
                paths = {"root": root, "view": view, "top": repository.top, "git": git}
                quoted = {name: shlex.quote(str(path)) for name, path in paths.items()}
                write_file(shim, os.fsencode(_SHIM.format(**quoted)), 0o755)
            (view / "stamp").write_text(stamp)
    except (OSError, subprocess.SubprocessError):  # git then fails, and a hint says why
        return False
    return shim.exists()


def _make_view(view: Path, repository: _Repository) -> None:
    shutil.rmtree(view, ignore_errors=True)
    view.mkdir()
    for path in repository.copied():
        shutil.copy2(path, view)  # with its time, by which git knows what the index may have missed
    for name in _LINKED:
        (view / name).symlink_to(repository.shared / name)
    theirs = _text(repository.shared / "config")
    config = "[diff]\nignoreSubmodules = all\n"  # their repositories are not given
    for section, names in _KEPT_SETTINGS.items():
        kept = re.findall(rf"(?im)^\s*((?:{'|'.join(names.split())}) *= *\w+)\s*$", theirs)
        config += "\n".join([f"[{section}]", *kept, ""])
    (view / "config").write_text(config)


def _narrow(view: Path, top: Path, root: Path, git: str) -> bool:
    """Mark the files outside a subfolder as left out, or git would call them deleted.

    Return whether the repository tracks anything in it. git runs here with none of the
    repository's config or hooks, so nothing in the repository can make it run a program.
    """

    def run(*words: str, names: Sequence[bytes] = ()) -> bytes:
        environment = {"GIT_DIR": str(view), "GIT_WORK_TREE": str(top), "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.check_output(
            [git, *words],
            input=b"".join(name + b"\0" for name in names),
            cwd=top,
            env=environment,
            stderr=subprocess.DEVNULL,
            timeout=60,
        )

    prefix = os.fsencode(root.relative_to(top)) + b"/"
    lines = run("ls-files", "--stage", "-z").split(b"\0")[:-1]
    entries = [line.split(b"\t", 1) for line in lines]
    if not any(name.startswith(prefix) for _, name in entries):
        return False
    merged = (name for details, name in entries if details.endswith(b" 0"))
    outside = [name for name in merged if not name.startswith(prefix)]
    run("update-index", "--skip-worktree", "-z", "--stdin", names=outside)
    return True


def _path_in(file: Path, pattern: str) -> Path | None:
    found = re.search(pattern, _text(file))
    if not found or "\0" in found[1]:
        return None
    return Path(os.path.realpath(file.parent / found[1].strip()))


def _text(file: Path) -> str:
    """Read the start of a file. A link, a pipe or a missing file reads as empty."""
    with suppress(OSError), SafeDir(file.parent).open(file.name) as opened:
        return os.fsdecode(opened.read(_MOST_BYTES))
    return ""


def _present(paths: list[Path]) -> list[Path]:
    """Keep those that exist and are no link, which could lead to another repository."""
    return [path for path in paths if os.path.exists(path) and not os.path.islink(path)]
