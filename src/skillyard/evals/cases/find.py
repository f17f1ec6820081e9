"""Finds a skill's case files, and reads them into one set."""

from pathlib import Path

from msgspec.structs import replace

from skillyard.core.cases import Case, CaseSet
from skillyard.core.errors import bad_input
from skillyard.core.fs.tree import is_litter
from skillyard.core.limits import Limits
from skillyard.evals.cases.forms import holds_cases, read_file
from skillyard.evals.cases.inputs import Inputs
from skillyard.evals.cases.source import SUFFIXES, Source
from skillyard.skills.case_files import CASE_FOLDERS, without_cases
from skillyard.skills.snapshot import hash_files, sha256_of


def read_cases(
    folder: Path, name: str, limits: Limits, path: Path | None = None, *, dry_run: bool = False
) -> CaseSet:
    """Read the cases of the skill in `folder`, or those at `path`, a file or a folder.

    A missing input file is refused, except in a `dry_run`, which warns of each one.
    """
    root = path or folder
    cases: dict[str, Case] = {}
    warnings: list[str] = []
    try:
        is_file = not root.is_dir()
        for file in [root] if is_file else _search(root, path is not None, warnings):
            source = Source(file, limits)
            if is_file or file.stem == "evals" or holds_cases(source.data):
                for case in read_file(source, name, Inputs(source, folder, limits, dry_run)):
                    _add(cases, case, file)
                _refuse_if_shown_to_runs(source, folder, limits)
            else:
                source.warn((), "no case with a prompt is in this file, so it is ignored.")
            warnings += source.warnings
    except OSError as error:
        message = f"{error.filename} cannot be read: {error.strerror}."
        raise bad_input("unreadable", message, "Check the path, and its rights.") from None
    if not cases:
        message = " ".join([f"There are no cases in {root}.", *warnings])
        fix = f"Write evals/evals.json, or draft it with `skillyard eval init {name}`."
        raise bad_input("cases_missing", message, fix)
    return CaseSet(tuple(cases.values()), tuple(warnings))


def _search(root: Path, is_given: bool, warnings: list[str]) -> list[Path]:
    """List the case files in the usual places under `root`, with `evals.*` first."""
    folders = [each for each in sorted(root.iterdir()) if each.name.lower() in CASE_FOLDERS]
    folders = list(filter(Path.is_dir, folders))
    if is_given and not (root / "SKILL.md").exists():
        folders.insert(0, root)
    paths = [each for folder in folders for each in sorted(folder.iterdir())]
    files = [each for each in paths if each.suffix.lower() in SUFFIXES and not is_litter(each.name)]
    for file in files:
        if not file.resolve().is_relative_to(root.resolve()):
            fix = "Replace it with a copy, or name its target with --cases."
            raise bad_input("cases_invalid", f"{file} is a link that leaves {root}.", fix)
    if theirs := [p for p in paths if (p / "prompt.md").exists() or (p / "case.yaml").exists()]:
        warnings.append(f"{theirs[0]}: cases for `claude plugin eval` are not supported.")
    for each in paths:
        if each.stem in ("environment", "harbor", "grader"):
            warnings.append(f"{each}: custom environments and graders are not supported.")
    return sorted(filter(Path.is_file, files), key=lambda file: file.stem != "evals")


def _refuse_if_shown_to_runs(source: Source, skill: Path, limits: Limits) -> None:
    """Refuse a case file that only the arm with the skill could read: it holds the answers."""
    files = hash_files(skill, limits, []).files
    shown = without_cases(files, lambda path: (skill / path).read_bytes())
    sha256 = sha256_of(source.path.read_bytes())
    if path := next((path for path in shown if shown[path] == sha256), None):
        problem = f"a run with the skill could read the answers, in its file {path}."
        raise source.error((), problem, "Move that to evals/evals.json, or out of the skill.")


def _add(cases: dict[str, Case], case: Case, file: Path) -> None:
    """Count a case once if two files hold it. If they only share an id, add the file's name."""
    while cases.setdefault(case.id, case) != case:
        case = replace(case, id=f"{file.stem}-{case.id}")
