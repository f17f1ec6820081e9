"""A sandbox that stays open: what its commands share, and what they still cannot reach."""

import asyncio
import os
import subprocess
import sys
from contextlib import aclosing, asynccontextmanager

import pytest

from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits
from skillyard.sandbox.policy import Live, Moved
from skillyard.sandbox.pool import Sandboxes
from skillyard.sandbox.supervisor.descendants import children, name_of
from tests.support.boxes import is_locked, printed, wait_until

SERVE = """exec python3 -Suc '
import socket
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1])
while True: server.accept()[0].sendall(b"hello\\n")'"""
LOOK_AROUND = "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/[0-9]*/mem; true"


class Session:
    def __init__(self, box):
        self.box, self.sandboxes = box, Sandboxes(box.sandbox)

    async def bash(self, line, live=None, **changes):
        return await self.sandboxes.run(["bash", "-c", line], self.box.policy(**changes), live)

    @asynccontextmanager
    async def meanwhile(self, line, **changes):
        """Gives the first thing that it prints, and leaves it running."""
        output, stop = asyncio.Queue(), asyncio.Event()
        live = Live(on_output=lambda _, data: output.put(data), stop=stop)
        task = asyncio.create_task(self.bash(line, live, **changes))
        yield (await asyncio.wait_for(output.get(), 20)).decode().strip()
        assert not task.done()
        stop.set()
        assert (await task).exit_code == 137

    def with_secret(self, value):
        environment = {**self.box.policy().environment, "TOKEN": value}
        return {"environment": environment, "secrets": ("TOKEN",)}


def in_session(test):
    def run(box):
        async def main():
            async with aclosing((session := Session(box)).sandboxes):
                await test(session, box)

        asyncio.run(main())

    return run


@in_session
async def test_a_server_answers_the_next_command_unless_it_has_other_rights(session, box):
    if not box.has_namespaces:
        assert "no namespaces" in (await session.bash(SERVE)).hint
        return
    async with session.meanwhile(SERVE) as port:
        ask = f"head -1 < /dev/tcp/127.0.0.1/{port}"
        assert printed(await session.bash(ask)) == "hello"
        mounted = {"writable": (box.work, box.outside)}
        for other in (session.with_secret("x"), {"hosts": ("skills.test",)}, mounted):
            assert b"refused" in (await session.bash(ask, **other)).stderr.head
        assert printed(await session.bash(ask)) == "hello"


@in_session
async def test_no_command_finds_the_secret_of_an_earlier_or_a_running_one(session, box):
    secret = session.with_secret("hunter2")
    assert b"hunter2" in (await session.bash(LOOK_AROUND, **secret)).stdout.head
    assert b"hunter2" not in (await session.bash(LOOK_AROUND)).stdout.head
    async with session.meanwhile("echo on; sleep 50", **secret):
        assert b"hunter2" not in (await session.bash(LOOK_AROUND)).stdout.head


@in_session
async def test_a_command_cannot_reach_the_server_that_forks_it(session, box):
    probe = """
        server=$(cut -d' ' -f4 /proc/$PPID/stat); echo $server
        for part in mem environ fd/0 root/; do : < /proc/$server/$part && echo reached; done
        kill -STOP $server; kill -KILL $server; true
    """
    if "signals" not in box.sandbox.enforcement(box.policy()).applied:
        pytest.skip("This kernel's Landlock does not confine signals.")
    async with session.meanwhile("echo on; sleep 50"):
        first, second = [printed(await session.bash(probe)) for _ in range(2)]
    assert first.isdigit() and first == second


@in_session
async def test_a_new_part_of_a_cache_is_given_in_the_same_sandbox_and_to_one_command(session, box):
    def given(*parts):
        return {"readable": (*box.policy().readable, *parts), "caches": (box.outside,)}

    async with session.meanwhile("echo $PPID; sleep 50", **given()) as supervisor:
        (part := box.outside / "part").mkdir()
        (part / "file").write_text("new")
        probe = f'cat "$OUTSIDE/part/file" "$OUTSIDE/canary"; ls /proc/{supervisor}/stat >&2'
        assert printed(await session.bash(probe, **given(part))) == "new"
        assert printed(await session.bash(probe, **given())) == ""


@in_session
async def test_a_supervisor_runs_the_next_command_and_passes_nothing_on(session, box):
    state = 'echo $PPID; echo "${FIRST-unset}"; ulimit -n; ls /proc/self/fd; cat'
    fresh = printed(await session.bash(state))
    first = {"environment": {**box.policy().environment, "FIRST": "1"}}
    few_files = Limits(open_files=50)
    assert (await session.bash("sleep 50", **first, limits=few_files, timeout_s=0.01)).limit
    assert printed(await session.bash(state, Live(stop=asyncio.Event()))) == fresh
    assert printed(await session.bash(state)) == fresh


@in_session
async def test_a_folder_can_be_read_only_for_one_command(session, box):
    both = {"writable": (box.work, box.outside)}
    probe = 'echo x >> "$OUTSIDE/canary"; touch mine && cat "$OUTSIDE/canary"'
    assert printed(await session.bash(probe, **both, read_only=(box.outside,))) == "secret"
    assert printed(await session.bash(probe, **both)) == "secret\nx"


@in_session
async def test_a_folder_that_was_made_anew_is_the_one_that_is_given(session, box):
    printed(await session.bash("true"))
    box.work.rename(box.root / "old")
    box.work.mkdir()
    printed(await session.bash("touch new"))
    assert os.listdir(box.work) == ["new"]


@in_session
async def test_a_folder_is_moved_only_with_namespaces(session, box):
    moved = (Moved(box.outside, box.root.parents[-1] / "data/in"),)
    if box.has_namespaces:
        outcome = await session.bash("touch /data/in/new; cat /data/in/*", moved=moved)
        assert printed(outcome) == "secret" and os.listdir(box.outside) == ["canary"]
    else:
        with pytest.raises(SkillyardError, match="has no namespaces"):
            await session.bash("true", moved=moved)


@in_session
async def test_input_goes_in_and_output_comes_as_it_is_printed(session, box):
    theirs, ours = os.pipe()

    async def answer(stream, data):
        heard.append((stream, data))
        os.write(ours, b"\xff\n")

    heard = []
    line = 'echo who >&2; read -r name; printf %s "$name"'
    assert (await session.bash(line, Live(theirs, answer))).stdout.head == b"\xff"
    assert heard == [("stderr", b"who\n"), ("stdout", b"\xff")]
    os.close(theirs)
    os.close(ours)


def test_killing_skillyard_ends_every_command_of_every_sandbox(any_box):
    host = """if True:
        import asyncio, pathlib, sys
        from skillyard.sandbox.pool import Sandboxes
        from tests.support.boxes import Box
        box = Box(sys.argv[1], pathlib.Path(sys.argv[2]))
        line = "exec 9> lock; flock -s 9; setsid sleep 50 & touch ready$0; wait"
        async def main(sandboxes):
            policies = [box.policy(), box.policy(), box.policy(writable=(box.work, box.outside))]
            await asyncio.gather(
                *(sandboxes.run(["bash", "-c", line, str(n)], p) for n, p in enumerate(policies))
            )
        asyncio.run(main(Sandboxes(box.sandbox)))
    """
    with subprocess.Popen([sys.executable, "-c", host, any_box.name, any_box.root]) as skillyard:
        wait_until(lambda: len(list(any_box.work.glob("ready*"))) == 3)
        started = descendants_of(skillyard.pid)
        skillyard.kill()
    wait_until(lambda: not any(map(name_of, started)))
    assert len(started) > 9 and not is_locked(any_box.work / "lock")


def descendants_of(pid):
    return [each for child in children(pid) for each in (child, *descendants_of(child))]
