"""The llama.cpp child process, run for real on a tiny model."""

import asyncio
import signal
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from skillyard.core.errors import SkillyardError
from skillyard.core.limits import Limits
from skillyard.models.connect import ModelChoice, connect
from skillyard.models.local import server
from skillyard.models.model import Request
from tests.models.asking import HELLO, ignore
from tests.support.waiting import eventually, has_ended


@pytest.fixture(autouse=True)
def stop_servers():
    yield
    server.stop_all()


def ask(name):
    async def main():
        async with connect(ModelChoice(name), ignore) as model:
            return await model.respond(Request("", [HELLO], max_output_tokens=3), ignore)

    return asyncio.run(main())


def running():
    [only] = server._servers.values()
    return only


def test_one_quiet_server_serves_every_run_and_is_replaced_if_it_dies(tiny_gguf, capfd):
    reply, first = ask(f"local:{tiny_gguf}"), running()
    assert (reply.stop, reply.usage.output_tokens) == ("length", 3)
    assert ask(f"local:{tiny_gguf}").text == reply.text and running() is first
    first.process.kill()
    first.process.wait()
    assert ask(f"local:{tiny_gguf}").text == reply.text and running() is not first
    assert capfd.readouterr() == ("", "")


def test_the_server_wants_a_key_that_other_processes_cannot_see(tiny_gguf):
    ask(f"local:{tiny_gguf}")
    for name in ("cmdline", "environ"):
        assert (
            running().key.encode() not in Path(f"/proc/{running().process.pid}/{name}").read_bytes()
        )
    url = f"{running().base_url}/chat/completions"
    assert url.startswith("http://127.0.0.1:")
    assert httpx2.post(url, json={}, trust_env=False).status_code == 401


def test_the_server_ends_when_its_parent_is_killed(tiny_gguf):
    program = """
import asyncio, sys
from skillyard.core.limits import Limits
from skillyard.models.local import server
asyncio.run(server.start(sys.argv[1], Limits(), lambda _: None))
print(*(running.process.pid for running in server._servers.values()), flush=True)
input()
"""
    command = [sys.executable, "-c", program, f"local:{tiny_gguf}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        child = int(parent.stdout.readline())
        parent.send_signal(signal.SIGKILL)
    eventually(lambda: has_ended(child))


def test_a_damaged_file_is_named_with_the_cause(tiny_gguf, tmp_path):
    damaged = tmp_path / "cut.gguf"
    damaged.write_bytes(tiny_gguf.read_bytes()[:-5000])
    with pytest.raises(SkillyardError, match=r"could not load .*cut\.gguf: .*incomplete") as raised:
        ask(f"local:{damaged}")
    assert raised.value.code == "model_file_invalid"


def test_without_tools_the_template_is_chatml_with_thinking_off(source):
    endpoint = asyncio.run(server.start("local", Limits(), ignore))

    def render(*turns):
        body = {"messages": [{"role": role, "content": text} for role, text in turns]}
        url = endpoint.base_url.replace("/v1", "/apply-template")
        return httpx2.post(url, json=body, headers=endpoint.headers, trust_env=False).json()[
            "prompt"
        ]

    def chatml(system, *turns):
        header = "## Metadata\n\nReasoning Mode: /no_think\n\n## Custom Instructions\n\n"
        turns = [("system", header + system[1]), *turns]
        text = "".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in turns)
        start = "<|im_start|>assistant\n"
        return (text + start).replace(start, f"{start}<think>\n\n</think>\n")

    turns = [("user", "Hi"), ("assistant", "Hello"), ("user", "Bye")]
    stock = ("system", "You are a helpful AI assistant named SmolLM, trained by Hugging Face")
    assert render(*turns) == chatml(stock, *turns)
    assert render(("system", "Be brief."), *turns) == chatml(("system", "Be brief."), *turns)
