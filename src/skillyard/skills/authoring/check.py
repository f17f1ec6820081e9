"""Finds the skills at some paths, and puts each through every check.

Finds the packages that a skill's scripts import and none of its manifests declares. No I/O.
"""

import os
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.limits import Limits
from skillyard.core.text import decode, unix_lines, well_formed
from skillyard.skills.authoring import specification
from skillyard.skills.authoring.findings import CheckReport, Finding, finding
from skillyard.skills.authoring.invisible import invisible_characters
from skillyard.skills.authoring.links import Surroundings, missing_files
from skillyard.skills.discovery import SkillProblem, discover, read_skill_file, skill_file
from skillyard.skills.front_matter import Note
from skillyard.skills.requirements import Import, Manifest, Read, declared, imported
from skillyard.skills.skill import read_skill
from skillyard.skills.snapshot import contents_of

_MEND_PATH = "Make it readable, or remove it."


def check(paths: Sequence[str], limits: Limits, *, strict: bool) -> CheckReport:
    problems: list[SkillProblem] = []
    files = list(dict.fromkeys(file for path in paths for file in _skill_files(path, problems)))
    found = {finding(p.path, Note(p.code, p.message, _MEND_PATH), "error") for p in problems}
    for file in files:
        try:
            found.update(_check_skill(Path(file), limits, strict))
        except SkillyardError as error:
            note = Note(error.code, error.message, error.fix or _MEND_PATH)
            found.add(finding(file, note, "error"))
    errors = sum(each.severity == "error" for each in found)
    folders = [well_formed(os.path.dirname(file)) for file in files]
    return CheckReport(folders, errors, len(found) - errors, sorted(found))


def _skill_files(given: str, problems: list[SkillProblem]) -> list[str]:
    fix = "Give a skill's name, its folder, its SKILL.md, or a folder of skills."
    path = os.path.abspath(given)
    if not os.path.lexists(path):
        raise bad_input("path_not_found", f"There is no {well_formed(given)}.", fix)
    if not os.path.isdir(path):
        files = [path] if skill_file([os.path.basename(path)]) else []
    elif main := skill_file(os.listdir(path)):
        files = [os.path.join(path, main)]
    else:
        files = list(discover([path], problems))
    if not files and not problems:
        raise bad_input("skill_not_found", f"There is no skill at {well_formed(given)}.", fix)
    return files


def _check_skill(main: Path, limits: Limits, strict: bool) -> Iterator[Finding]:
    folder = main.parent
    data = read_skill_file(str(main), limits.skill_md_bytes)
    skill = read_skill(data, folder.name, limits)
    for note in specification.breaches(skill, data, main.name, folder.name):
        yield finding(str(main), note, "error" if strict else "warning")
    for note in specification.advice(skill, main.name):
        yield finding(str(main), note)
    left_out: list[str] = []
    contents = contents_of(folder, limits, left_out)
    for reason in left_out:
        yield finding(
            str(main), Note("file_left_out", reason, "Put a plain file there, or remove it.")
        )
    for file, note in _check_files(folder, skill.name, contents):
        yield finding(str(folder / file), note)


def _check_files(folder: Path, name: str, contents: dict[str, bytes]) -> Iterator[tuple[str, Note]]:
    # A skill inside this one has links and manifests of its own.
    inner = tuple(posixpath.dirname(f) + "/" for f in contents if f.lower().endswith("/skill.md"))
    own = [file for file in contents if not file.startswith(inner)]
    around = Surroundings({name, folder.name}, contents, lambda path: os.path.exists(folder / path))
    yield from undeclared_imports(own, contents.__getitem__)
    for file, data in contents.items():
        is_markdown = file.lower().endswith(".md")
        if not (is_markdown or _is_utf8(data)):
            continue
        text = unix_lines(decode(data) or "")
        yield from ((file, note) for note in invisible_characters(text))
        # Links in a template are to be right where the template ends up.
        if (
            is_markdown
            and not file.startswith((*inner, "assets/"))
            and "template" not in file.lower()
        ):
            yield from ((file, note) for note in missing_files(file, text, around))


def _is_utf8(data: bytes) -> bool:
    """Some binary formats, such as PDF, can go without a zero byte and so pass for text."""
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return b"\0" not in data


def undeclared_imports(files: Collection[str], read: Read) -> Iterator[tuple[str, Note]]:
    """One note for each package, with the file that first imports it."""
    manifests = declared(files, read)
    for manifest in manifests:
        if manifest.error:
            message = f"Its dependencies cannot be read: {manifest.error}."
            yield manifest.file, Note("manifest_invalid", message, "Correct its syntax.")
    seen: set[tuple[str, str]] = set()
    for each in imported(files, read):
        if each.optional or (each.ecosystem, each.package) in seen:
            continue
        seen.add((each.ecosystem, each.package))
        if not any(_provides(manifest, each) for manifest in manifests):
            message = f"'{each.module}' is imported, and no manifest declares it."
            yield each.file, Note("import_undeclared", message, _fix(each), each.line)


def _provides(manifest: Manifest, needed: Import) -> bool:
    if manifest.ecosystem != needed.ecosystem:
        return False
    if manifest.error:  # one finding is enough
        return True
    names = [requirement.name for requirement in manifest.requirements]
    if needed.ecosystem == "node":
        return needed.package in names
    # Loosely, as `google` comes from google-auth and `cv2` from opencv-python-headless.
    wanted = (_bare(needed.module), _bare(needed.package))
    return any(part in _bare(name) for name in names for part in wanted)


def _bare(name: str) -> str:
    return re.sub(r"[-_.]", "", name.lower())


def _fix(needed: Import) -> str:
    if needed.ecosystem == "node":
        return f"Add {needed.package} to the dependencies in package.json."
    return f"Add {needed.package} to requirements.txt, or to the script's `# /// script` block."
