"""Measures a server with 200 runs at once, each of 10 rounds with a model that takes 200 ms.

    python benchmarks/serve.py [RUNS]

The server is this process. Another one is the mock model and the clients, each of which posts a run
and reads its events to the end. Nine rounds call a tool that reads, and the tenth answers. The
yardstick is one such run alone. The exit status is 1 if a target is missed.
"""

import asyncio
import json
import multiprocessing
import os
import socket
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from mock_model import answer

from skillyard import Skillyard, serve
from skillyard.cli.process import tune

ROUNDS, MODEL_S, MOST_S, MOST_HELD_S = 10, 0.2, 8, 0.25


async def ask(port: int, token: str, line: str, body: bytes = b"") -> bytes:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = f"{line} HTTP/1.0\r\nhost: localhost\r\nauthorization: Bearer {token}\r\n"
    writer.write(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)
    reply = await reader.read()
    writer.close()
    return reply.partition(b"\r\n\r\n")[2]


async def one_run(port: int, token: str) -> None:
    made = json.loads(await ask(port, token, "POST /v1/runs", b'{"prompt": "Look around."}'))
    events = await ask(port, token, f"GET /v1/runs/{made['run_id']}/events")
    assert events.count(b"event: effect.settled") == 2 * ROUNDS - 1, events[-500:]
    assert b'"status":"completed"' in events.rpartition(b"event: result")[2]


def outside(model: socket.socket, port: int, token: str, runs: int) -> float:
    """The seconds from the first request to the last result."""

    async def main() -> float:
        async with await asyncio.start_server(answer(ROUNDS, MODEL_S), sock=model, backlog=1024):
            start = time.monotonic()
            await asyncio.gather(*(one_run(port, token) for _ in range(runs)))
            return time.monotonic() - start

    return asyncio.run(main())


async def main(runs: int) -> bool:
    loop, model = asyncio.get_running_loop(), socket.create_server(("127.0.0.1", 0))
    url, ready = f"http://127.0.0.1:{model.getsockname()[1]}/v1", loop.create_future()
    spawning = multiprocessing.get_context("spawn")
    with (
        Skillyard("openai-chat:mock", base_url=url) as yard,
        ProcessPoolExecutor(1, spawning) as other,
    ):
        server = asyncio.create_task(serve(yard, port=0, on_ready=ready.set_result))
        port, token = int((await ready).rpartition(":")[2]), (await yard.tokens.acreate()).token
        for _ in range(2):  # the first pays for imports
            alone = await loop.run_in_executor(other, outside, model, port, token, 1)
        cpu, held = time.process_time(), 0.0
        together = loop.run_in_executor(other, outside, model, port, token, runs)
        while not together.done():
            before = time.monotonic()
            await asyncio.sleep(0.005)
            held = max(held, time.monotonic() - before - 0.005)
        cpu, seconds = time.process_time() - cpu, together.result()
        server.cancel()
        await asyncio.wait([server])
    print(
        f"one run: {alone:.2f} s; {runs} at once: {seconds:.2f} s, {seconds / alone:.1f} times that"
    )
    print(f"the event loop was held for {held * 1000:.0f} ms at most")
    print(f"the server's CPU for a round: {cpu / runs / ROUNDS * 1000:.2f} ms")
    return seconds <= MOST_S and held < MOST_HELD_S


if __name__ == "__main__":
    tune()  # as `skillyard serve` does
    with tempfile.TemporaryDirectory() as home:
        os.environ["SKILLYARD_HOME"] = home
        sys.exit(not asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 200)))
