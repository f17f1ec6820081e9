"""With no cluster in its settings, Skillyard loads none of a cluster's code."""

import re
import subprocess
import sys

import pytest

from tests.support.model_server import say
from tests.support.rig import bash

CLUSTER = re.compile(r"psycopg|temporal|obstore|storage\.cluster")
SERVE_ONE_RUN = """
import asyncio, sys
import skillyard, skillyard.cli.main

async def main():
    async with skillyard.Skillyard("openai-chat:test", base_url=sys.argv[1]) as yard:
        server = asyncio.create_task(skillyard.serve(yard, port=0))
        run = await yard.asubmit("Go.")
        while not server.done() and (await yard.runs.aresult(run.run_id)).status != "completed":
            await asyncio.sleep(0.05)
        server.cancel()
        await asyncio.wait([server])

asyncio.run(main())
print(*sys.modules)
"""


@pytest.mark.slow
def test_a_server_that_does_a_run_imports_nothing_of_the_cluster_extra(rig):
    rig.server.script(bash("true"), say("Done."))
    command = [sys.executable, "-c", SERVE_ONE_RUN, rig.server.url]
    modules = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout.split()
    assert len(rig.server.requests) == 2 and "skillyard.worker.loop" in modules
    assert not [*filter(CLUSTER.search, modules)]
