"""`skillyard check`: finds the skills at some paths, and puts each through every check."""

import os
import posixpath
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.limits import Limits
from skillyard.core.needs import Need
from skillyard.core.text import well_formed
from skillyard.skills.authoring import specification
from skillyard.skills.authoring.invisible import invisible_characters
from skillyard.skills.authoring.links import missing_files
from skillyard.skills.case_files import case_files
from skillyard.skills.discovery import SkillProblem, discover, read_skill_file, skill_file
from skillyard.skills.front_matter import Note
from skillyard.skills.needs import Read, analyse, text_of
from skillyard.skills.needs.known import top_module
from skillyard.skills.needs.matching import Matcher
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
    """Check the skills at these paths. With `strict`, a breach of the specification is an error."""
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
        walk = discover([path])
        files = walk.files
        problems += walk.problems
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
    yield from _named_case_files(contents)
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


def _named_case_files(contents: dict[str, bytes]) -> Iterator[tuple[str, Note]]:
    """Note each file that the instructions name, and that a run will not find."""
    main = skill_file(contents) or ""
    text = text_of(contents[main])
    for path in sorted(case_files(contents, contents.__getitem__)):
        if path in text:
            message = f"{path} is among the skill's cases, so no run can read it."
            line = text.count("\n", 0, text.index(path)) + 1
            yield main, Note("file_hidden", message, "If the skill needs it, move it.", line)


def _is_utf8(data: bytes) -> bool:
    """Whether it is strictly UTF-8 text. A PDF can lack zero bytes and still be binary."""
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return b"\0" not in data


def _undeclared_imports(files: Collection[str], read: Read) -> Iterator[tuple[str, Note]]:
    """Note each package that no manifest declares, with the file that first imports it."""
    analysis = analyse(files, read)
    broken = [manifest for manifest in analysis.manifests if manifest.error]
    for manifest in broken:
        message = f"Its dependencies cannot be read: {manifest.error}."
        yield manifest.file, Note("manifest_invalid", message, "Correct its syntax.")
    # An unreadable manifest may declare anything of its kind, and has a finding already.
    unsure = {"npm" if manifest.file.endswith(".json") else "python" for manifest in broken}
    matcher = Matcher(need for manifest in analysis.manifests for need in manifest.needs)
    seen: set[tuple[str, str]] = set()
    for file in analysis.scripts:
        for each in analysis.outside_imports(file):
            need = matcher.for_import(each, file)
            is_settled = need.basis == "declared" or each.optional or each.kind in unsure
            if not is_settled and (need.kind, need.value) not in seen:
                seen.add((need.kind, need.value))
                module = top_module(each.kind, each.module)
                message = f"'{module}' is imported, and no manifest declares it."
                yield file, Note("import_undeclared", message, _fix(need), each.line)


def _fix(need: Need) -> str:
    if need.kind == "npm":
        return f"Add {need.value} to the dependencies in package.json."
    return f"Add {need.value} to requirements.txt, or to the script's `# /// script` block."


def _finding(file: str, note: Note, severity: Severity = "warning") -> Finding:
    message, fix = well_formed(note.message), well_formed(note.fix)
    return Finding(well_formed(file), note.line, severity, note.code, message, fix)
