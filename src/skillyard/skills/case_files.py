"""Which of a skill's files belong to its eval cases. They hold the answers, so no run sees them."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Mapping

from skillyard.core.code import SCRIPTS
from skillyard.skills.agent_plugin import SHARED

CASE_FOLDERS = ("evals", "evaluations")
LINKS_TO_CASE = "it links to a case file"

_KNOWN_NAME = re.compile(r"(?i)/(evals\.(jsonl?|ya?ml)|prompt\.md|case\.ya?ml)$")
_DATA = (".json", ".jsonl", ".yaml", ".yml")
_PROMPT_KEY = re.compile(rb"""\b(prompt|question|query|user_prompt|user_request)["']?\s*:""")


def in_case_folder(path: str) -> bool:
    """Whether a path in a skill is under `evals/` or `evaluations/`."""
    return path.casefold().startswith(tuple(f"{name}/" for name in CASE_FOLDERS))


def case_files(files: Collection[str], read: Callable[[str], bytes]) -> set[str]:
    """Return the files of each folder of eval cases, except a script that the SKILL.md names.

    A folder that is named `evals` but holds no case is an ordinary part of the skill.
    """
    found: set[str] = set()
    for top, skill_md, paths in _candidates(files):
        if any(_states_cases(path, read) for path in paths):
            text = _ascii(read(skill_md)) if skill_md else b""
            scripts = (path for path in paths if path.endswith(SCRIPTS))
            found |= {*paths} - {p for p in scripts if p.removeprefix(top).encode() in text}
    return found


def without_cases(files: Mapping[str, str], read: Callable[[str], bytes]) -> dict[str, str]:
    """Return what a run sees of a skill, as the hash of each file by its path.

    A copy of a file that states cases is hidden too, wherever it lies.
    """
    hidden = case_files(files, read)
    beside = (path for path in hidden if path.split("/")[-2].casefold() in CASE_FOLDERS)
    stating = {files[path] for path in beside if _states_cases(path, read)}
    return {path: sha for path, sha in files.items() if path not in hidden and sha not in stating}


def _candidates(files: Collection[str]) -> Iterator[tuple[str, str | None, list[str]]]:
    """Yield each folder that may hold cases: the skill's, an inner skill's, or its plugin's.

    Each comes as the path of its parent, the SKILL.md there, and its own files.
    """
    mains = (path for path in files if posixpath.basename(path).lower() == "skill.md")
    tops: dict[str, str | None] = {path[: -len("skill.md")]: path for path in mains}
    for top, skill_md in ({SHARED: tops.get("")} | tops).items():
        inside = [p for p in files if p.startswith(top) and in_case_folder(p.removeprefix(top))]
        for name in CASE_FOLDERS:
            paths = [p for p in inside if p.removeprefix(top).casefold().startswith(f"{name}/")]
            yield top, skill_md, paths


def _states_cases(path: str, read: Callable[[str], bytes]) -> bool:
    if _KNOWN_NAME.search(path):
        return True
    return path.lower().endswith(_DATA) and bool(_PROMPT_KEY.search(_ascii(read(path))))


def _ascii(data: bytes) -> bytes:
    """Drop the zero bytes, so that ASCII can be searched for even in UTF-16."""
    return data.replace(b"\0", b"")
