"""A hundred runs on three workers, while everything that can fail does."""

import os
import signal
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from skillyard.core.events import RunResumed, Settled, facts_of
from tests.cluster.test_dispatch import files_of, has_closed
from tests.cluster.test_leases import sql
from tests.support.model_server import say
from tests.support.rig import bash, load
from tests.support.waiting import eventually

pytestmark = pytest.mark.cluster

RUNS, LEASE_S = 100, 4
# Its first act is outside the cluster, so the count does not rest on what is being tested.
STEP = """
curl -sf --noproxy '' "$1" && sleep 0.3 && { cat "$2"; echo "$3"; } >"$3"
"""


@pytest.fixture
def tally():
    """Counts the requests for each path."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append(self.path[1:])
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.host = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def model(tally):
    """Makes N.a from the input, and N.b from that. After a doubt it gives a new command."""

    def reply(request):
        messages = request["messages"]
        number = [m for m in messages if m["role"] == "user"][-1]["content"].split("#")[1]
        results = [m["content"] for m in messages if m["role"] == "tool"]
        done = sum(text.endswith("[exit code 0]") for text in results)
        if not results or done == 2:
            return say("Done.") if results else load("step")
        source, target = [("in.txt", f"{number}.a"), (f"{number}.a", f"{number}.b")][done]
        return bash(f"sh step.sh http://{tally.host}/{number}-{len(results)} {source} {target}")

    return reply


def pause_in_a_command(worker):
    def is_in_one():
        worker.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, worker.pid, os.WSTOPPED | os.WNOWAIT)
        if any(each.read_text() for each in Path(f"/proc/{worker.pid}/task").glob("*/children")):
            return worker
        return worker.send_signal(signal.SIGCONT)

    return eventually(is_in_one)


def test_every_run_ends_with_its_files_and_no_command_runs_twice(
    rig, servers, workers, tally, monkeypatch
):
    monkeypatch.setenv("SKILLYARD_LIMITS_LEASE_SECONDS", str(LEASE_S))
    standby = servers.new_standby()
    servers.postgres.wait_for_standby()
    rig.skill("step", files={"step.sh": STEP})
    rig.bot("ada")
    rig.server.script(*[model(tally)] * 20 * RUNS)
    (rig.folder / "in.txt").write_text("given\n")

    def once_commands_pass(count):
        eventually(lambda: len(tally.seen) > count, 120)

    def holders():
        return set(sql("SELECT id FROM holders"))

    def start():
        return workers.start("--slots", 4)

    def submit(n):
        return yard.submit(f"Do #{n}#.", files=["in.txt"], bot=None if n % 10 else "ada")

    with rig.yard(allow_hosts=[tally.host]) as yard:
        # Half is kept back, since a fast machine would finish them all during the pause.
        runs = [submit(n) for n in range(RUNS // 2)]
        first, second, third = start(), start(), start()
        eventually(lambda: all("completed" in w.log.read_text() for w in (first, second, third)))

        present = holders()
        pause_in_a_command(first).kill()
        start()
        pause_in_a_command(second)
        eventually(lambda: len(present - holders()) >= 2, 120)  # both have lost their leases
        second.send_signal(signal.SIGCONT)
        before = len(tally.seen)
        runs += [submit(n) for n in range(RUNS // 2, RUNS)]
        once_commands_pass(before + 10)

        assert len(tally.seen) < 1.6 * RUNS, "the rest of the failures would come too late"
        servers.fail_over(standby)
        once_commands_pass(len(tally.seen) + 10)
        pause_in_a_command(third).kill()
        start()
        servers.temporal.stop()
        servers.temporal.start()

        eventually(lambda: len(yard.runs.list(limit=RUNS, status="completed")) == RUNS, 240)
        resumed, succeeded = 0, 0
        for number, run in enumerate(runs):
            a, b = f"{number}.a", f"{number}.b"
            made = {a: f"given\n{a}\n".encode(), b: f"given\n{a}\n{b}\n".encode()}
            assert files_of(yard, yard.runs.result(run.run_id)) == made
            events = yard.runs.events(run.run_id)
            resumed += any(type(event.data) is RunResumed for event in events)
            succeeded += sum("[exit code 0]" in str(s.result) for s in facts_of(events, Settled))
    eventually(lambda: all(map(has_closed, runs[-10:])))

    assert set(Counter(tally.seen).values()) == {1} and succeeded == 2 * RUNS
    assert resumed and "Another process has taken over" in second.log.read_text()
    print(f"{resumed} runs were taken over; {len(tally.seen) - succeeded} commands were cut short")
