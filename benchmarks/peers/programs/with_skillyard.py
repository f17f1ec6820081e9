"""The task on Skillyard, which always keeps its ledger."""

import sys

from task import MOST_ROUNDS, TASK, lookup_order

from skillyard import Skillyard, tool

with Skillyard(
    "openai-chat:mock",
    base_url=sys.argv[1],
    tools=[tool(lookup_order)],
    sandbox="bubblewrap",
    limits={"rounds": MOST_ROUNDS, "tool_calls": MOST_ROUNDS, "tokens": 10**12},
) as yard:
    result = yard.run(TASK)
print(result.error or result.output)
