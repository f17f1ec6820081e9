"""Finds the SKILL.md files under a list of roots.

Links that the user made are followed. One that came with a repository may not lead out of it.
"""

import os
import shlex
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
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


def discover(roots: Sequence[str], problems: list[SkillProblem]) -> Iterator[str]:
    """Yield the path of each SKILL.md, by root and then shallowest first.

    A folder that is reached twice, as through `.claude/skills/x -> .agents/skills/x`, counts once.
    """
    seen: set[str] = set()
    for root in roots:
        path = Path(os.path.abspath(root))
        if any(each.is_symlink() and _leads_out(str(each)) for each in (path, *path.parents)):
            problems.append(SkillProblem(root, "link_outside", _LEADS_OUT))
            continue
        pending = deque([(root, os.path.realpath(root), False)])
        while pending:
            folder, real, in_skill = pending.popleft()
            if real in seen:
                continue
            seen.add(real)
            try:
                with os.scandir(folder) as listing:
                    entries = {entry.name: entry for entry in listing}
            except OSError as error:
                problems.append(SkillProblem(folder, "unreadable", f"{error.strerror}."))
                continue
            if is_virtual_environment(entries):
                continue
            found = skill_file(entries)
            if found and folder == well_formed(folder):
                yield entries.pop(found).path
            elif found:
                problems.append(
                    SkillProblem(well_formed(folder), "unreadable", "Its path is not UTF-8.")
                )
            in_skill = in_skill or found is not None
            for name, entry in sorted(entries.items()):
                if is_ignored(name) or (found and _is_case_folder(entry)):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append((entry.path, f"{real}/{name}", in_skill))
                # A link inside a skill is one of its resources, not a way to more skills.
                elif entry.is_symlink() and not in_skill:
                    pending += [(entry.path, to, False) for to in _follow(entry, real, problems)]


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
    """A SKILL.md among a skill's cases is an input. But a skill may be named like their folder."""
    is_named = entry.name.casefold() in CASE_FOLDERS
    return is_named and not os.path.exists(os.path.join(entry.path, "SKILL.md"))


def _follow(link: os.DirEntry[str], parent: str, problems: list[SkillProblem]) -> list[str]:
    target = os.path.realpath(link)
    if os.path.islink(target) or Path(parent).is_relative_to(target):
        problems.append(SkillProblem(link.path, "link_loop", "The link leads back to itself."))
    elif not os.path.exists(target):
        problems.append(SkillProblem(link.path, "link_dangling", "The link leads to nothing."))
    elif os.path.isdir(target):
        if not _leads_out(link.path):
            return [target]
        problems.append(SkillProblem(link.path, "link_outside", _LEADS_OUT))
    return []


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
    """Whether a link to a SKILL.md, a skill or a folder of skills must not be followed."""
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
