"""However a command ends, nothing that it started is left."""

import asyncio
import subprocess
import sys
import threading

import pytest

from tests.support.boxes import is_locked, printed, wait_until

# Three that hold the lock and the output pipes: a plain child, one in a session of its own that
# ignores signals, and an orphan. They end by themselves, should a test fail.
LINGER = """
    exec 9> lock; flock 9
    sleep 50 &
    (trap '' TERM HUP INT; exec setsid sleep 50) &
    (setsid sh -c 'sleep 50 & touch ready' &)
    until [ -e ready ]; do sleep 0.01; done
"""


def test_the_lingering_processes_do_linger_without_a_supervisor(tmp_path):
    line = LINGER.replace("sleep 50", "cat <&8")  # Until we close their input.
    with subprocess.Popen(
        ["bash", "-c", f"exec 8<&0; {line}"], cwd=tmp_path, stdin=subprocess.PIPE
    ) as shell:
        shell.wait()
        assert is_locked(tmp_path / "lock")


def test_leftovers_are_ended_and_named_after_success(any_box):
    outcome = any_box.bash(f"{LINGER} echo done")
    assert (printed(outcome), outcome.limit, outcome.ended) == ("done", None, ("sleep",) * 3)
    assert not is_locked(any_box.work / "lock")


def test_a_time_out_ends_everything_and_keeps_the_output(any_box):
    outcome = any_box.bash(f"{LINGER} echo so far; wait", timeout_s=1)
    assert (outcome.exit_code, outcome.limit) == (137, "command_seconds")
    assert outcome.stdout.head == b"so far\n"
    assert not is_locked(any_box.work / "lock")


@pytest.mark.parametrize("times", [1, 2])
def test_cancelling_ends_everything_before_it_returns(any_box, times):
    async def cancel():
        argv = ["bash", "-c", f"{LINGER} wait"]
        task = asyncio.create_task(any_box.sandbox.run(argv, any_box.policy()))
        await asyncio.to_thread(wait_until, (any_box.work / "ready").exists)
        assert is_locked(any_box.work / "lock")
        for _ in range(times):
            task.cancel()
            await asyncio.sleep(0)
        with pytest.raises(asyncio.CancelledError):
            await task
        assert not is_locked(any_box.work / "lock")

    asyncio.run(cancel())


def test_killing_skillyard_ends_everything_even_if_it_had_forked(any_box):
    host = """if True:
        import os, pathlib, sys, threading
        from tests.support.boxes import Box, wait_until
        box = Box(sys.argv[1], pathlib.Path(sys.argv[2]))
        threading.Thread(target=box.bash, args=[sys.argv[3]]).start()
        wait_until((box.work / "ready").exists)
        if os.fork():
            print("forked", flush=True)
        sys.stdin.read()
        os._exit(0)
    """
    argv = [sys.executable, "-c", host, any_box.name, any_box.root, f"{LINGER} wait"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as skillyard:
        assert skillyard.stdout.readline() == b"forked\n"
        assert is_locked(any_box.work / "lock")
        skillyard.kill()
        wait_until(lambda: not is_locked(any_box.work / "lock"))
    printed(any_box.run("true"))  # The next command clears the killed one's link away.


@pytest.mark.parametrize("hop", ["pass", "os.setsid()"])
def test_a_process_that_keeps_changing_its_pid_is_ended(any_box, hop):
    any_box.python(f"""
        import fcntl, os, time
        lock = open("lock", "w")
        fcntl.flock(lock, fcntl.LOCK_EX)
        end = time.monotonic() + 10
        while time.monotonic() < end:
            if os.fork():
                os._exit(0)
            {hop}
        open("outlived", "w")
    """)
    assert not is_locked(any_box.work / "lock")
    assert not (any_box.work / "outlived").exists()


def test_cannot_kill_its_supervisor(box):
    if "signals" not in box.sandbox.enforcement(box.policy()).applied:
        pytest.skip("This kernel's Landlock does not confine signals.")
    assert printed(box.bash("kill -STOP $PPID; kill -KILL $PPID; echo on")) == "on"


def test_signalling_its_own_group_spares_the_supervisor(any_box):
    assert any_box.bash("kill -TERM $PPID; kill -KILL 0").exit_code == 137


def test_commands_at_once_on_many_threads_end_only_their_own(any_box):
    async def several(thread):
        lines = [f"sleep 50 & sleep 0.{n}; echo {thread}{n}" for n in range(4)]
        runs = (any_box.sandbox.run(["sh", "-c", line], any_box.policy()) for line in lines)
        results.extend(await asyncio.gather(*runs))

    results = []
    threads = [threading.Thread(target=asyncio.run, args=[several(name)]) for name in "ab"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(map(printed, results)) == ["a0", "a1", "a2", "a3", "b0", "b1", "b2", "b3"]
    assert {outcome.ended for outcome in results} == {("sleep",)}
