"""A project folder with skills of the test's own, and a scripted model server to run them with."""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

from skillyard import Skillyard
from skillyard.core.events import Settled
from skillyard.core.messages import ToolResult
from tests.support.files import write_files
from tests.support.model_server import call, say


def write_skill(root, name, body="Follow this.", files=None, description=None, front=""):
    head = f"---\nname: {name}\ndescription: {description or f'The {name} skill.'}\n{front}---\n"
    return write_files(Path(root, name), {"SKILL.md": head + body + "\n", **(files or {})})


def load(name):
    return call("skill_read_instructions", skill_id=name)


def bash(command, **more):
    return call("bash", command=command, **more)


def delivered(result):
    return {each.path: Path(result.out_dir, each.path).read_text() for each in result.artifacts}


class Rig:
    """`settings` go to every Skillyard that it makes. `results` are the last run's tool results."""

    def __init__(self, folder, server):
        self.folder, self.server = folder, server
        self.skills = folder / "skills"
        self.skills.mkdir()
        self.settings = {"model": "openai-chat:test"}
        self.events = []

    def skill(self, name, *args, **kwargs):
        return write_skill(self.skills, name, *args, **kwargs)

    def bot(self, name="ada", **fields):
        """Adds a bot, and gives the path of its manifest."""
        path = self.folder / f"{name}.yaml"
        path.write_text(json.dumps({"version": 1, "name": name, **fields}))
        with self.yard() as yard:
            yard.bots.add(path)
        return path

    def yard(self, **settings):
        return Skillyard(
            **{"base_url": self.server.url, "skill_dirs": [self.skills]} | self.settings | settings
        )

    def run(self, *replies, prompt="Do it.", settings=None, **options):
        """The model makes `replies`, then says "Done."."""
        self.server.script(*replies, say("Done."))
        self.events = []
        with self.yard(**settings or {}) as yard:
            return yard.run(prompt, on_event=self.events.append, **options)

    def interrupt_a_command(self):
        """Starts a run, and closes its stream once a command is under way."""
        self.server.script(bash("sleep 600"))

        async def main(yard):
            events = yard.stream("Go.")
            async for event in events:
                if event.type == "effect.prepared" and not event.data.repeatable:
                    break
            await events.aclose()

        with self.yard() as yard:
            asyncio.run(main(yard))

    @property
    def results(self):
        settled = (event.data.result for event in self.events if isinstance(event.data, Settled))
        return [result for result in settled if isinstance(result, ToolResult)]

    @property
    def texts(self):
        return [result.text for result in self.results]

    def facts(self, kind):
        return [event.data for event in self.events if event.type == kind]

    def sent(self, number=0):
        """The last user message of a request in Chat Completions, without the day's date."""
        messages = self.server.requests[number]["messages"]
        sent = [message["content"] for message in messages if message["role"] == "user"][-1]
        return re.sub(r"(?m)^Today is .*\n\n", "", sent) if isinstance(sent, str) else sent

    @property
    def flags(self):
        model = ["-m", self.settings["model"], "--base-url", self.server.url]
        return [*model, "--skills-dir", str(self.skills)]

    def command(self, *arguments):
        return [sys.executable, "-m", "skillyard", *map(str, arguments)]

    def cli(self, *arguments, stdin=""):
        return subprocess.run(
            self.command(*arguments), input=stdin, capture_output=True, text=True, timeout=120
        )

    def json(self, *arguments, status=0):
        words = list(arguments)
        words.insert(words.index("--") if "--" in words else len(words), "--json")
        done = self.cli(*words)
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout)
