import errno
import itertools
import multiprocessing
import os
import signal
from pathlib import Path

import pytest

from skillyard.skills.discovery import discover
from tests.skills.install.origins import contents, locked
from tests.support.rig import write_skill

fork = multiprocessing.get_context("fork")


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def run_out_of_space():
    raise OSError(errno.ENOSPC, "No space left on device")


def finishes(action, fault, step):
    """Runs `action` in a child process, with `fault` before its `step`th change to the disk."""

    def child():
        steps = itertools.count()

        def faulty(real):
            def call(*args, **kwargs):
                if next(steps) == step:
                    fault()
                return real(*args, **kwargs)

            return call

        for name in ("mkdir", "open", "rename", "unlink", "rmdir"):
            setattr(os, name, faulty(getattr(os, name)))
        action()
        os._exit(int(next(steps) > step))

    process = fork.Process(target=child)
    process.start()
    process.join()
    return process.exitcode == 0


@pytest.mark.slow
@pytest.mark.parametrize("fault", [die, run_out_of_space])
@pytest.mark.parametrize("command", ["add", "remove"])
def test_a_fault_at_any_step_leaves_one_whole_state(command, fault, installer, project, tmp_path):
    first = write_skill(tmp_path / "v1", "pdf", "One.", {"old.txt": "old"})
    write_skill(tmp_path / "v2", "pdf", "Two.", {"new.txt": "new"})
    write_skill(tmp_path / "v2", "csv")
    argument = {"add": tmp_path / "v2", "remove": "pdf"}[command]

    def action():
        getattr(installer, command)(argument)

    def reset():
        for name in locked():
            installer.remove(name)
        installer.add(first)

    installer.add(first)
    old = contents(project)
    action()
    new = contents(project)
    outcomes = []
    for step in itertools.count():
        reset()
        if finishes(action, fault, step):
            break
        found = {Path(file).parent.parent for file in discover([str(project)]).files}
        assert found <= {project / ".agents/skills"}
        is_made = Path("skillyard.lock").read_bytes() == new["skillyard.lock"]
        if fault is die or is_made:
            assert {change.action for change in installer.sync().skills} <= {"unchanged"}
        assert contents(project) == (new if is_made else old)
        outcomes.append(is_made)
    assert set(outcomes) == {False, True}


def test_installs_at_once_all_reach_the_lock(installer, tmp_path):
    names = [f"skill-{number}" for number in range(6)]
    together = fork.Barrier(len(names))

    def add(name):
        source = write_skill(tmp_path, name)
        installer.add(source, confirm=lambda _: together.wait(60) >= 0)

    processes = [fork.Process(target=add, args=(name,)) for name in names]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert list(locked()) == names
