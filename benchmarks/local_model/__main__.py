"""Runs a set of requests: python -m benchmarks.local_model tuning --public DIR [NUMBER...]"""

import argparse
import importlib
import os
import shutil
import tempfile
from pathlib import Path

from benchmarks.local_model.trial import attempt
from skillyard import Skillyard
from skillyard.core.paths import cache_dir
from skillyard.skills.discovery import BUNDLED

PUBLIC = ("pdf", "brand-guidelines", "internal-comms", "theme-factory")


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the local model.")
    parser.add_argument("set", choices=["tuning", "further", "set_aside"])
    parser.add_argument("numbers", nargs="*", type=int, help="only these requests, counted from 1")
    parser.add_argument("--public", type=Path, required=True, help="skills/ of anthropics/skills")
    given = parser.parse_intermixed_args()
    requests = importlib.import_module(f"benchmarks.local_model.{given.set}").REQUESTS
    numbers = given.numbers or range(1, len(requests) + 1)
    models = cache_dir() / "models"
    models.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        (root / "home/cache").mkdir(parents=True)
        (root / "home/cache/models").symlink_to(models)
        skills = shutil.copytree(Path(__file__).with_name("skills"), root / "skills")
        for name in PUBLIC:
            shutil.copytree(given.public / name, skills / name)
        os.environ["SKILLYARD_HOME"] = str(root / "home")
        os.chdir(root)
        with Skillyard("local", skill_dirs=[skills, BUNDLED]) as yard:
            outcomes = [attempt(yard, requests[n - 1], root / str(n)) for n in numbers]
    right = sum(not faults for faults, _ in outcomes)
    invented = sum(bool(found) for _, found in outcomes)
    print(
        f"{right} of {len(outcomes)} right; {invented} with a figure or file that was never shown"
    )


if __name__ == "__main__":
    main()
