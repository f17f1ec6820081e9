"""Decides which paths of a user's folder are hidden or read-only, and what `--expose` lifts."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.settings import Settings
from skillyard.core.text import well_formed
from skillyard.workspace.git.repository import find_repository, read_small
from skillyard.workspace.guard.hidden import Listings, search

# Read-only, whether or not it exists: other programs run it or trust it.
_READ_ONLY = (
    *("skillyard.toml", "skillyard.lock", "skillyard.lock.new", "skills-lock.json"),
    *(".agents", ".claude", ".codex", ".cursor", ".gemini", ".windsurf", ".continue", ".roo"),
    *(".kiro", ".opencode", "opencode.json", ".aider.conf.yml", ".mcp.json"),
    *(".vscode", ".idea", ".zed", ".devcontainer", ".envrc", ".husky", ".githooks"),
)
# The same, in each git folder: the workspace's, a submodule's, a work tree's or a nested one.
_IN_GIT = ("hooks", "config", "config.worktree", "commondir", "info/attributes")
WORK_TREES = ".git/worktrees"
"""Read-only where it can be mounted. It is never reverted: the user may work in another tree."""
_MOST_HIDDEN = 500  # each is a mount, and bubblewrap takes 9,000 arguments


def is_under(path: str, others: Iterable[str]) -> bool:
    """Whether a path is one of `others` or inside one. It ignores case, as some file systems do."""
    return f"{path}/".casefold().startswith(tuple(f"{each}/".casefold() for each in others))


class Guard(msgspec.Struct, frozen=True):
    """What one run may not read or change in a folder. Paths are relative to `root`."""

    root: Path
    hidden: tuple[str, ...] = ()
    read_only: tuple[str, ...] = ()
    """They need not exist."""
    exposed: tuple[str, ...] = ()
    """What `--expose` has lifted. It may lie inside a folder that is still read-only."""
    is_mount: bool = False
    listings: Listings = {}
    """What the search for hidden files saw, so that undo need not list those folders again."""

    def check(self, path: Path, *, to_write: bool = False) -> None:
        """Raise if a file tool may not use this path. Its links must be resolved already."""
        inner = os.path.relpath(path, self.root)
        is_kept = to_write and is_under(inner, self.read_only) and not self.exposes(path)
        if is_kept or is_under(inner, self.hidden):
            raise self.refusal(inner)

    def refusal(self, path: str) -> SkillyardError:
        fix = f"Skillyard allows it with {self.flag(path)}."
        if is_under(path, self.hidden):
            message = f"The sandbox hides {self.named(path)}, since it may hold keys."
            return bad_input("path_hidden", message, fix)
        message = f"The sandbox keeps {self.named(path)} read-only, since other programs trust it."
        return bad_input("path_protected", message, fix)

    def exposes(self, path: Path) -> bool:
        return any(path.is_relative_to(self.root / each) for each in self.exposed)

    def mountable(self, paths: Iterable[str]) -> list[Path]:
        """Return the paths that a sandbox can mount: they exist, with no link on the way.

        If `.git` is a file, it stands in for the paths inside it.
        """
        files = SafeDir(self.root)
        found = dict.fromkeys(filter(None, map(files.in_the_way, paths)))
        return [self.root / each for each in found if not os.path.islink(self.root / each)]

    def named(self, path: str) -> str:
        return well_formed(str(self.root / path) if self.is_mount else path)

    def flag(self, path: str) -> str:
        """Return the option that lifts the rule for a path, with all that the rule covers."""
        rules = (each for each in (*self.hidden, *self.read_only) if is_under(path, [each]))
        return f"--expose {shlex.quote(self.named(next(rules, path)))}"


def guards_for(
    workspace: Path | None,
    settings: Settings,
    skills: Iterable[str] = (),
    more: Sequence[Path] = (),
) -> list[Guard]:
    """Search the user's own workspace, and return its guard and that of each writable mount.

    `more` is read-only in whichever of them it lies.
    """
    exposed = exposed_paths(workspace, settings)
    guards = []
    if workspace:
        hidden, gits, listings = search(workspace)
        guards.append(
            replace(_guard(workspace, hidden, gits, skills, more, exposed), listings=listings)
        )
        if len(left := guards[0].hidden) > _MOST_HIDDEN:
            raise bad_input(
                "too_many_hidden",
                f"The workspace has {len(left):,} files that may hold keys, such as"
                f" {well_formed(left[len(left) // 2])}, and at most {_MOST_HIDDEN} can be hidden.",
                "Use --expose with a folder of harmless ones, or choose a narrower workspace.",
            )
    for mount in settings.mounted:
        if mount.writable:
            guard = _guard(mount.host, [], [], [], more, exposed)
            guards.append(replace(guard, is_mount=True))
    return guards


def exposed_paths(workspace: Path | None, settings: Settings) -> dict[str, set[Path]]:
    """Return what each `--expose` stands for: the path itself, and where a link there leads."""
    folders = [workspace] if workspace else []
    folders += [each.host for each in settings.mounted if each.writable]
    found = {}
    for given in settings.expose if folders else ():
        is_path = bool(given) and given.isprintable()
        path = Path(os.path.abspath(folders[0] / os.path.expanduser(given if is_path else "/")))
        both = (Path(os.path.realpath(path.parent), path.name), Path(os.path.realpath(path)))
        found[given] = {each for each in both if any(map(each.is_relative_to, folders))}
        if not found[given]:
            raise bad_input(
                "expose_invalid",
                f"--expose {given!r} is not in the workspace or a writable mount.",
                "Give a path relative to the workspace. For another folder, use --mount.",
            )
    return found


def exposed_in_vain(
    guards: Sequence[Guard], workspace: Path | None, settings: Settings
) -> list[str]:
    """Return a warning for each `--expose` that lifts nothing, as a misspelt one would."""
    lifted = [guard.root / each for guard in guards for each in guard.exposed]
    found = exposed_paths(workspace, settings)
    return [
        well_formed(f"--expose {given} does nothing: no hidden or read-only path is there.")
        for given in settings.expose
        if guards and not any(map(found[given].__contains__, lifted))
    ]


def _guard(
    root: Path,
    hidden: list[str],
    gits: list[str],
    skills: Iterable[str],
    more: Sequence[Path],
    exposed: dict[str, set[Path]],
) -> Guard:
    in_git = (path for git in {".git", *gits} for path in _in_git(root / git))
    listed = [*(root / each for each in _READ_ONLY), *in_git, *_named_in_config(root), *more]
    linked: list[str | Path] = [*listed, *_links_in(listed), *skills]
    targets = (Path(os.path.realpath(each)) for each in linked)
    inside = {str(p.relative_to(root)) for p in (*listed, *targets) if root in p.parents}
    wanted = [each for paths in exposed.values() for each in paths if each.is_relative_to(root)]

    def kept(paths: Iterable[str]) -> tuple[str, ...]:
        return tuple(p for p in sorted(paths) if not any(map((root / p).is_relative_to, wanted)))

    read_only: list[str] = []
    for path in kept(inside):
        read_only += [] if is_under(path, read_only) else [path]
    if os.path.isdir(root / WORK_TREES):  # git would prune those that the sandbox does not show
        inside.add(WORK_TREES)
        read_only += kept([WORK_TREES])
    lifted = (
        inner
        for each in wanted
        if is_under(inner := str(each.relative_to(root)), inside)
        or any((root / path).is_relative_to(each) for path in (*hidden, *inside))
    )
    return Guard(root, kept(hidden), tuple(read_only), tuple(lifted))


def _in_git(git: Path) -> Iterator[Path]:
    """Yield what git runs or trusts in a git folder, and in its submodules' and work trees'."""
    yield from (git / name for name in _IN_GIT)
    for holder in ("modules", "worktrees"):
        for folder, inner, files in os.walk(git / holder):
            if "HEAD" in files:
                inner.clear()
                yield from _in_git(Path(folder))


def _named_in_config(root: Path) -> Iterator[Path]:
    """Yield the repository's `core.hooksPath`, and each file that its config includes."""
    if not (repository := find_repository(root)):
        return
    pending = [repository.common / "config", repository.own / "config.worktree"]
    for file in pending:
        text = os.fsdecode(read_small(file))
        for key, value in re.findall(r'(?im)^\s*(hookspath|path)\s*=\s*"?([^"\0\n;#]+)', text):
            base = file.parent if key.lower() == "path" else repository.top
            path = Path(os.path.abspath(base / os.path.expanduser(value.strip())))
            yield path
            if base == file.parent and path.is_relative_to(root) and path not in pending:
                pending.append(path)


def _links_in(paths: list[Path]) -> Iterator[Path]:
    """Yield the links in these folders and in their `skills`, such as a hook that is a script."""
    for folder in filter(os.path.isdir, (*paths, *(each / "skills" for each in paths))):
        if os.access(folder, os.R_OK | os.X_OK):
            yield from filter(os.path.islink, folder.iterdir())
