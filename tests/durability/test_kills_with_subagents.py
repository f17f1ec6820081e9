"""SIGKILL to runs that hold subagents, MCP calls and questions. See test_kills.py."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest

from skillyard.core.events import Answered, MessageAdded, Prepared, Settled, facts_of
from skillyard.core.paths import data_dir
from skillyard.core.results import Wait
from tests.durability.sample import as_json, files_in
from tests.durability.test_kills import KILLS_A_RUN, MOMENTS, SEED, follow, kill
from tests.support.mcp_servers import TINY, mcp_call, tiny
from tests.support.model_server import call, calls, say
from tests.support.rig import bash, write_files
from tests.support.waiting import eventually

EVENTS_A_RUN = 69
SCRIPTS = {
    "Lead.": [
        call("ask_user", question="Shall I?"),
        calls(("delegate", {"task": "Serve."}), ("delegate", {"task": "Write."})),
        mcp_call("tiny", "append", path="lead.txt", text="once"),
        say("Done."),
    ],
    "Serve.": [
        mcp_call("tiny", "append", path="serve.txt", text="once"),
        call("ask_user", question="Which?"),
        say("Served."),
    ],
    "Write.": [
        bash("echo once >> command.txt; sleep 0.03"),
        call("write_file", path="write.txt", text="once\n"),
        say("Written."),
    ],
}
# Each unrepeatable step, with the file to which it adds one line.
WRITES = {
    "2.1/subagent/1.1": "serve.txt",
    "2.2/subagent/1.1": "command.txt",
    "2.2/subagent/2.1": "write.txt",
    "3.1": "lead.txt",
}
KEYS = [
    *("1", "1.1", "2", "2.1", "2.2", "3", "3.1", "4"),
    *(f"2.{n}/subagent/{key}" for n in (1, 2) for key in ("1", "1.1", "2", "2.1", "3")),
]


def reply(body):
    """From the history alone, so a request that is made again gets the same answer."""
    script = SCRIPTS[body["messages"][1]["content"].split()[-1]]
    return script[sum(message["role"] == "assistant" for message in body["messages"])]


class Sample:
    def __init__(self, rig, yard, name):
        self.rig, self.runs, self.out = rig, yard.runs, rig.folder / name
        self.seen, self.run_id = [], None
        rig.server.script(*[reply] * 50)

    def see(self, event):
        if event.get("seq"):
            self.run_id = event["run_id"]
            self.seen.append(event)

    def words(self):
        """The command that a user would give next, or None at the end."""
        if self.run_id is None:
            flags = ["--mcp-config", "servers.json", "--questions", "--ask", "write_file"]
            return ["run", "Lead.", "--out", self.out, *flags, *self.rig.flags]
        result = self.runs.result(self.run_id)
        if result.status != "waiting":
            return ["runs", "resume", self.run_id] if result.status == "interrupted" else None
        request = result.waiting[0]
        which = [self.run_id, "--request", request.request_id]
        if request.question:
            return ["runs", "answer", *which, f"You asked: {request.question}"]
        return ["runs", "approve", *which]

    def check(self):
        """Gives the steps whose outcome is unknown."""
        result, events = self.runs.result(self.run_id), self.runs.events(self.run_id)
        assert (result.status, result.output) == ("completed", "Done.")
        stored = as_json(events)
        assert [stored[event["seq"] - 1] for event in self.seen] == self.seen
        for kind in (Prepared, Settled):
            assert sorted(fact.key for fact in facts_of(events, kind)) == sorted(KEYS)
        for kind in (Wait, Answered, MessageAdded):
            assert len(list(facts_of(events, kind))) == 3
        assert result.usage.output_tokens == 5 * sum(map(len, SCRIPTS.values()))

        told = {each.key: each.result.text for each in facts_of(events, Settled)}
        answers = [told[key] for key in ("1.1", "2.1/subagent/2.1", "2.1", "2.2")]
        assert answers == ["You asked: Shall I?", "You asked: Which?", "Served.", "Written."]
        unknown = {key for key, text in told.items() if "outcome is unknown" in text}
        assert unknown <= WRITES.keys()
        made = files_in(self.out)
        for key, path in WRITES.items():
            assert (f"step {key} is unknown" in "\n".join(result.warnings)) == (key in unknown)
            assert made.pop(path, None) in (("once\n", "", None) if key in unknown else ("once\n",))
        assert made == {}
        return unknown


def set_up_server(rig, seconds):
    """It answers `seconds` after it has written, so that a kill can fall between the two."""
    slow = Path(TINY).read_text().replace('"Appended."', f'time.sleep({seconds}) or "Appended."')
    servers = {"mcpServers": {"tiny": tiny(args=[str(rig.folder / "slow.py")])}}
    write_files(rig.folder, {"slow.py": slow, "servers.json": json.dumps(servers)})


@pytest.mark.slow
def test_an_mcp_call_that_a_kill_cut_short_is_not_made_again(rig, yard, spawn):
    set_up_server(rig, 600)
    sample, cut = Sample(rig, yard, "out"), ["serve.txt", "lead.txt"]
    while words := sample.words():
        process = spawn(rig.command(*words, "--jsonl"))
        for line in process.stdout:
            sample.see(event := json.loads(line))
            if event["type"] == "effect.prepared" and '"mcp_call"' in line:
                pattern = f"sessions/*/workspace/{cut.pop(0)}"
                eventually(lambda p=pattern: any(f.read_text() for f in data_dir().glob(p)))
                kill(process)
                break
        process.wait()
    assert sample.check() >= {"2.1/subagent/1.1", "3.1"}
    assert files_in(sample.out).items() >= {("serve.txt", "once\n"), ("lead.txt", "once\n")}


@pytest.mark.slow
def test_such_a_run_resumes_from_a_kill_at_any_moment_and_does_nothing_twice(rig, yard, spawn):
    set_up_server(rig, 0.03)
    chance, kills, runs, doubts = random.Random(SEED), Counter(), 0, Counter()
    while kills.total() < MOMENTS:
        runs += 1
        sample = Sample(rig, yard, f"out{runs}")
        wanted = min(KILLS_A_RUN, MOMENTS - kills.total())
        moments = sorted(chance.sample(range(1, EVENTS_A_RUN), wanted))
        while words := sample.words():
            process = spawn(rig.command(*words, "--jsonl"))
            if follow(process, sample, moments[0] if moments else None, chance.uniform(0, 0.02)):
                del moments[0]
                verb = words[1] if words[0] == "runs" else "run"
                kills[verb] += bool(sample.words())  # one after the end does not count
        doubts.update(WRITES[key] for key in sample.check())
    print(f"{kills.total()} kills {dict(kills)} in {runs} runs; outcomes unknown: {dict(doubts)}")
