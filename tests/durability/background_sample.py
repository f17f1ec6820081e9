"""A run with a server and a job in the background, and what must be true at its end."""

from skillyard.core.events import Prepared, ProcessEnded, ProcessStarted, Settled, facts_of
from tests.durability.sample import Turn, files_in
from tests.support.model_server import call, say
from tests.support.rig import bash
from tests.support.waiting import eventually, sleeper

SLEEP, server_runs = sleeper()
REPLIES = [
    bash(f"echo once >> server.txt; echo ready; {SLEEP}", background=True),
    call("process", id="p1", wait_s=60),
    bash("sleep 0.02; echo once >> job.txt", background=True),
    bash("echo once >> command.txt"),
    call("process", id="p2", wait_s=0.1),
    call("process", id="p1", stop=True),
    say("Done."),
]
KEYS = [*(f"{n}{end}" for n in range(1, 7) for end in ("", ".1")), "7"]


def _reply(body):
    return REPLIES[sum(message["role"] == "assistant" for message in body["messages"])]


class Sample(Turn):
    events, seconds_between = 34, 0.02

    def __init__(self, rig, name):
        super().__init__(rig, name)
        rig.server.script(*[_reply] * 20)

    def command(self, yard):
        eventually(lambda: not server_runs())
        if self.run_id is None:
            return self.rig.command("run", "Serve.", "--out", self.out, *self.rig.flags, "--jsonl")
        if yard.runs.result(self.run_id).status == "interrupted":
            return self.rig.command("runs", "resume", self.run_id, "--jsonl")
        return None

    def check(self, yard):
        """Gives the steps whose outcome is unknown."""
        _, events = self.completed(yard)
        for kind in (Prepared, Settled):
            assert [fact.key for fact in facts_of(events, kind)] == KEYS
        told = {each.key: each.result.text for each in facts_of(events, Settled)}
        unknown = {key for key, text in told.items() if "outcome is unknown" in text}
        assert unknown <= {"1.1", "3.1", "4.1"}

        started = {each.process_id: each.command for each in facts_of(events, ProcessStarted)}
        ended = list(facts_of(events, ProcessEnded))
        assert sorted(each.process_id for each in ended) == sorted(started)
        assert 2 - len(unknown - {"4.1"}) <= len(set(started.values())) == len(started)
        # A command that a kill cut short may or may not have written. Any other one has.
        has_written = {
            "server.txt": "ready" in told["2.1"].splitlines(),
            "job.txt": any(each.exit_code == 0 for each in ended),
            "command.txt": "4.1" not in unknown,
        }
        made = files_in(self.out)
        for path, is_sure in has_written.items():
            assert made.pop(path, None) in (("once\n",) if is_sure else ("once\n", "", None)), path
        assert made == {}
        return unknown
