"""Every example of the manual works, in a clone."""

import re
import shutil

import pytest

from tests.docs import shell
from tests.docs.examples import answer, script_every_model, try_blocks
from tests.docs.pages import PAGES, ROOT, blocks, name_of
from tests.support.model_server import ModelServer, say


@pytest.fixture(autouse=True)
def clone(rig):
    shutil.copytree(ROOT / "examples", "examples")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=name_of)
def test_the_examples_work(page, request):
    try_blocks(page, blocks(page), request)


def test_the_readme_opens_with_what_is_really_printed(rig, monkeypatch, capsys):
    """The local model's answer repeats the command's output, and so does this one."""
    script_every_model(rig, monkeypatch)
    block = blocks(ROOT / "README.md")[0]
    [command] = shell.commands_in(*shell.lines_of(block))
    with ModelServer(answer, answer, lambda body: say(last_output(body))) as server:
        shell.run([*command[0], "--base-url", server.url], {}, "")
    printed = "".join(capsys.readouterr())
    for line in block.content.splitlines()[1:]:
        assert line == "…" or re.sub(r"run_\w+", "run_", line) in printed


def last_output(body):
    content = body["messages"][-1]["content"][0]["content"]
    return content if isinstance(content, str) else content[0]["text"]
