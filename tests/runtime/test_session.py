"""A session that is held open across calls."""

import asyncio
import subprocess
import sys
import threading
from contextlib import asynccontextmanager

import msgspec
import pytest

from skillyard import Skillyard
from skillyard.api.yard import services_of
from skillyard.core.aio import block_on, blocking, call_host, notify_host
from skillyard.core.jobs import Turn
from skillyard.runtime.services import Store
from skillyard.runtime.session import HeldSession
from skillyard.runtime.start import start
from tests.support.model_server import say

LEFT_OPEN = """
import contextlib
from skillyard.core.aio import block_on
from skillyard.runtime.session import HeldSession

stack, held = contextlib.AsyncExitStack(), HeldSession()
stack.callback(print, "closed")
block_on(held.call(lambda: held.open.keep("it", lambda: stack)))
"""


def test_a_held_session_keeps_its_models_connection_and_locks_nobody_out(rig):
    rig.server.script(say("1"), say("2"), say("3"))
    with rig.yard() as yard:
        services = msgspec.structs.replace(services_of(yard), held=HeldSession())
        session = block_on(start(services, Turn("One"), {})).session_id
        assert block_on(start(services, Turn("Two"), {"session": session})).output == "2"
        assert rig.server.connections == 1
        assert yard.run("Three", session=session).output == "3"
        assert rig.server.connections == 2


@pytest.mark.parametrize("ending", ["closed", "collected"])
def test_what_it_keeps_is_released(ending):
    store, released = Store(Skillyard().settings), threading.Event()

    @asynccontextmanager
    async def resource():
        yield
        released.set()

    held = [store.hold_session()]
    block_on(held[0].call(lambda: held[0].open.keep("it", resource)))
    assert not released.is_set()
    store.close() if ending == "closed" else held.clear()
    assert released.wait(30)


def test_what_it_keeps_is_released_when_the_process_ends():
    assert subprocess.check_output([sys.executable, "-c", LEFT_OPEN], text=True) == "closed\n"


@blocking
async def test_the_hosts_functions_run_on_the_callers_loop():
    loops = []

    async def tool():
        loops.append(asyncio.get_running_loop())

    async def work():
        notify_host(lambda: loops.append(asyncio.get_running_loop()))
        await call_host(tool)
        return asyncio.get_running_loop()

    assert await HeldSession().call(work) is not asyncio.get_running_loop()
    assert loops == [asyncio.get_running_loop()] * 2


@blocking
async def test_a_cancelled_call_winds_up_before_its_caller_goes_on():
    begun, log = asyncio.Event(), []

    async def work():
        try:
            notify_host(begun.set)
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.05)
            log.append("wound up")

    call = asyncio.create_task(HeldSession().call(work))
    await begun.wait()
    call.cancel()
    await asyncio.wait([call])
    assert (call.cancelled(), log) == (True, ["wound up"])
