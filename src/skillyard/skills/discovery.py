"""Finds the SKILL.md files under a list of roots.

Links that the user made are followed. A link that came with a repository must stay inside it.
"""

import os
import shlex
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.fs.tree import is_ignored, is_virtual_environment
from skillyard.core.paths import project_dirs
from skillyard.core.text import well_formed
from skillyard.skills.agent_plugin import HOST_MANIFESTS, MANIFEST
from skillyard.skills.case_files import CASE_FOLDERS

BUNDLED = Path(__file__).with_name("bundled")
_LEADS_OUT = (
    "It is a link that came with a repository and leads to files that did not."
    " Copy the skill in, or name where it leads with --skills-dir."
)


class SkillProblem(msgspec.Struct, frozen=True):
    """Why something that looks like a skill is not in the catalog."""

    path: str
    code: str
    message: str


class Walk(msgspec.Struct, frozen=True):
    """What `discover` found, and everything that it looked at to find it."""

    files: list[str] = []
    """The path of each SKILL.md, by root and then shallowest first."""
    problems: list[SkillProblem] = []
    folders: list[str] = []
    roots: dict[str, str | SkillProblem] = {}
    """The real path of each root, or why it was not entered."""
    links: dict[str, str | SkillProblem | None] = {}
    """The same for each link. None for a link to a file."""

    def has_same_targets(self) -> bool:
        """Whether each root and link still leads where it did, and may still be followed."""
        return all(_enter(root) == was for root, was in self.roots.items()) and all(
            _follow(link) == was for link, was in self.links.items()
        )


def roots(given: Sequence[str] | None) -> list[str]:
    """List the folders to look in. Of two skills with one name, the earlier folder's wins."""
    if given is None:
        bases = [*project_dirs(), Path.home()]
        usual = [base / agent / "skills" for base in bases for agent in (".agents", ".claude")]
        return [str(root) for root in dict.fromkeys([*usual, BUNDLED]) if os.path.isdir(root)]
    for root in given:
        if not os.path.isdir(root):
            raise bad_input(
                "skills_dir_not_found",
                f"There is no folder {root} to look for skills in.",
                "Give a skill's folder, or one that holds skills.",
            )
    return list(given)


def skill_file(names: Iterable[str]) -> str | None:
    """Pick the SKILL.md among a folder's names, in any case, preferring that spelling."""
    return min((name for name in names if name.lower() == "skill.md"), default=None)


def discover(roots: Sequence[str]) -> Walk:
    """Find each SKILL.md under these folders.

    A folder that is reached twice, as through `.claude/skills/x -> .agents/skills/x`, counts once.
    """
    walk, seen = Walk(), set[str]()
    pending = deque[tuple[str, str, bool]]()

    def visit(folder: str, real: str | SkillProblem | None, in_skill: bool = False) -> None:
        if isinstance(real, SkillProblem):
            walk.problems.append(real)
        elif real:
            pending.append((folder, real, in_skill))

    for root in roots:
        visit(root, walk.roots.setdefault(root, _enter(root)))
        while pending:
            folder, real, in_skill = pending.popleft()
            if real in seen:
                continue
            seen.add(real)
            entries = _list(folder, walk)
            if is_virtual_environment(entries):
                continue
            found = skill_file(entries)
            if found and folder == well_formed(folder):
                walk.files.append(entries.pop(found).path)
            elif found:
                problem = SkillProblem(well_formed(folder), "unreadable", "Its path is not UTF-8.")
                walk.problems.append(problem)
            in_skill = in_skill or found is not None
            for name, entry in sorted(entries.items()):
                if is_ignored(name):
                    continue
                if found and _is_case_folder(entry):
                    walk.folders.append(entry.path)
                elif entry.is_dir(follow_symlinks=False):
                    visit(entry.path, f"{real}/{name}", in_skill)
                # A link inside a skill is one of its resources, not a way to more skills.
                elif entry.is_symlink() and not in_skill:
                    visit(entry.path, walk.links.setdefault(entry.path, _follow(entry.path)))
    return walk


def _list(folder: str, walk: Walk) -> dict[str, os.DirEntry[str]]:
    walk.folders.append(folder)
    try:
        with os.scandir(folder) as listing:
            return {entry.name: entry for entry in listing}
    except OSError as error:
        walk.problems.append(SkillProblem(folder, "unreadable", f"{error.strerror}."))
        return {}


def lacks_its_plugin(folder: Path, files: Collection[str], read_from: Path) -> list[str]:
    """Warn if a skill lies in an agent plugin's folder, and is used without the plugin's files."""
    above = Path(os.path.abspath(folder)).parent
    root = above.parent
    is_plugin = any(os.path.isfile(root / name) for name in (*HOST_MANIFESTS, MANIFEST))
    if above.name != "skills" or not is_plugin or root.is_relative_to(os.path.abspath(read_from)):
        return []
    text = b"".join((folder / path).read_bytes() for path in files if path.lower() == "skill.md")
    has_servers = any(os.path.isfile(root / name) for name in (".mcp.json", "mcp.json"))
    if not (has_servers or b"PLUGIN_ROOT" in text or b"../../" in text):
        return []
    add = shlex.join(["skillyard", "add", str(root)])
    return [f"the shared files and servers of its plugin are left out. To get them, run `{add}`."]


def _is_case_folder(entry: os.DirEntry[str]) -> bool:
    """Whether it holds a skill's eval cases, and is not a skill that is itself named `evals`."""
    is_named = entry.name.casefold() in CASE_FOLDERS
    return is_named and not os.path.exists(os.path.join(entry.path, "SKILL.md"))


def _enter(root: str) -> str | SkillProblem:
    """Return a root's real path, or why it must not be entered."""
    path = Path(os.path.abspath(root))
    if any(each.is_symlink() and _leads_out(str(each)) for each in (path, *path.parents)):
        return SkillProblem(root, "link_outside", _LEADS_OUT)
    return os.path.realpath(root)


def _follow(link: str) -> str | SkillProblem | None:
    """Return the folder that a link leads to, or why it must not be followed. None for a file."""
    target, parent = os.path.realpath(link), os.path.realpath(os.path.dirname(link))
    if os.path.islink(target) or Path(parent).is_relative_to(target):
        return SkillProblem(link, "link_loop", "The link leads back to itself.")
    if not os.path.exists(target):
        return SkillProblem(link, "link_dangling", "The link leads to nothing.")
    if not os.path.isdir(target):
        return None
    return SkillProblem(link, "link_outside", _LEADS_OUT) if _leads_out(link) else target


def read_skill_file(path: str, most: int) -> bytes:
    """Read a SKILL.md up to one byte past `most`, so that a huge one can be refused unread."""
    try:
        target = os.path.realpath(path, strict=True) if os.path.islink(path) else path
        if not (os.path.isfile(target) and target.lower().endswith(".md")):
            raise bad_input("skill_invalid", "SKILL.md is not a Markdown file.", "Replace it.")
        if target != path and _leads_out(path):
            raise bad_input("link_outside", f"Cannot read SKILL.md. {_LEADS_OUT}", "")
        with open(target, "rb") as file:
            return file.read(min(os.fstat(file.fileno()).st_size, most) + 1)
    except OSError as error:
        code = "link_dangling" if isinstance(error, FileNotFoundError) else "unreadable"
        raise bad_input(code, f"Cannot read SKILL.md: {error.strerror}.", "") from None


def _leads_out(link: str) -> bool:
    """Whether a link to a SKILL.md, a skill or a folder of skills must not be followed.

    A link that git tracks came with the repository, so it may lead only to what did too, or to a
    skill inside the repository or in the user's own folders. An untracked link is the user's.
    """
    target = Path(os.path.realpath(link))
    real_link = Path(os.path.realpath(os.path.dirname(link)), os.path.basename(link))
    repository = next((up for up in real_link.parents if os.path.exists(up / ".git")), None)
    top = repository or Path.cwd()
    own = [Path(os.path.realpath(Path.home() / at / "skills")) for at in (".agents", ".claude")]
    if any(root.is_relative_to(top) for root in own):  # the user's dotfiles
        return False
    is_skill = target.is_dir() or target.name.lower() == "skill.md"
    is_above = real_link.is_relative_to(target)
    is_inside = target.is_relative_to(top) and not is_above
    if is_skill and (is_inside or any(map(target.is_relative_to, own))):
        return False
    if repository is None:  # an unpacked archive, perhaps: nothing says who made the link
        return real_link.is_relative_to(top) and not is_inside and (is_above or not is_skill)
    return _is_tracked(real_link, top) is not False and not (is_inside and _is_tracked(target, top))


def _is_tracked(path: Path, repository: Path) -> bool | None:
    """Whether git tracks a path. None if git cannot say."""
    import subprocess  # few links need it

    git = ["git", "--literal-pathspecs", "-c", "core.fsmonitor=false"]
    command = [*git, "ls-files", "--", str(path)]
    env = {name: text for name, text in os.environ.items() if not name.startswith("GIT_")}
    try:
        listed = subprocess.check_output(
            command, cwd=repository, env=env, stderr=subprocess.DEVNULL, timeout=10
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return bool(listed)
