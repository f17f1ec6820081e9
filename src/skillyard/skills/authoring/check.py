"""`skillyard check`: finds the skills at some paths, and puts each through every check."""

import os
import posixpath
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.limits import Limits
from skillyard.core.text import well_formed
from skillyard.skills.authoring import specification
from skillyard.skills.authoring.invisible import invisible_characters
from skillyard.skills.authoring.links import missing_files
from skillyard.skills.discovery import SkillProblem, discover, read_skill_file, skill_file
from skillyard.skills.front_matter import Note
from skillyard.skills.requirements import Import, Read, declared, imported, text_of
from skillyard.skills.skill import read_skill
from skillyard.skills.snapshot import contents_of

_FIX_PATH = "Make it readable, or remove it."
Severity = Literal["error", "warning"]


class Finding(msgspec.Struct, frozen=True, order=True):
    file: str
    line: int
    severity: Severity
    code: str
    message: str
    fix: str


class CheckReport(msgspec.Struct, frozen=True):
    skills: list[str]
    """The folders that were checked."""
    errors: int
    warnings: int
    findings: list[Finding]


def check(paths: Sequence[str], limits: Limits, *, strict: bool) -> CheckReport:
    problems: list[SkillProblem] = []
    files = list(dict.fromkeys(file for path in paths for file in _skill_files(path, problems)))
    found = {_finding(p.path, Note(p.code, p.message, _FIX_PATH), "error") for p in problems}
    for file in files:
        try:
            found.update(_check_skill(Path(file), limits, strict))
        except SkillyardError as error:
            note = Note(error.code, error.message, error.fix or _FIX_PATH)
            found.add(_finding(file, note, "error"))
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
    for note in specification.violations(skill, data, main.name, folder.name):
        yield _finding(str(main), note, "error" if strict else "warning")
    for note in specification.advice(skill, main.name):
        yield _finding(str(main), note)
    left_out: list[str] = []
    contents = contents_of(folder, limits, left_out)
    for reason in left_out:
        note = Note("file_left_out", reason, "Put a plain file there, or remove it.")
        yield _finding(str(main), note)
    for file, note in _check_files(folder, skill.name, contents):
        yield _finding(str(folder / file), note)


def _check_files(folder: Path, name: str, contents: dict[str, bytes]) -> Iterator[tuple[str, Note]]:
    # A skill inside this one has links and manifests of its own.
    inner = tuple(posixpath.dirname(f) + "/" for f in contents if f.lower().endswith("/skill.md"))
    own = [file for file in contents if not file.startswith(inner)]
    yield from _undeclared_imports(own, contents.__getitem__)
    for file, data in contents.items():
        is_markdown = file.lower().endswith(".md")
        if not (is_markdown or _is_utf8(data)):
            continue
        text = text_of(data)
        yield from ((file, note) for note in invisible_characters(text))
        # A template's links only have to work where the template is used.
        is_template = file.startswith("assets/") or "template" in file.lower()
        if is_markdown and not (is_template or file.startswith(inner)):
            yield from ((file, note) for note in missing_files(file, text, folder, name, contents))


def _is_utf8(data: bytes) -> bool:
    """Whether it is strictly UTF-8 text. A PDF can lack zero bytes and still be binary."""
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return b"\0" not in data


def _undeclared_imports(files: Collection[str], read: Read) -> Iterator[tuple[str, Note]]:
    """Note each package that no manifest declares, with the file that first imports it."""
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
        own = [manifest for manifest in manifests if manifest.ecosystem == each.ecosystem]
        names = [requirement.name for manifest in own for requirement in manifest.requirements]
        # An unreadable manifest may declare it, and has a finding already.
        if not (each.is_among(names) or any(manifest.error for manifest in own)):
            message = f"'{each.module}' is imported, and no manifest declares it."
            yield each.file, Note("import_undeclared", message, _fix(each), each.line)


def _fix(needed: Import) -> str:
    if needed.ecosystem == "node":
        return f"Add {needed.package} to the dependencies in package.json."
    return f"Add {needed.package} to requirements.txt, or to the script's `# /// script` block."


def _finding(file: str, note: Note, severity: Severity = "warning") -> Finding:
    message, fix = well_formed(note.message), well_formed(note.fix)
    return Finding(well_formed(file), note.line, severity, note.code, message, fix)
