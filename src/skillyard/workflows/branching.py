"""`map` and `parallel`: each piece runs on a copy of the state, and gives what it wrote.

Runs many pieces of a workflow at once.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import msgspec

from skillyard.core.aio import uncancellable
from skillyard.core.errors import SkillyardError
from skillyard.core.events import ItemFailed
from skillyard.core.fs.faults import StorageFault
from skillyard.storage.approvals import MustWait
from skillyard.workflows import document as d
from skillyard.workflows.context import Frame
from skillyard.workflows.state import MISSING, State, invalid, items_at, lookup

Runner = Callable[[d.Node, State, Frame], Awaitable[State]]
T = TypeVar("T")


async def run_map(node: d.Map, state: State, frame: Frame, run: Runner) -> State:
    items, world = items_at(node.items_path, state), frame.world
    path = node.result_path or _written_by(node.body)
    failures: dict[int, ItemFailed] = {}

    async def one(index: int) -> Any:
        inner = frame.down("items", index, "body")
        # A recorded failure stands, or a resumed run could succeed and take another course.
        failed = world.recorded.get((ItemFailed, inner.path))
        if failed is None:
            try:
                after = await run(
                    node.body, state | {"item": items[index], "item_index": index}, inner
                )
                if (result := lookup(after, path)) is MISSING:
                    message = f"Item {index} left nothing at '{path}'."
                    raise invalid("missing_map_result", message, "Check resultPath.")
                world.budget.spend(result, f"The result of item {index}")
                return result
            except SkillyardError as error:
                if (
                    node.on_item_failure == "fail"
                    or isinstance(error, StorageFault)
                    or world.budget.is_spent
                ):
                    raise
                failed = world.journal.redactor.fact(ItemFailed(inner.path, error.failure))
                await world.journal.append(failed)
        failures[index] = failed
        return None

    with world.budget.tasks(min(len(items), node.max_concurrency)) as at_once:
        written = {node.as_: await fan_out(len(items), at_once, one)}
    if node.on_item_failure == "collect":
        written[node.failed_as or f"{node.as_}$failed"] = [
            {"index": index, "item": items[index], "error": _plain(failures[index].error)}
            for index in sorted(failures)
        ]
    if failures:
        await world.journal.warn(
            f"Step '{node.label}': {len(failures):,} of {len(items):,} items failed."
        )
    return written


async def run_parallel(node: d.Parallel, state: State, frame: Frame, run: Runner) -> State:
    async def one(index: int) -> State:
        return await run(node.branches[index], state, frame.down("branches", index))

    merged: State = {}
    for after in await fan_out(len(node.branches), len(node.branches), one):
        for key, value in after.items():
            if key in state and (value is state[key] or _json(value) == _json(state[key])):
                continue
            if key in merged:
                message, fix = f"Two branches changed '{key}'.", "Give each its own `as`."
                raise invalid("parallel_write_conflict", message, fix)
            merged[key] = value
    return merged


def _written_by(node: d.Node) -> str:
    """Its `as`. The empty path is the whole state."""
    return (
        node.as_ or node.label if isinstance(node, d.Submitting) else getattr(node, "as_", "") or ""
    )


def _plain(value: Any) -> Any:
    return msgspec.json.decode(_json(value))


def _json(value: Any) -> bytes:
    return msgspec.json.encode(value, order="sorted")


async def fan_out(count: int, at_once: int, work: Callable[[int], Awaitable[T]]) -> list[T]:
    """The results in order. The first failure cancels the rest.

    One that waits for a person holds up no other: the run waits once all have gone as far as they
    can. There are `at_once` tasks, however many pieces there are.
    """
    results: dict[int, T] = {}
    pending = iter(range(count))

    async def worker() -> None:
        for index in pending:
            try:
                results[index] = await work(index)
            except MustWait:
                continue

    # Not a TaskGroup: one that is winding up after a failure drops a cancellation from outside,
    # and a map that collects that failure would then go on past the run's deadline.
    workers = [asyncio.create_task(worker()) for _ in range(min(count, at_once))]
    try:
        for finished in asyncio.as_completed(workers):
            await finished
    finally:
        for each in workers:
            each.cancel()
        await uncancellable(asyncio.gather(*workers, return_exceptions=True))
    if len(results) < count:
        raise MustWait
    return [results[index] for index in range(count)]
