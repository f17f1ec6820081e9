"""Random changes to a random repository are undone, with SIGKILL to the run and to the undo.

UNDO_CASES says how many, and KILL_SEED which.
"""

import os
import random
import shlex
import signal
import subprocess
import sys
import time

import pytest

from tests.durability.killing import SEED, kill
from tests.support.repository import git, repository, state_of
from tests.support.waiting import eventually

CASES = int(os.environ.get("UNDO_CASES", "8"))
NAMES = ["a", "b c", "é", "-d", "e\nf"]
STEPS = [
    "mkdir -p ./$(dirname ./{0}); echo {text} > ./{0}",
    "echo {text} >> ./{0}",
    "rm -rf ./{0}",
    "rm -rf ./{0}; mkdir -p ./{0}/empty",
    "rm -rf ./{0}; ln -s ./{1} ./{0}",
    "rm -rf ./{0}; echo {text} > ./{0}",
    "mv ./{0} ./{1}",
    "chmod {mode} ./{0}",
    "git add -A",
    "git add ./{0}",
    "git commit -am {text}",
    "git stash -u",
    "git stash drop",
    "git switch -c {text}",
    "git reset --hard HEAD~; git clean -fd",
    "git reflog expire --expire=now --all; git gc --prune=now",
]
# The command line, killed at its nth change to a file system.
DIES_AT_A_CHANGE = """
import os, sys
from skillyard.cli.main import main
from skillyard.workspace.undo.restore import Restore
left, run = iter(range(int(sys.argv.pop(1)))), Restore.run
def hook(event, _):
    if event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod", "os.symlink"):
        next(left, None) is None and os.kill(os.getpid(), 9)
Restore.run = lambda self: sys.addaudithook(hook) or run(self)
main()
"""


def path(chance):
    return "/".join(chance.choices(NAMES, k=chance.randint(1, 2)))


def script(chance, steps):
    def step():
        paths = (shlex.quote(path(chance)) for _ in range(2))
        mode, text = chance.choice([700, 750, 755]), f"t{chance.randrange(999)}"
        return chance.choice(STEPS).format(*paths, mode=mode, text=text)

    return "\n".join(step() for _ in range(steps))


def start(rig, folder, line):
    words = ["exec", rig.skill("tool").name, "--skills-dir", rig.skills, "--workspace", folder]
    return subprocess.Popen(rig.command(*words, "--shell", f"{line}; sleep 20"))


@pytest.mark.slow
@pytest.mark.parametrize("case", range(CASES))
def test_random_changes_are_undone(rig, case):
    chance = random.Random(f"{SEED} {case}")
    files = {f"{a}/{b}": a + b for a in NAMES[:3] for b in chance.sample(NAMES, 3)} | {"-d": ""}
    folder = repository("project", files)
    git(folder, "config", "user.name", "Ada")
    git(folder, "config", "user.email", "ada@example.com")
    subprocess.run(["bash", "-c", script(chance, 10)], cwd=folder, capture_output=True)
    before, steps = state_of(folder), f"touch begun\n{script(chance, 20)}"

    with rig.yard() as yard:
        if case % 2:
            with start(rig, folder, f"({steps}) &>/dev/null") as process:
                eventually(lambda: list(folder.glob("begun")) or state_of(folder) != before, 10)
                time.sleep(chance.random() / 10)
                kill(process)
        else:
            yard.exec(rig.skill("tool").name, steps, workspace=folder)
        [run] = yard.runs.list()
        assert state_of(folder) != before
        if case % 4 > 1:
            dying = [sys.executable, "-c", DIES_AT_A_CHANGE, str(chance.randrange(30))]
            done = subprocess.run([*dying, "runs", "undo", run.run_id], capture_output=True)
            assert done.returncode in (0, -signal.SIGKILL), done.stderr
        assert yard.runs.undo(run.run_id).kept == []
        assert state_of(folder) == before
        assert yard.runs.resume(run.run_id).status in ("completed", "failed", "cancelled")
        assert state_of(folder) == before


def test_what_the_user_changes_after_a_kill_is_theirs(rig):
    folder = repository("project", {"a": "a\n", "b": "b\n"})
    with start(rig, folder, "rm a") as process:
        eventually(lambda: not (folder / "a").exists(), 10)
        kill(process)
    time.sleep(1.1)  # The time of its death is known to a second.
    (folder / "b").write_text("mine\n")
    with rig.yard() as yard:
        [run] = yard.runs.list()
        assert yard.runs.diff(run.run_id).count("diff --git") == 1
        undone = yard.runs.undo(run.run_id)
        assert (undone.restored, undone.kept) == (["a"], ["b"])
        assert [each.path for each in yard.runs.result(run.run_id).changes] == ["a"]
