"""Calls a pure function in a child process, under `check_seconds` and `check_bytes`.

This is for work whose cost a stranger's input decides, such as applying a JSON Schema. A thread
would not do: it cannot be stopped, and a native library keeps the GIL or overflows the stack.
The kernel enforces both limits, so a child also stops if its parent was killed.
"""

import asyncio
import atexit
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

from skillyard.core.limits import Limits

T = TypeVar("T")

# The package's __init__ is left unrun, since it imports the whole runtime.
_CHILD = """
import importlib.util as util, pickle, resource, signal, sys
sys.path[:] = sys.argv[1:]
sys.modules["skillyard"] = util.module_from_spec(util.find_spec("skillyard"))
signal.signal(signal.SIGPROF, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
_, most = resource.getrlimit(resource.RLIMIT_DATA)

def answer(seconds, memory, call):
    try:
        resource.setrlimit(resource.RLIMIT_DATA, (memory, most))
    except ValueError:
        pass  # the system's own limit is lower
    try:
        function, arguments = pickle.loads(call)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        reply = pickle.dumps(("result", function(*arguments)))
        if len(reply) > memory // 32:  # the parent has to hold it
            raise MemoryError
        return reply
    except MemoryError:
        return pickle.dumps(("limit", "check_bytes"))
    except RecursionError:
        return pickle.dumps(("limit", "parse_depth"))
    except Exception as error:
        return pickle.dumps(("error", repr(error)))
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)

while sys.stdin.buffer.peek():
    sys.stdout.buffer.write(answer(*pickle.load(sys.stdin.buffer)))
    sys.stdout.buffer.flush()
"""
_MOST_IDLE = 4


def bounded(limits: Limits, what: str, function: Callable[..., T], *arguments: Any) -> T:
    """Return `function(*arguments)`, or raise `limit`. All three must pickle.

    `what` names the work, to start a sentence.
    """
    with _borrow_child() as child:
        return cast(T, child.call(limits, what, function, arguments))


async def abounded(limits: Limits, what: str, function: Callable[..., T], *arguments: Any) -> T:
    """Like `bounded`, without blocking the event loop. Cancelling it ends the child."""
    with _borrow_child() as child:
        return cast(T, await asyncio.to_thread(child.call, limits, what, function, arguments))


class _Child(subprocess.Popen[bytes]):
    def __init__(self) -> None:
        super().__init__(
            [sys.executable, "-P", "-c", _CHILD, *map(os.path.abspath, filter(None, sys.path))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the parent, which then ends it
        )

    def call(self, limits: Limits, what: str, function: Any, arguments: Any) -> Any:
        assert self.stdin and self.stdout
        room = (limits.check_seconds, limits.check_bytes)
        try:
            pickle.dump((*room, pickle.dumps((function, arguments))), self.stdin)
            self.stdin.flush()
            kind, value = pickle.load(self.stdout)
        except RecursionError:
            kind, value = "limit", "parse_depth"
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            if (status := self.wait()) >= 0:
                raise RuntimeError(f"{what} ended with the exit code {status}") from None
            # Native code that runs out of heap or stack aborts.
            kind, value = "limit", "check_seconds" if status == -signal.SIGPROF else "check_bytes"
        if kind == "limit":
            raise limits.exceeded(value, what)
        if kind == "error":
            raise RuntimeError(f"{what} failed with {value}")
        return value

    def end(self) -> None:
        with suppress(BrokenPipeError), self:
            self.kill()


_idle: list[_Child] = []
os.register_at_fork(after_in_child=_idle.clear)


@contextmanager
def _borrow_child() -> Iterator[_Child]:
    """Use an idle child if there is one, since starting one costs far more than most calls."""
    try:
        while (child := _idle.pop()).poll() is not None:
            child.end()
    except IndexError:
        child = _Child()
    try:
        yield child
    except BaseException:
        child.end()
        raise
    if len(_idle) < _MOST_IDLE:
        _idle.append(child)
    else:
        child.end()


@atexit.register
def _end_idle() -> None:
    while _idle:
        _idle.pop().end()
