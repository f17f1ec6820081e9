"""What the mock model says in one run, and what it saw.

To profile a program of `programs/` by hand, this serves a run of so many rounds until interrupted:

    python -m benchmarks.peers.script ROUNDS [bash]
"""

import asyncio
import json
import secrets
import sys
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any

from benchmarks.mock_model import Call, handler


class Script:
    """One call a round, and then an answer that cannot be guessed."""

    def __init__(self, calls: Iterable[Call] = ()) -> None:
        self.calls, self.answer = list(calls), secrets.token_hex(8)
        self.results_by_round: list[int] = []
        self._last_request = b""

    @asynccontextmanager
    async def served(self) -> AsyncIterator[str]:
        """Gives the base URL."""
        start = asyncio.start_server(handler(self._reply), "127.0.0.1", 0, limit=1 << 24)
        async with await start as server:
            yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"

    def messages(self) -> list[dict[str, Any]]:
        """Those of the last request."""
        return list(json.loads(self._last_request)["messages"])

    def results(self) -> list[str]:
        return [message["content"] for message in self.messages() if message["role"] == "tool"]

    def _reply(self, done: int, request: bytes) -> Call | str:
        self.results_by_round.append(done)
        self._last_request = request
        return self.calls[done] if done < len(self.calls) else self.answer


class Turns(Script):
    """A session, in which each turn is one call and then the answer."""

    def _reply(self, done: int, request: bytes) -> Call | str:
        super()._reply(done, request)
        is_first_round = len(self.results_by_round) % 2
        return _call("lookup_order", number=done) if is_first_round else self.answer


def lookups(rounds: int) -> Script:
    return Script(_call("lookup_order", number=number) for number in range(rounds - 1))


def shell(commands: Iterable[str]) -> Script:
    return Script(_call("bash", command=command) for command in commands)


def loading(skill: str, command: str) -> Script:
    load = _call("skill_read_instructions", skill_id=skill)
    return Script([load, _call("bash", command=command)])


def _call(name: str, **arguments: object) -> Call:
    return {"name": name, "arguments": json.dumps(arguments)}


async def _serve(rounds: int, bash: bool) -> None:
    async with (shell(["true"] * (rounds - 1)) if bash else lookups(rounds)).served() as url:
        print(url, flush=True)
        await asyncio.Future()


if __name__ == "__main__":
    if len(sys.argv) < 2 or not sys.argv[1].isdigit():
        sys.exit(__doc__)
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(int(sys.argv[1]), "bash" in sys.argv))
