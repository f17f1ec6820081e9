"""Tries the blocks of a page as a reader would: from the top, in a folder with `examples`.

A block is run unless it is `text`. Of a shell block, that means its `skillyard` commands. Every
hosted model is the scripted server, and so is the default one. Comments before a block change this:

    <!-- not run: REASON -->    commands are only parsed, Python is only compiled, data is skipped
    <!-- file: PATH -->         the block is written to that file, for later blocks to use
    <!-- before: PYTHON -->     sets the scene, with `write_skill`, `write_files` and `rig`
    <!-- check: exit N -->      every line is run, the last exits with N, and the output shown is
                                really printed. Before `text`, that is the last block's output.

In output, `…` stands for any text. In a command, `RUN` is the last id of a run that was printed.
"""

import asyncio
import json
import os
import re
import subprocess
from contextlib import suppress

from skillyard import Skillyard
from skillyard.models.providers import PROVIDERS
from tests.docs import data, shell
from tests.docs.pages import name_of, notes
from tests.support.model_server import call, judged, say
from tests.support.rig import bash, load, write_files, write_skill

# These are parsed and not run. Each is searched for in "page: line".
# A page that is named here without a folder is one of the released manual, which cannot be edited.
ONLY_PARSED = {
    r"://|-m local|^installing\.md|skillyard add ": "needs a network",
    r"^(deploy|moving)\.md": "needs a cluster",
    r"skillyard (serve|worker|mcp(?! (add|list|remove)))\b": "runs until it is stopped",
    r"plugin (en|dis)able": "needs pip, and tests/plugins runs it",
    r"tok_…": "names a token of the reader's",
    r"commands\.md:": "stands alone in a help text, with no page to set the scene",
}
ADDRESS = "http://127.0.0.1:8765"
REPORT = re.compile(r"sales\.csv has .*?chart\.svg\.")
GIT_USER = {
    f"GIT_{who}_{what}": "x" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
}


def answer(body):
    """Makes the report when it is asked to, and otherwise does the least that ends a run."""
    said = json.dumps(body.get("messages") or body["input"])
    if "a report on this table" in said and "scripts/report.py" not in said:
        return load("csv-report")
    if "a report on this table" in said and "24 rows" not in said:
        return bash("python scripts/report.py sales.csv")
    if "a report on this table" in said and "Wrote report.md" in said:
        return say(REPORT.search(said)[0].replace("\\n", " "))  # as the local model does
    if "Need approval" in said and "echo approved" not in said:
        return bash("echo approved")
    if "the total revenue, in one sentence" in said:
        return call("submit", value={"text": "The total revenue is 13,787.50."})
    if any(each.get("name") == "submit" for each in body.get("tools", ())):
        return call("submit", value={"reply": "On it."})
    if "the red door" in said and "The code is" not in said:
        return call("get_code", door="red")
    if "</state>" in said:
        return judged(urgent=False, team="billing")(body)
    return say("Done.")


def script_every_model(rig, monkeypatch):
    rig.skills.rmdir()
    for provider in PROVIDERS.values():
        monkeypatch.setenv(provider.url_variable, rig.server.url)
    monkeypatch.setenv("SKILLYARD_MODEL", "anthropic:MODEL")
    rig.server.script(*[answer] * 100)


def run_for(arguments):
    """The id of a run that this command can act on."""

    async def interrupted(yard):
        events = yard.stream("Go.")
        first = await anext(events)
        await events.aclose()
        return first.run_id

    with Skillyard(ask=["bash"]) as yard:
        if "resume" in arguments:
            return asyncio.run(interrupted(yard))
        return yard.run("Need approval.").run_id


def filled_in(word, arguments):
    """What a reader would have for `ID`, or in `$session`."""
    if word == "$session":
        with Skillyard() as yard:
            return yard.sessions.list(limit=1)[0].session_id
    return run_for(arguments) if word == "ID" else word


def try_shell(page, block, monkeypatch, is_exempt):
    for line in shell.lines_of(block):
        line = line.replace("=…", "=a-made-up-secret")
        place = f"{name_of(page)}: {line}"
        is_run = not is_exempt and not any(re.search(each, place) for each in ONLY_PARSED)
        if is_run and (exported := re.match(r"export (\w+)=(\S+)", line)):
            monkeypatch.setenv(*exported.groups())
        for arguments, variables, piped in shell.commands_in(line):
            shell.parse(arguments)
            if is_run:
                arguments = [filled_in(word, arguments) for word in arguments]
                shell.run(arguments, variables, piped)


def try_checked(block, status, printed):
    """Run all of a shell block, with the status that its last command must have."""
    for line in (lines := shell.lines_of(block)):
        if not (commands := list(shell.commands_in(line))):
            subprocess.run(["bash", "-ec", line], env=os.environ | GIT_USER, check=True)
        for arguments, variables, piped in commands:
            run_ids = re.findall(r"run_[0-9a-f]+", printed)
            arguments = [run_ids[-1] if word == "RUN" else word for word in arguments]
            shell.run(arguments, variables, piped, status if line == lines[-1] else 0)


def assert_printed(block, printed):
    """Check that each line of a block's output was printed, whatever its ids and spaces."""

    def plain(text):
        return re.sub(r"\b(run|ses|tok|eval)_[0-9a-f]+", r"\1_", " ".join(text.split()))

    for line in block.content.replace("\\\n", " ").splitlines():
        pattern = ".*".join(re.escape(part.strip()) for part in plain(line).split("…"))
        assert line.startswith("$ ") or re.search(pattern, plain(printed)), f"{line}\n{printed}"


def briefly(endless):
    with suppress(TimeoutError):
        asyncio.run(asyncio.wait_for(endless, 1))


def try_python(page, block, names, request):
    """The usual port may be taken: a client gets the test's own server, and a server any port."""
    code = block.content.replace("port=8765", "port=0")
    if ADDRESS in code:
        served = request.getfixturevalue("served")
        served.rig.skills.mkdir()
        code = code.replace(ADDRESS, served.start().url)
        request.getfixturevalue("monkeypatch").setenv("TOKEN", served.token)
    code = re.sub(r"asyncio\.run\((?=serve\(|Worker\()", "briefly(", code)
    exec(compile("\n" * (block.map[0] + 1) + code, str(page), "exec"), names)


def try_blocks(page, blocks, request, is_released=False):
    monkeypatch = request.getfixturevalue("monkeypatch")
    script_every_model(rig := request.getfixturevalue("rig"), monkeypatch)
    if name_of(page) == "running.md":  # a released page, on the reader's own skills
        write_skill(".agents/skills", "code-review")
        write_skill(".agents/skills", "my-skill", files={"scripts/run-workflow.sh": "true\n"})
    names = {"__name__": "__main__", "briefly": briefly}
    scene = {"write_skill": write_skill, "write_files": write_files, "rig": rig}
    capture, printed, meant_to_fail = request.getfixturevalue("capfd"), [], set()
    with Skillyard() as yard:
        for block in blocks:
            print(f"{name_of(page)}:{block.map[0] + 1}")
            note = notes(page).get(block.map[0], {})
            exec(note.get("before", ""), scene)
            if "file" in note:
                write_files(".", {note["file"]: block.content})
            elif "check" in note and block.info != "text":
                try_checked(block, status := int(note["check"].split()[1]), "".join(printed))
                meant_to_fail |= {run.run_id for run in yard.runs.list(limit=1) if status}
            elif block.info in ("sh", "console"):
                try_shell(page, block, monkeypatch, "not run" in note)
            elif "not run" in note:
                compile(block.content if block.info == "python" else "", name_of(page), "exec")
            elif block.info == "python":
                try_python(page, block, names, request)
            elif block.info != "text":
                assert block.info in data.READERS, "Name its language, or `text` if it is output."
                data.load(block.info, block.content, yard, is_released)
            printed.append("".join(capture.readouterr()))
            if "check" in note and block.info != "sh":
                assert_printed(block, printed[-2 if block.info == "text" else -1])
        failed = {run.run_id for run in yard.runs.list() if run.status == "failed"}
        assert not [yard.runs.result(run_id).error for run_id in failed - meant_to_fail]
