"""Shows where the CPU of one turn and of one round goes, by adding one layer at a time.

    python -m benchmarks.peers.parts

It prints two tables of docs/explanation/performance.md. Each layer is a process of its own.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from benchmarks.peers import trials
from benchmarks.peers.contenders import OURS, install, program
from benchmarks.peers.measures import ROUNDS, Trial, at_sizes, medians
from benchmarks.peers.trials import Cost, metered, scratch

_IMPORTS = {
    "Python starts": "sys",
    "It imports asyncio and the HTTP client": "httpx2, httpcore2, anyio._backends._asyncio",
    "The other libraries": "apsw, click, msgspec, platformdirs, tzlocal",
    "Skillyard's own modules": "skillyard.cli.main, skillyard.cli.run, skillyard.models.transport",
}


async def importing(modules: str) -> Cost:
    """With the garbage collector off, as the command line has it."""
    code = f"import gc; gc.disable(); import {modules}; gc.freeze()"
    with scratch() as home:
        return (await metered(OURS, [program(OURS)[0], "-c", code], home))[0]


async def of_a_turn() -> dict[str, float]:
    modules = list(_IMPORTS.values())
    layers: dict[str, Trial] = {
        layer: partial(importing, ", ".join(modules[:count]))
        for count, layer in enumerate(_IMPORTS, 1)
    }
    with scratch() as home:
        layers["The turn itself"] = partial(trials.turn, OURS, home)
        return {layer: cost.cpu for layer, cost in (await medians(layers, warm=True)).items()}


async def of_a_round() -> dict[str, float]:
    layers: dict[str, Callable[[int], Awaitable[Cost]]] = {
        "The loop, the tool and the ledger, with a scripted model": trials.scripted_rounds,
        "With the model over HTTP": partial(trials.rounds, OURS),
    }
    one, many = await at_sizes(lambda layer, count: layers[layer](count), [*layers], 1, ROUNDS)
    return {layer: (many[layer].cpu - one[layer].cpu) / (ROUNDS - 1) for layer in layers}


def table(title: str, seconds: Mapping[str, float], digits: int) -> str:
    rows = (
        f"| {layer} | {cpu * 1000:.{digits}f} | {(cpu - below) * 1000:.{digits}f} |"
        for (layer, cpu), below in zip(seconds.items(), [0, *seconds.values()], strict=False)
    )
    return "\n".join([f"| {title} | CPU in ms | That layer adds |", "|---|---|---|", *rows])


if __name__ == "__main__":
    install([OURS])
    print(table("One turn", asyncio.run(of_a_turn()), 0), end="\n\n")
    print(table("One round", asyncio.run(of_a_round()), 1))
