"""A run with subagents, MCP calls and questions, and what must be true at its end."""

import json
from pathlib import Path

from skillyard.core.events import Answered, MessageAdded, Prepared, Settled, facts_of
from skillyard.core.results import Wait
from tests.durability.sample import Turn, files_in
from tests.support.mcp_servers import TINY, mcp_call, tiny
from tests.support.model_server import call, calls, say
from tests.support.rig import bash, write_files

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


class Sample(Turn):
    """Its MCP server answers `seconds` after it has written, so that a kill can fall between."""

    events, seconds_between = 69, 0.02

    def __init__(self, rig, name, seconds=0.03):
        super().__init__(rig, name)
        slow = Path(TINY).read_text()
        slow = slow.replace('"Appended."', f'time.sleep({seconds}) or "Appended."')
        servers = {"mcpServers": {"tiny": tiny(args=[str(rig.folder / "slow.py")])}}
        write_files(rig.folder, {"slow.py": slow, "servers.json": json.dumps(servers)})
        rig.server.script(*[reply] * 50)

    def command(self, yard):
        words = self._words(yard)
        return words and self.rig.command(*words, "--jsonl")

    def _words(self, yard):
        if self.run_id is None:
            flags = ["--mcp-config", "servers.json", "--questions", "--ask", "write_file"]
            return ["run", "Lead.", "--out", self.out, *flags, *self.rig.flags]
        result = yard.runs.result(self.run_id)
        if result.status != "waiting":
            return ["runs", "resume", self.run_id] if result.status == "interrupted" else None
        request = result.waiting[0]
        which = [self.run_id, "--request", request.request_id]
        if request.question:
            return ["runs", "answer", *which, f"You asked: {request.question}"]
        return ["runs", "approve", *which]

    def check(self, yard):
        """Gives the steps whose outcome is unknown."""
        result, events = self.completed(yard)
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
