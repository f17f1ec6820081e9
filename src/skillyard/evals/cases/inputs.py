"""Finds a case's input files, and keeps them inside the skill or the cases' own folder."""

import os
from pathlib import Path, PurePosixPath
from typing import Any

from skillyard.core.fs.tree import DOTENV_REASON, files_of, is_dotenv, links_out_of
from skillyard.core.json_text import Place
from skillyard.core.limits import Limits
from skillyard.evals.cases.source import Source, each
from skillyard.skills.case_files import CASE_FOLDERS

FROM_RUNS = "runs"
"""The folder, beside a case file, that has a folder of inputs for each case made from a run."""

_NVIDIA_FIELDS = ("question", "ground_truth", "expected_skill")
_NVIDIA_INPUTS = "/workspace/input/"
_MOVE_IT = "Put it in evals/files/, and give its path from the skill's folder."


def home_of(cases: Path) -> Path:
    """Return the folder that paths start from, for the case files in the folder `cases`."""
    return cases.parent if cases.name.lower() in CASE_FOLDERS else cases


class Inputs:
    """Finds the input files for the cases of one case file."""

    def __init__(self, source: Source, skill: Path, limits: Limits, dry_run: bool) -> None:
        self._source, self._limits, self._dry_run = source, limits, dry_run
        here = source.path.parent.resolve()
        self._skill, self._shared = skill.resolve(), here / "files"
        # A file given by --cases may belong to another copy of the skill.
        self._roots = (home_of(here), self._skill)
        self._bases = (self._roots[0], here, self._shared, self._skill)

    def of(self, entry: dict[str, Any], place: Place, prompt: str) -> dict[str, str]:
        """Return a case's inputs by name. In NVIDIA's format, to list none means all `files/`."""
        key = next((key for key in ("files", "input_files") if key in entry), None)
        is_nvidia = _NVIDIA_INPUTS in prompt or entry.keys() & _NVIDIA_FIELDS
        shared = [str(self._shared)] if is_nvidia and self._shared.is_dir() else []
        found: dict[str, str] = {}
        for given, at in each(entry[key], (*place, key)) if key else each(shared, place):
            for name, path in self._files(given, at, prompt).items():
                if found.setdefault(name, str(path)) != str(path):
                    raise self._source.error(at, f"two inputs are named '{name}'.", "Rename one.")
        if found and _NVIDIA_INPUTS in prompt:
            self._source.warn(place, f"the prompt says {_NVIDIA_INPUTS}; its files are in input/.")
        what = f"The input of a case in {self._source.path}"
        if len(found) > self._limits.input_files:
            raise self._limits.exceeded("input_files", what)
        if sum(map(os.path.getsize, found.values())) > self._limits.input_bytes:
            raise self._limits.exceeded("input_bytes", what)
        return found

    def _files(self, given: Any, place: Place, prompt: str) -> dict[str, Path]:
        if isinstance(given, dict) and given.keys() - {"description"} == {"path"}:
            given = given["path"]
        if not isinstance(given, str) or not given.isprintable():
            return self._missing(place, "an input is not given as a path.")
        written = PurePosixPath(given.replace("\\", "/"))
        path = self._locate(written)
        real = Path(os.path.realpath(path))
        if not any(map(real.is_relative_to, self._roots)) or ".git" in written.parts:
            raise self._source.error(place, f"the input '{given}' leaves the skill.", _MOVE_IT)
        if not (os.path.isfile(real) or os.path.isdir(real)):
            return self._missing(place, f"the input '{given}' does not exist.")
        if real == self._skill / "SKILL.md":
            self._source.warn(place, "SKILL.md is an input, so both arms can read the skill.")
        name = self._name(written, path, prompt)
        if real.is_file():
            if is_dotenv(path.name) or is_dotenv(real.name):
                return self._missing(place, f"'{given}' is left out: {DOTENV_REASON}.")
            return {str(name): real}
        if links := links_out_of(real):
            problem = f"'{links[0]}', in the input '{given}', is a link that leaves it."
            raise self._source.error(place, problem, "Replace it with a copy.")
        left_out: list[str] = []
        files = {str(name / inner): file for inner, file in files_of(real, left_out)}
        for note in left_out:
            self._source.warn(place, note)
        return files

    def _locate(self, written: PurePosixPath) -> Path:
        """Try each folder that people write paths from. A repository's root is one of them."""
        paths = [base / written for base in self._bases]
        if self._skill.name in written.parts and not written.is_absolute():
            paths.append(
                Path(self._skill, *written.parts[written.parts.index(self._skill.name) + 1 :])
            )
        return Path(os.path.normpath(next(filter(os.path.lexists, paths), paths[0])))

    def _name(self, written: PurePosixPath, path: Path, prompt: str) -> PurePosixPath:
        """Name an input as the prompt does, or else by its path in `files/`."""
        folders = (self._shared, self._shared.parent, *self._roots, path.parent)
        short = PurePosixPath(path.relative_to(next(filter(path.is_relative_to, folders))))
        if short.parts[:1] == (FROM_RUNS,):
            short = PurePosixPath(*short.parts[2:] or short.parts)
        is_plain = not written.is_absolute() and ".." not in written.parts
        if is_plain and str(written) in prompt:
            return written
        return "input" / short if _NVIDIA_INPUTS in prompt else short

    def _missing(self, place: Place, problem: str) -> dict[str, Path]:
        if not self._dry_run:
            raise self._source.error(place, problem, _MOVE_IT)
        self._source.warn(place, f"{problem} A real run will refuse this. {_MOVE_IT}")
        return {}
