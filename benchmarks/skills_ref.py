"""Measures how often `check --strict` and the `skills-ref` validator give the same verdict.

    python benchmarks/skills_ref.py CORPUS [--python PYTHON]

CORPUS is a folder of skills. PYTHON is an interpreter that has `skills-ref` installed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from skillyard.core.limits import Limits
from skillyard.skills.authoring.check import check
from skillyard.skills.discovery import discover

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.skills.authoring.edge_cases import CASES

REFERENCE = """
import json, pathlib, sys
from skills_ref import validate

def errors(folder):
    try:
        return validate(pathlib.Path(folder))
    except Exception as error:  # its command fails on these too
        return [repr(error)]

json.dump([errors(folder) for folder in json.load(sys.stdin)], sys.stdout)
"""


def compare(title: str, folders: dict[str, Path], python: str) -> None:
    paths = [str(folder) for folder in folders.values()]
    done = subprocess.run(
        [python, "-c", REFERENCE], input=json.dumps(paths), capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{done.stderr}Give --python an interpreter that has skills-ref installed.")
    passed = failed = 0
    for label, path, theirs in zip(folders, paths, json.loads(done.stdout), strict=True):
        findings = check([path], Limits(), strict=True).findings
        ours = [finding.code for finding in findings if finding.severity == "error"]
        passed += not ours and not theirs
        failed += bool(ours and theirs)
        if bool(ours) != bool(theirs):
            who, why = ("check", ours[0]) if ours else ("skills-ref", theirs[0].split("\n")[0])
            print(f"  {label}: only {who} fails it: {why}")
    print(f"{title}: {passed + failed} of {len(paths)} agree ({passed} pass, {failed} fail)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--python", default=sys.executable)
    given = parser.parse_args()
    skills = {file: Path(file).parent for file in discover([given.corpus]).files}
    if not skills:
        parser.error(f"There is no SKILL.md under {given.corpus}. Give a folder of skills.")
    compare("corpus", skills, given.python)
    with tempfile.TemporaryDirectory() as scratch:
        cases = {label: case.write(Path(scratch, label)) for label, case in CASES.items()}
        compare("edge cases", cases, given.python)


if __name__ == "__main__":
    main()
