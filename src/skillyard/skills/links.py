"""Tells a link that the user made from one by which a cloned repository reaches for more."""

import os
from pathlib import Path

LEADS_OUT = (
    "It is a link that came with a repository and leads to files that did not."
    " Copy the skill in, or name where it leads with --skills-dir."
)


def leads_out(link: str) -> bool:
    """Whether a link to a SKILL.md, a skill or a folder of skills must not be followed."""
    target = Path(os.path.realpath(link))
    place = Path(os.path.realpath(os.path.dirname(link)), os.path.basename(link))
    repository = next((up for up in place.parents if os.path.exists(up / ".git")), None)
    top = repository or Path.cwd()
    own = [Path(os.path.realpath(Path.home() / at / "skills")) for at in (".agents", ".claude")]
    if any(root.is_relative_to(top) for root in own):  # the user's dotfiles
        return False
    is_skill = target.is_dir() or target.name.lower() == "skill.md"
    is_above = place.is_relative_to(target)
    is_inside = target.is_relative_to(top) and not is_above
    if is_skill and (is_inside or any(map(target.is_relative_to, own))):
        return False
    if repository is None:  # an unpacked archive, perhaps: nothing says who made the link
        return place.is_relative_to(top) and not is_inside and (is_above or not is_skill)
    return _is_tracked(place, top) is not False and not (is_inside and _is_tracked(target, top))


def _is_tracked(path: Path, repository: Path) -> bool | None:
    """None where git cannot say."""
    import subprocess  # few links need it

    command = [
        "git",
        "--literal-pathspecs",
        "-c",
        "core.fsmonitor=false",
        "ls-files",
        "--",
        str(path),
    ]
    env = {name: text for name, text in os.environ.items() if not name.startswith("GIT_")}
    try:
        listed = subprocess.check_output(
            command, cwd=repository, env=env, stderr=subprocess.DEVNULL, timeout=10
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return bool(listed)
