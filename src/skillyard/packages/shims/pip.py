"""The shim for `pip` and `uv pip`."""

import os
import platform
import re
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from . import exit_missing, exit_not_a_name, exit_unsupported, split

VALUED = (
    *("-r", "--requirement", "--requirements", "-e", "--editable", "-c", "--constraint"),
    *("-i", "--index-url", "--extra-index-url", "--index", "--default-index", "--trusted-host"),
    *("-f", "--find-links", "-t", "--target", "--prefix", "-p", "--python", "--cache-dir"),
    *("--only-binary", "--no-binary", "--timeout", "--retries", "--progress-bar", "--format"),
    *("--upgrade-strategy", "--root-user-action", "--proxy"),
)
_VERSION = os.environ.get("SKILLYARD_PYTHON") or platform.python_version()
_MARKERS = {"python_full_version": _VERSION, "python_version": _VERSION.rpartition(".")[0]}


def main(arguments: list[str]) -> None:
    words = split(arguments, VALUED)
    match words.operands:
        case ["install", *names]:
            files = words.values("-r", "--requirement", "--requirements")
            listed = [line for file in files for line in lines_of(Path(file))]
            require([*names, *words.values("-e", "--editable"), *listed])
            if not words.values("-q", "--quiet"):
                print("Requirements already satisfied.")
        case ["list" | "freeze" as command]:
            between = " " if command == "list" else "=="
            for name in sorted({each.name for each in metadata.distributions()}, key=str.lower):
                print(f"{name}{between}{metadata.version(name)}")
        case ["show", *names]:
            require(names)
            for found in map(metadata.distribution, names):
                print(f"Name: {found.name}\nVersion: {found.version}")
        case []:
            print(f"pip (Skillyard's stand-in, python {_VERSION})")
        case [command, *_]:
            exit_unsupported(f"pip {command}")


def require(texts: Iterable[str]) -> None:
    """End the program unless each requirement is met."""
    missing = []
    for text in texts:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            exit_not_a_name(text)
        if requirement.url:
            exit_not_a_name(text)
        # Instructions often begin by upgrading pip, which has no bearing here.
        if requirement.name != "pip" and not _is_met(requirement):
            missing.append(text)
    if missing:
        exit_missing(missing)


def lines_of(file: Path, outer: tuple[Path, ...] = ()) -> Iterator[str]:
    """Yield the requirements of a file, and of the files that it includes."""
    for line in file.read_text("utf-8-sig").replace("\\\n", " ").splitlines():
        text = re.split(r"(?:^|\s)#|\s--", line.strip())[0].strip()
        words = split(text.split(), VALUED) if text.startswith("-") else None
        if words:
            yield from words.values("-e", "--editable")
            for name in words.values("-r", "--requirement"):
                if (inner := (file.parent / name).resolve()) not in outer:
                    yield from lines_of(inner, (*outer, inner))
        elif text:
            yield text


def _is_met(requirement: Requirement, extra: str = "", outer: tuple[str, ...] = ()) -> bool:
    if requirement.marker and not requirement.marker.evaluate(_MARKERS | {"extra": extra}):
        return True
    try:
        found = metadata.distribution(requirement.name)
    except metadata.PackageNotFoundError:
        return False
    extras = () if str(requirement) in outer else requirement.extras
    return requirement.specifier.contains(found.version, prereleases=True) and all(
        _is_met(Requirement(needed), name, (*outer, str(requirement)))
        for name in extras
        for needed in found.requires or ()
    )
